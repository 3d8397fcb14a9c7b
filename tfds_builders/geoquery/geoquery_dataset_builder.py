"""The `geoquery` dataset."""

from lpn_tfds.base import RecordBuilder, Splits
from lpn_tfds.questions import read_questions
from lpn_tfds.sources import Sources


class Geoquery(RecordBuilder):
    """Questions on the geography of the United States, each with its Prolog query.

    Every tenth line of the training file is held out for validation.

    Collected by Zelle and Mooney (1996), with the test split of Zettlemoyer and Collins (2005).
    They state no licence; mirrors give GPL-2.0.
    """

    HOMEPAGE = "https://www.cs.utexas.edu/users/ml/nldata/geoquery.html"

    def read(self, sources: Sources) -> Splits:
        return read_questions(
            sources, "geoquery/geo880_train600.tsv", "geoquery/geo880_test280.tsv"
        )
