"""The set-up script, the lock files, and the package as pip installs it outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import uv
from helpers import SMALL_SETTINGS

ROOT = Path(__file__).parents[1]
PACKAGE_DIRECTORIES = {
    "lpn_tf": "lpn_tf",
    "lpn_cli": "cli",
    "lpn_tfds": "tfds_builders",
    "lpn_zoo": "saved_models",
}


def run_command(*arguments, **options):
    process = subprocess.run(arguments, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


def list_files(directory):
    return {path.relative_to(directory) for path in directory.rglob("*.*") if path.suffix != ".pyc"}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A new git repository with the working tree's source."""
    copy = tmp_path_factory.mktemp("source")
    for name in PACKAGE_DIRECTORIES.values():
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "source"]):
        run_command("git", *identity, *command, cwd=copy)
    return copy


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_package_is_complete_and_generates(repository, tmp_path, origin):
    pip = (sys.executable, "-m", "pip")
    offline = ("--no-deps", "--no-build-isolation", "--no-index")
    package = f"git+{repository.as_uri()}"
    if origin == "wheel":
        run_command(*pip, "wheel", *offline, "--wheel-dir", tmp_path, repository)
        (package,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    run_command(*pip, "install", *offline, "--target", site, package)
    for name, directory in PACKAGE_DIRECTORIES.items():
        assert list_files(site / name) == list_files(repository / directory)

    # Modules that raise on import stand in for the extras, which a plain install lacks.
    for name in ("apache_beam", "mlcroissant", "matplotlib"):
        (site / f"{name}.py").write_text(f"raise ModuleNotFoundError({name!r})")
    paths = {"PYTHONPATH": str(site), "TFDS_DATA_DIR": str(tmp_path / "tfds")}
    options = {"cwd": tmp_path, "env": os.environ | paths}
    location = run_command(sys.executable, "-c", "import lpn_tf; print(lpn_tf.__file__)", **options)
    assert str(site) in location
    cli = site / "bin" / "lpn-tf"
    values = "name=Ember Drake", "type=Minion", "class=Mage", "rarity=Rare", "cost=5", "attack=4"
    fields = (f"--field={value}" for value in (*values, "health=6"))
    card = run_command(cli, "generate", "hearthstone", *fields, **options)
    assert card.startswith("class EmberDrake(")

    # Both origins install the same files, so one of them is enough to test training.
    if origin == "wheel":
        settings = SMALL_SETTINGS | {"steps": 60, "optimizer": "adam", "learning_rate": 0.02}
        overrides = [f"--set={name}={value}" for name, value in settings.items()]
        run_command(cli, "train", "sample", "--output", "run", *overrides, **options)
        values = "name=Imp", "cost=1", "type=Spell", "faction=Sky", "rarity=Rare"
        fields = (f"--field={value}" for value in (*values, "description=Draw 2 cards."))
        output = json.loads(run_command(cli, "generate", "run", *fields, "--json", **options))
        assert output["code"].startswith("class ") and output["log_prob"] < 0


def test_constraints_match_the_lock():
    packages = tomllib.loads((ROOT / "uv.lock").read_text(encoding="utf-8"))["package"]
    dependencies = [package for package in packages if package["name"] != "lpn-tf"]
    _, *pins = (ROOT / "constraints.txt").read_text().splitlines()
    assert pins == [f"{package['name']}=={package['version']}" for package in dependencies]


def test_setup_script_explains_an_unavailable_python(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("pyproject.toml", "uv.lock"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".python-version").write_text("3.14.200")
    # uv is a development dependency, so the script need not download it.
    (tmp_path / ".uv" / "bin").mkdir(parents=True)
    (tmp_path / ".uv" / "bin" / "uv").symlink_to(uv.find_uv_bin())
    process = subprocess.run(
        [sys.executable, tmp_path / "scripts" / "run.py", "demo"],
        env=os.environ | {"UV_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    assert "put python3.14.200 on PATH" in process.stderr
