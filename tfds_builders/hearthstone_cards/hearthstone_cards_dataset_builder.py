"""The `hearthstone_cards` dataset."""

from lpn_tf.data.datasets import SCHEMAS
from lpn_tfds import cards
from lpn_tfds.base import RecordBuilder, Row, Splits
from lpn_tfds.sources import Sources


class HearthstoneCards(RecordBuilder):
    """Hearthstone cards, each with the Python class that implements it in Hearthbreaker.

    An absent value is `NIL`, or `-1` for a number. Descriptions keep their markup.

    Collected by Ling et al. (2016). The code, from danielyule/hearthbreaker, is under the MIT
    licence.
    """

    HOMEPAGE = cards.HOMEPAGE

    def read(self, sources: Sources) -> Splits:
        def read_rows(split: str) -> list[Row]:
            stem = f"hearthstone/{split}_hs"
            records = cards.parse_cards(sources.lines(f"{stem}.in"), SCHEMAS[self.name].names)
            return cards.add_code(records, cards.parse_code(sources.lines(f"{stem}.out")))

        return Splits(read_rows("train"), read_rows("dev"), read_rows("test"))
