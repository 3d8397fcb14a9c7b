"""Augmentation of records as text. The code of each example is unchanged."""

import random
import re
from collections import Counter
from collections.abc import Sequence

import tensorflow as tf

from lpn_tf.core.schema import Example, Schema
from lpn_tf.preprocessing.tokenizer import normalize_values

_MIN_SENTENCE_WORDS = 2
_MIN_FIRST_WORD_FRACTION, _MIN_FIRST_WORD_COUNT = 0.003, 5
"""A first word that is at least this frequent is not one of the user's names."""
_MIN_MEAN_CATEGORY_COUNT = 10


def perturb_case_and_punctuation(
    examples: Sequence[Example], schema: Schema, fraction: float, seed: int
) -> list[Example]:
    """Change the initial's case in a `fraction` of sentences, and the final mark in another.

    If every question ends in `?`, a network learns to end its code on reading one. If none starts
    with a capital, it copies the `If` of "If x is None" into Python. A value that the code repeats
    is not a sentence, and is left unchanged.
    """
    rng, rows = random.Random(seed), [list(example.values) for example in examples]
    min_count = max(_MIN_FIRST_WORD_FRACTION * len(rows), _MIN_FIRST_WORD_COUNT)
    for index in (i for i, field in enumerate(schema.fields) if field.kind == "text" and fraction):
        first_word_counts = Counter(_get_first_word(row[index]) for row in rows)
        for row, (_, code) in zip(rows, examples, strict=True):
            text = row[index]
            changes_case, changes_mark = rng.random() < fraction, rng.random() < fraction
            if not (changes_case or changes_mark) or len(text.split()) < _MIN_SENTENCE_WORDS:
                continue
            if _get_letters(text) in _get_letters(code):
                continue
            if changes_case and first_word_counts[_get_first_word(text)] >= min_count:
                text = text[0].swapcase() + text[1:]
            row[index] = _toggle_final_mark(text, code, rng) if changes_mark else text
    return [Example(tuple(row), code) for row, (_, code) in zip(rows, examples, strict=True)]


def apply_field_dropout(
    examples: Sequence[Example], schema: Schema, fraction: float, seed: int
) -> list[Example]:
    """Return copies of a `fraction` of `examples`, each with one or more categorical fields empty.

    Without them, a network reads the next field's value in place of an empty one.
    """
    fields = _find_categorical_fields(examples, schema) if fraction else []
    rng, copies = random.Random(seed), []
    for values, code in rng.sample(examples, round(fraction * len(examples))) if fields else ():
        dropped = rng.sample(fields, rng.randint(1, len(fields)))
        copies.append(Example(tuple("" if i in dropped else v for i, v in enumerate(values)), code))
    return copies


def _find_categorical_fields(examples: Sequence[Example], schema: Schema) -> list[int]:
    """Return the singular fields with few values, except those in which "" has a meaning."""
    values = tf.constant([example.values for example in examples])
    columns = normalize_values(values, schema, [True] * len(schema.fields), False).numpy().T
    return [
        index
        for index, (field, distinct) in enumerate(
            zip(schema.fields, map(set, columns), strict=True)
        )
        if field.kind == "singular"
        and b"" not in distinct
        and len(distinct) * _MIN_MEAN_CATEGORY_COUNT <= len(examples)
    ]


def _toggle_final_mark(text: str, code: str, rng: random.Random) -> str:
    """Remove the final punctuation mark or add one, unless the code copies the sentence's end."""
    end = re.search(r"\w*\W*$", text[-100:])
    if end and "".join(end[0].split()).lower() in "".join(code.split()).lower():
        return text
    return text[:-1].rstrip() if text[-1] in ".,?!" else text + rng.choice(".?")


def _get_first_word(text: str) -> str:
    return text.partition(" ")[0].lower()


def _get_letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text).lower()
