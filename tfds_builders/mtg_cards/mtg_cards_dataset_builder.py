"""The `mtg_cards` dataset."""

import os
from pathlib import Path

from lpn_tf.core.errors import LpnError
from lpn_tfds import cards
from lpn_tfds.base import RecordBuilder, Row, Splits
from lpn_tfds.mtg_cards import mage
from lpn_tfds.sources import Sources

# The files give toughness before power.
COLUMNS = (
    *("name", "toughness", "power", "cost", "loyalty"),
    *("type", "set", "number", "rarity", "description"),
)
TRAIN_CODE = "magic/train_magic.out"
TRAIN_CODE_BLOB = "0e5fbced8bcbe2d9c8acf90f2c42a47cd9360e72"


class MtgCards(RecordBuilder):
    """Magic: The Gathering cards, each with the Java class that implements it in XMage.

    An absent value is `NIL`. Descriptions are tokenised, with `$` for a line break. The training
    code is the published file, or is rebuilt from a clone of magefree/mage; the metadata's
    `train_code_source` says which.

    Collected by Ling et al. (2016). The code, from magefree/mage, is under the BSD 2-clause
    licence.
    """

    HOMEPAGE = cards.HOMEPAGE

    def read(self, sources: Sources) -> Splits:
        def read_rows(split: str) -> list[Row]:
            stem = f"magic/{split}_magic"
            records = cards.parse_cards(sources.lines(f"{stem}.in"), COLUMNS)
            if split == "train":
                return cards.add_code(records, self._read_train_code(sources, records))
            return cards.add_code(records, cards.parse_code(sources.lines(f"{stem}.out")))

        return Splits(read_rows("train"), read_rows("dev"), read_rows("test"))

    def _read_train_code(self, sources: Sources, records: list[Row]) -> list[str]:
        """Use the published file if it is present, otherwise a clone, otherwise a download."""
        clone_setting = os.environ.get("LPN_TF_MAGE_DIR")
        clone = Path(clone_setting).expanduser() if clone_setting else sources.manual_dir / "mage"
        if (clone_setting or clone.exists()) and not (sources.manual_dir / TRAIN_CODE).exists():
            self.info.metadata.update(
                train_code_source="rebuilt",
                notes=[f"The training code was rebuilt from magefree/mage at {mage.COMMIT[:12]}."],
            )
            return mage.rebuild_code(clone, records)

        self.info.metadata.update(
            train_code_source="published",
            notes=["The training code is the published train_magic.out."],
        )
        url = sources.get_url("magic/train_magic.in").removesuffix(".in") + ".out"
        try:
            return cards.parse_code(sources.read_blob_lines(TRAIN_CODE, url, TRAIN_CODE_BLOB))
        except LpnError as error:
            if (sources.manual_dir / TRAIN_CODE).exists():
                raise
            raise LpnError(f"{error}, or a clone of magefree/mage at {clone}") from error
