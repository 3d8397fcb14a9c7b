"""The `xmage_cards` dataset."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from lpn_tf.core.errors import LpnError
from lpn_tf.integrations.xmage import catalog
from lpn_tf.integrations.xmage.cards import CARDS_DIRECTORY, Card, get_lookup_key
from lpn_tf.integrations.xmage.classes import format_class
from lpn_tfds import repository
from lpn_tfds.base import RecordBuilder, Splits
from lpn_tfds.sources import Sources
from lpn_tfds.xmage_cards.canonical import CanonicalClass, canonicalize_class
from lpn_tfds.xmage_cards.default_arguments import DefaultArguments
from lpn_tfds.xmage_cards.rows import create_ability_rows, create_recombined_rows

DEV_START_DATE, TEST_START_DATE = "2026-02-01", "2026-06-01"
_LIBRARY_DIRECTORY = "Mage/src/main/java/mage"


class DatedClass(NamedTuple):
    """A card, its class, and the date on which git added the class."""

    date: str
    card: Card
    canonical: CanonicalClass


class XmageCards(RecordBuilder):
    """Single-faced Magic: The Gathering cards, each with its class in the current XMage.

    The splits are by the date on which git added the class. The training split has the cards
    that define no classes of their own, single abilities, which have no name, and cards that are
    recombined from those abilities.

    The code, from magefree/mage, is under the MIT licence. Card text is copyright Wizards of the
    Coast.
    """

    HOMEPAGE = "https://github.com/magefree/mage"

    def read(self, sources: Sources) -> Splits:
        mage, forge = (
            Path(os.environ.get(f"LPN_TF_{name.upper()}_DIR") or sources.manual_dir / name)
            for name in ("mage", "forge")
        )
        mage, forge = mage.expanduser(), forge.expanduser()
        if not mage.is_dir():
            raise LpnError(f"clone magefree/mage at {mage}, or set LPN_TF_MAGE_DIR to a clone")
        cards, text_source = _read_cards(mage, forge)
        self.info.metadata["notes"] = [
            f"The code is from {_describe_commit(mage)}, and the card text from {text_source}."
        ]

        splits = Splits([], [], [])
        training_entries = []
        for date, card, canonical in _read_classes(mage, cards):
            row = card.to_record() | {"code": format_class(card, canonical.parts)}
            if date >= DEV_START_DATE:
                (splits.test if date >= TEST_START_DATE else splits.validation).append(row)
                continue
            training_entries.append((card, canonical))
            if not (canonical.parts.helpers or canonical.parts.members):
                splits.train.append(row)
        recombined_rows = create_recombined_rows(training_entries, len(splits.train))
        splits.train.extend(create_ability_rows(training_entries))
        splits.train.extend(recombined_rows)
        return splits


def _describe_commit(clone: Path) -> str:
    return "commit " + repository.run_git(clone, "rev-parse", "--short=10", "HEAD").decode().strip()


def _read_cards(mage: Path, forge: Path) -> tuple[dict[str, Card], str]:
    """Return the cards by name and their source: Forge if it is there, or XMage's data file."""
    if forge.is_dir():
        scripts = repository.read_files(forge, catalog.FORGE_DIRECTORY, ".txt").values()
        printings = list(map(catalog.Printing, catalog.parse_forge_scripts(scripts)))
        return catalog.merge_printings(printings), f"Forge, {_describe_commit(forge)}"
    try:
        data = repository.run_git(mage, "show", f"HEAD:{catalog.DATA_FILE}")
    except LpnError as error:
        raise LpnError(f"{error}; set LPN_TF_FORGE_DIR to a clone of Card-Forge/forge") from error
    printings = catalog.parse_data_file(data.decode(errors="replace"))
    return catalog.merge_printings(printings), catalog.DATA_FILE


def _read_classes(mage: Path, cards: dict[str, Card]) -> Iterator[DatedClass]:
    """Yield the class of each single-faced card, in order of date."""
    cards_by_key = {get_lookup_key(name): card for name, card in cards.items()}
    defaults = DefaultArguments(repository.read_files(mage, _LIBRARY_DIRECTORY, ".java").values())
    dates = repository.read_added_dates(mage, str(CARDS_DIRECTORY))
    sources = repository.read_files(mage, str(CARDS_DIRECTORY), ".java")
    for date, path in sorted((dates[path], path) for path in sources if path in dates):
        card = cards_by_key.get(PurePosixPath(path).stem.lower())
        if card is None or card.layout not in catalog.SUPPORTED_LAYOUTS:
            continue
        if canonical := canonicalize_class(card, sources[path], defaults):
            yield DatedClass(date, card, canonical)
