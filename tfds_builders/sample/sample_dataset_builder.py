"""The `sample` dataset."""

from lpn_tfds.base import RecordBuilder, Splits
from lpn_tfds.sample.game import generate_cards
from lpn_tfds.sources import Sources


class Sample(RecordBuilder):
    """Cards of a synthetic game, each with a short Python class.

    The cards are generated from a fixed seed, and no two share a name. They are part of lpn-tf,
    under the same terms as its code.
    """

    def read(self, sources: Sources) -> Splits:
        rows = generate_cards(720, seed=0)
        return Splits(rows[:600], rows[600:660], rows[660:])
