"""Normalization and tokenization of records, in TensorFlow ops, for training and serving alike."""

from collections.abc import Sequence

import tensorflow as tf

from lpn_tf.core.schema import Schema
from lpn_tf.data.tape import UNSPACED_SCRIPTS, Tokens

_PIECE = r"\p{Lu}+[\p{Ll}\pM]*|[\p{Ll}\pM]+|[\p{Lo}\p{Lm}\p{Lt}\pM]+|\pN+"
_WORD = r"\{[^{}\s\x01\x02]+\}|[\pL\pM\pN_]+"
"""The paper's tokens: words, and symbols in braces such as {G}."""
CURLY_QUOTES = {"'": "‘’", '"': "“”"}
NO_BREAK_SPACES = "\xa0\u202f"
_SPACE = rf"\s{NO_BREAK_SPACES}"

# These control characters mark the two ends of a quotation, and the end of a token.
_OPEN, _CLOSE, _SPLIT = "\x01", "\x02", "\x1f"
_QUOTATION = r"""(^|[^\pL\pN]|\b[rub])(?:(')([^']*)(')|(["“])([^"“”]*)(["”]))"""


def get_piece_pattern(split_unspaced: bool) -> str:
    """Return the pattern of a piece: a run of digits, or of letters up to a change of case.

    With `split_unspaced`, each character of a script without spaces is a piece.
    """
    if not split_unspaced:
        return _PIECE
    spaced_letter = rf"[^\P{{Lo}}{UNSPACED_SCRIPTS}]|[\p{{Lm}}\p{{Lt}}\pM]"
    pattern = _PIECE.replace(r"[\p{Lo}\p{Lm}\p{Lt}\pM]", f"(?:{spaced_letter})")
    return rf"\pN+|[{UNSPACED_SCRIPTS}]\pM*|{pattern}"


def fold_quotes(values: tf.Tensor) -> tf.Tensor:
    """Replace curly quotes with straight ones."""
    for straight, curly in CURLY_QUOTES.items():
        values = tf.strings.regex_replace(values, f"[{curly}]", straight)
    return values


def normalize_values(
    values: tf.Tensor, schema: Schema, folded_fields: Sequence[bool], fold_curly_quotes: bool
) -> tf.Tensor:
    """Return the standard spelling of each value of a [batch, fields] tensor of valid UTF-8.

    In `folded_fields`, no-break spaces become spaces and, with `fold_curly_quotes`, curly quotes
    become straight.
    """
    replace = tf.strings.regex_replace
    values = replace(replace(values, r"\r\n?", "\n"), r"[\x00-\x02\x0b\x1f]", " ")
    if any(folded_fields):
        folded = replace(values, f"[{NO_BREAK_SPACES}]", " ")
        folded = fold_quotes(folded) if fold_curly_quotes else folded
        values = tf.where(list(folded_fields), folded, values)
    values = replace(values, f"^[{_SPACE}]+|[{_SPACE}]+$", "")
    if not any(field.lower or field.rewrites for field in schema.fields):
        return values
    columns = tf.unstack(values, len(schema.fields), axis=1)
    for index, field in enumerate(schema.fields):
        if field.lower:
            columns[index] = tf.strings.lower(columns[index], "utf-8")
        for pattern, replacement in field.rewrites:
            columns[index] = replace(columns[index], pattern, replacement)
    return tf.strings.strip(tf.stack(columns, axis=1))


def tokenize(values: tf.Tensor, schema: Schema, piece_pattern: str | None) -> Tokens:
    """Split normalized values of shape [batch, fields].

    With a `piece_pattern`, every field is split into pieces, such as the parts of `camelCase`.
    Without, a text field is split into words and a singular field is one token.
    """
    replace, marks = tf.strings.regex_replace, _OPEN + _CLOSE
    marked = replace(values, _QUOTATION, rf"\1{_OPEN}\2\5\3\6{_CLOSE}\4\7")
    if piece_pattern:
        marked = replace(marked, r"(\p{Lu})(\p{Lu}\p{Ll})", rf"\1{_SPLIT}\2")
    marked = replace(marked, f"{piece_pattern or _WORD}|[^{_SPACE}{marks}]", rf"\0{_SPLIT}")
    if not piece_pattern:
        marked = tf.where([field.kind == "singular" for field in schema.fields], values, marked)
    marked = tf.where(tf.equal(values, ""), " ", marked)
    indices, chunks, _ = tf.raw_ops.StringSplit(input=tf.reshape(marked, [-1]), delimiter=_SPLIT)
    value_indices, positions = tf.unstack(tf.cast(indices, tf.int32), 2, axis=1)

    opens, closes = (
        tf.cast(tf.strings.regex_full_match(chunks, f"[{_SPACE}]*{mark}."), tf.int32)
        for mark in marks
    )
    chunks = replace(chunks, f"[{marks}]", "")
    text = replace(chunks, f"^[{_SPACE}]+", "", replace_global=False)
    space_lengths = tf.strings.length(chunks) - tf.strings.length(text)
    return Tokens(
        text=text,
        lower=tf.strings.lower(text, "utf-8"),
        upper=tf.strings.upper(text, "utf-8"),
        space=tf.strings.substr(chunks, tf.zeros_like(space_lengths), space_lengths),
        row=value_indices // len(schema.fields),
        field=value_indices % len(schema.fields),
        position=positions,
        alphanumeric=tf.strings.regex_full_match(text, r"(?s).*[\pL\pN].*"),
        quoted=tf.cumsum(opens - closes) > opens,
    )


def pad_ragged[T](flat: T, rows: tf.Tensor, batch_size: tf.Tensor) -> T:
    """Convert vectors that are sorted by `rows` to [batch, max_length] matrices, padded with 0."""
    lengths = tf.math.unsorted_segment_sum(tf.ones_like(rows), rows, batch_size)
    columns = tf.range(tf.maximum(tf.reduce_max(lengths), 1))
    starts = tf.cumsum(lengths, exclusive=True)[:, None]
    indices = tf.where(columns < lengths[:, None], starts + columns, tf.size(rows))
    return tf.nest.map_structure(
        lambda values: tf.gather(tf.concat([values, tf.zeros([1], values.dtype)], 0), indices), flat
    )


def count_preceding(counts: tf.Tensor, sorted_segments: tf.Tensor) -> tf.Tensor:
    """Return the exclusive cumulative sum of the vector `counts` within each segment."""
    totals = tf.cumsum(counts, exclusive=True)
    return totals - tf.gather(totals, tf.searchsorted(sorted_segments, sorted_segments))
