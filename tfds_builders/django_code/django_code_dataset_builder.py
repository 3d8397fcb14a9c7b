"""The `django_code` dataset."""

from lpn_tfds.base import RecordBuilder, Splits
from lpn_tfds.django_code.spacing import normalize_spacing
from lpn_tfds.sources import Sources

TRAIN_END = 16_000
VALIDATION_END = 17_000


class DjangoCode(RecordBuilder):
    """Single lines of Django's source, each with a description in English.

    `code` has ordinary Python spacing, and `tokenized_code` is the line as published. Many lines
    are fragments, such as `else:`.

    Collected and annotated by Oda et al. (2015), and published under the MIT licence.
    """

    HOMEPAGE = "https://github.com/odashi/ase15-django-dataset"

    def read(self, sources: Sources) -> Splits:
        pairs = zip(sources.lines("django/all.anno"), sources.lines("django/all.code"), strict=True)
        rows = [
            {
                "description": text.strip(),
                "code": normalize_spacing(line),
                "tokenized_code": line.strip(),
            }
            for text, line in pairs
        ]
        return Splits(rows[:TRAIN_END], rows[TRAIN_END:VALIDATION_END], rows[VALIDATION_END:])
