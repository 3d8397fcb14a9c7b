"""A user's XMage source tree: its card data, its implemented cards and its class names."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from rapidfuzz import process

from lpn_tf.core.errors import LpnError
from lpn_tf.inference.project import Project
from lpn_tf.integrations.xmage import catalog
from lpn_tf.integrations.xmage.cards import CARDS_DIRECTORY, Card, get_lookup_key
from lpn_tf.integrations.xmage.results import CardResult

_AUTHOR_FILE = "Utils/data/author.txt"
_SETS_DIRECTORY = "Mage.Sets/src/mage/sets"


class XmageTree:
    """The working tree of a clone of magefree/mage."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root).expanduser()
        if not (self.root / CARDS_DIRECTORY).is_dir():
            raise LpnError(f"{root} is not an XMage tree: it has no {CARDS_DIRECTORY}")

    @cached_property
    def project(self) -> Project:
        return Project(self.root, "java")

    @cached_property
    def author(self) -> str:
        path = self.root / _AUTHOR_FILE
        text = path.read_text("utf-8", "replace") if path.is_file() else ""
        return text.strip().partition("\n")[0] or "anonymous"

    def select_cards(
        self, names: Sequence[str] = (), set_name: str | None = None, scryfall: Path | None = None
    ) -> list[Card]:
        """Return the cards with `names`, and the unimplemented cards of the set `set_name`.

        With neither, return every unimplemented card. The data is from the file `scryfall` if that
        is given, and else from the tree.
        """
        printings = (
            catalog.read_scryfall(scryfall) if scryfall else catalog.read_data_file(self.root)
        )
        cards = {get_lookup_key(c.name): c for c in catalog.merge_printings(printings).values()}
        keys = list(map(get_lookup_key, names))
        for name, key in zip(names, keys, strict=True):
            if key not in cards:
                raise LpnError(_format_unknown("card", name, [c.name for c in cards.values()]))
        if set_name is not None:
            set_names = sorted({printing.set_name for printing in printings})
            printings = [p for p in printings if set_name.lower() in map(str.lower, p[1:])]
            if not printings:
                raise LpnError(_format_unknown("set", set_name, set_names))
        if set_name is not None or not names:
            listed = (get_lookup_key(printing.card.name) for printing in printings)
            keys += [key for key in listed if key not in self._implemented_keys]
        return [cards[key] for key in dict.fromkeys(keys)]

    def save_file(self, result: CardResult) -> CardResult:
        """Create the card's file. Return `result`, with an error if the card already has one."""
        path = self.root / result.card.path
        path.parent.mkdir(exist_ok=True)
        siblings = {sibling.name.lower(): sibling for sibling in path.parent.iterdir()}
        if existing := siblings.get(path.name.lower()):
            return replace(result, error=f"{existing} exists, and was not overwritten")
        with path.open("x", encoding="utf-8") as file:
            file.write(result.source)
        return result

    @cached_property
    def _implemented_keys(self) -> set[str]:
        """The cards that have a file, or that a set lists under a class of another name."""
        names = [path.stem for path in (self.root / CARDS_DIRECTORY).glob("*/*.java")]
        for path in (self.root / _SETS_DIRECTORY).glob("*.java"):
            text = path.read_text("utf-8", "replace")
            names += re.findall(r'(?m)^\s*cards\.add\(new SetCardInfo\("(.*?)", ', text)
        return set(map(get_lookup_key, names))


def _format_unknown(kind: str, name: str, known_names: Sequence[str]) -> str:
    matches = process.extract(name, known_names, processor=str.lower, limit=3, score_cutoff=80)
    suggestions = " or ".join(repr(match[0]) for match in matches)
    return f"unknown {kind} {name!r}" + (f"; did you mean {suggestions}?" if matches else "")
