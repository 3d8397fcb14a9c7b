"""The package layout. The metadata and dependencies are in pyproject.toml.

Directories with generic names install as `lpn_cli`, `lpn_tfds` and `lpn_zoo`.
"""

from setuptools import find_packages, setup

PACKAGE_DIRECTORIES = {
    "lpn_tf": "lpn_tf",
    "lpn_cli": "cli",
    "lpn_tfds": "tfds_builders",
    "lpn_zoo": "saved_models",
}

setup(
    package_dir=PACKAGE_DIRECTORIES,
    packages=[
        package
        for name, directory in PACKAGE_DIRECTORIES.items()
        for package in [name, *(f"{name}.{child}" for child in find_packages(directory))]
    ],
    package_data={
        "": ["checksums.tsv", "CITATIONS.bib", "ops.txt", "*.html", "*.css", "**/*.java"],
        "lpn_zoo": ["README.md", "*/*.json", "*/*.jsonl", "*/*.md", "*/*.npz"],
    },
)
