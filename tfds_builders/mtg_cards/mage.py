"""Extracts the code of Magic cards from a clone of magefree/mage (Ling et al. 2016, section 2)."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from lpn_tf.core.errors import LpnError
from lpn_tfds.repository import read_files

COMMIT = "6a0554966edfa5df900bb33dddb50285b1b61fb5"
SETS = "Mage.Sets/src/mage/sets"

_STRING = r'"(?:\\.|[^"\\\n])*"'
_LITERAL_OR_COMMENT = re.compile(rf"({_STRING}|'(?:\\.|[^'\\\n])*')|//[^\n]*|/\*[\s\S]*?\*/")
_CONSTRUCTOR = re.compile(rf"super\s*\(\s*ownerId\s*,\s*(\d+)\s*,\s*({_STRING})")


class _CardClass(NamedTuple):
    number: str
    code: str


def rebuild_code(clone: Path, cards: Sequence[Mapping[str, str]]) -> list[str]:
    """Return each card's code by its `name` and `number`.

    A card belongs to the class that passes its name to `super`, and its number too if there are
    several. Failing that, it belongs to the longest class named after it; the shorter ones are
    reprints, which only inherit.
    """
    by_card_name: dict[str, list[_CardClass]] = defaultdict(list)
    by_class_name: dict[str, list[str]] = defaultdict(list)
    for class_name, source in _iterate_java_files(clone):
        code = strip_java(source)
        by_class_name[_normalize_card_name(class_name)].append(code)
        if call := _CONSTRUCTOR.search(code):
            by_card_name[_normalize_card_name(call[2])].append(_CardClass(call[1], code))

    def find_code(card: Mapping[str, str]) -> str:
        key = _normalize_card_name(card["name"])
        if key in by_card_name:
            return max(
                by_card_name[key], key=lambda card_class: card_class.number == card["number"]
            ).code
        if key in by_class_name:
            return max(by_class_name[key], key=len)
        raise LpnError(f"{clone} has no class for the card {card['name']!r}")

    return [find_code(card) for card in cards]


def strip_java(source: str) -> str:
    """Remove the package, imports, comments, blank lines and indentation.

    As in the published files, runs of spaces become one, even in strings, and the space before a
    trailing comment stays.
    """
    source = "\n".join(" ".join(line.split()) for line in source.splitlines())
    lines = (line.lstrip() for line in _LITERAL_OR_COMMENT.sub(r"\1", source).split("\n"))
    code_lines = (line for line in lines if line and not line.startswith(("package ", "import ")))
    return "\n".join(code_lines).strip()


def _normalize_card_name(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _iterate_java_files(clone: Path) -> Iterator[tuple[str, str]]:
    """Yield the name and source of each card class at `COMMIT`, whatever is checked out."""
    try:
        sources = read_files(clone, SETS, ".java", COMMIT)
    except LpnError as error:
        if isinstance(error.__cause__, FileNotFoundError):  # git is not installed.
            raise
        raise LpnError(
            f"{clone} is not a clone of magefree/mage with commit {COMMIT[:12]} ({error})"
        ) from error
    for name, source in sources.items():
        if (path := PurePosixPath(name)).match(f"{SETS}/*/*.java"):
            yield path.stem, source
