"""Reads files of questions and logical forms, which come without a validation split."""

from lpn_tfds.base import Row, Splits
from lpn_tfds.sources import Sources

HOLD_OUT_EVERY = 10


def read_questions(sources: Sources, train_file: str, test_file: str, **fields: str) -> Splits:
    """Hold out every tenth training line for validation, and add `fields` to each row."""

    def read_rows(file: str) -> list[Row]:
        pairs = (map(str.strip, line.split("\t")) for line in sources.lines(file))
        return [{"utterance": utterance, "code": code, **fields} for utterance, code in pairs]

    train = read_rows(train_file)
    held_out = slice(HOLD_OUT_EVERY - 1, None, HOLD_OUT_EVERY)
    validation = train[held_out]
    del train[held_out]
    return Splits(train, validation, read_rows(test_file))
