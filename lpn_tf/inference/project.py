"""An index of a source tree, which finds the imports and the unknown names of generated code."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from lpn_tf.core.errors import LpnError
from lpn_tf.core.schema import Language
from lpn_tf.inference import project_java, project_python

_LANGUAGES = {"java": project_java, "python": project_python}
_DEPENDENCY_DIRECTORIES = ("node_modules", "site-packages")


class Resolution(NamedTuple):
    """The sorted import statements that code needs, and its names that the project lacks."""

    imports: list[str]
    unknown_names: list[str]


class Project:
    """The names that the Java or Python files under `root` define or import.

    The files are only read, never run. Of several imports with one name, the one that the most
    files use is chosen.
    """

    def __init__(self, root: str | Path, language: Language) -> None:
        self.root = Path(root).expanduser()
        if language not in _LANGUAGES:
            raise LpnError(f"a project needs a model that writes Java or Python, not {language}")
        if not self.root.is_dir():
            raise LpnError(f"the project directory {root} does not exist")
        self._language = _LANGUAGES[language]
        self._paths: dict[str, Path] = {}
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for path in _find_files(self.root, self._language.SUFFIX):
            defined, imported = self._language.index_file(path, self.root)
            self._paths |= dict.fromkeys(defined.values(), path)
            for name, statement in (*defined.items(), *imported.items()):
                counts[name][statement] += 1
        if not counts:
            raise LpnError(f"the project directory {root} has no {language} source files")
        self._imports = {name: counter.most_common(1)[0][0] for name, counter in counts.items()}

    def get_paths(self) -> dict[str, Path]:
        """Return the file that defines each of the project's own names."""
        return {name: self._paths[s] for name, s in self._imports.items() if s in self._paths}

    def resolve_names(self, code: str) -> Resolution:
        """Return the imports and the unknown names of `code`."""
        imports, unknown_names = set(), set()
        for name, constants in self._language.find_free_names(code).items():
            if name not in self._imports:
                unknown_names.add(name)
                continue
            imports.add(self._imports[name])
            if constants and (path := self._paths.get(self._imports[name])):
                missing = project_java.find_missing_constants(path, constants)
                unknown_names.update(f"{name}.{constant}" for constant in missing)
        return Resolution(sorted(imports), sorted(unknown_names))

    def add_imports(self, code: str) -> str:
        """Return `code` with the imports that it lacks."""
        imports = self.resolve_names(code).imports
        return self._language.insert_imports(code, "\n".join(imports)) if imports else code

    def check_names(self, record: Mapping[str, str], code: str) -> tuple[bool, str]:
        """Return whether all names of `code` resolve, and a message. This is a `check` function."""
        unknown_names = self.resolve_names(code).unknown_names
        message = f"not in the project: {', '.join(unknown_names)}" if unknown_names else ""
        return not unknown_names, message


def _find_files(root: Path, suffix: str) -> Iterator[Path]:
    """Yield the regular files in a fixed order, without hidden or dependency directories."""
    for directory, subdirectories, names in root.walk():
        subdirectories[:] = sorted(
            name
            for name in subdirectories
            if name[0] != "." and name not in _DEPENDENCY_DIRECTORIES
        )
        paths = (directory / name for name in sorted(names) if name.endswith(suffix))
        yield from filter(Path.is_file, paths)
