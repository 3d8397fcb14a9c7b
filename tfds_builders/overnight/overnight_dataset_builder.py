"""The `overnight` dataset."""

from itertools import chain

import tensorflow_datasets as tfds

from lpn_tf.data.datasets import OVERNIGHT_DOMAINS
from lpn_tfds.base import RecordBuilder, Splits
from lpn_tfds.questions import read_questions
from lpn_tfds.sources import Sources


class Overnight(RecordBuilder):
    """Paraphrased questions in eight domains, each with its logical form.

    Every tenth line of each training file is held out for validation.

    Collected by Wang, Berant and Liang (2015), and prepared by Jia and Liang (2016). They state
    no licence.
    """

    HOMEPAGE = "https://aclanthology.org/P15-1129/"
    BUILDER_CONFIGS = (
        tfds.core.BuilderConfig(name="all", description="All eight domains."),
        *(
            tfds.core.BuilderConfig(name=domain, description=f"The {domain} domain.")
            for domain in OVERNIGHT_DOMAINS
        ),
    )

    def read(self, sources: Sources) -> Splits:
        domains = [
            read_questions(
                sources, f"overnight/{name}_train.tsv", f"overnight/{name}_test.tsv", domain=name
            )
            for name in OVERNIGHT_DOMAINS
            if self.builder_config.name in (name, "all")
        ]
        return Splits(*(list(chain(*parts)) for parts in zip(*domains, strict=True)))
