"""The registry of copy predictors, which are named `extent:style`.

An extent defines the token sequences that a predictor may copy, and a style how it spells them.
Any extent combines with any style. To add a predictor, add a function to `EXTENTS` or `STYLES`.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import tensorflow as tf

from lpn_tf.core.errors import LpnError
from lpn_tf.core.schema import format_unknown_name

MAX_SPAN_LENGTH = 128
"""In tokens. A match of n tokens contains n² spans, so this bounds the size of the lattice."""
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""The scripts in which a word need not be followed by a space, as a character class."""


class Tokens(NamedTuple):
    """The N tokens of a batch of records, concatenated. Every tensor has shape [N].

    Attributes:
        text: The token. An empty field has one token, "", which is the paper's NIL.
        lower: The token in lower case.
        upper: The token in upper case.
        space: The whitespace before the token.
        row: The index of its record.
        field: The index of its field.
        position: Its index within that field.
        alphanumeric: Whether it contains a letter or a digit.
        quoted: Whether it is between a pair of quotes.
    """

    text: tf.Tensor
    lower: tf.Tensor
    upper: tf.Tensor
    space: tf.Tensor
    row: tf.Tensor
    field: tf.Tensor
    position: tf.Tensor
    alphanumeric: tf.Tensor
    quoted: tf.Tensor


class Extent(NamedTuple):
    """Copy candidates, as [N] flags over tokens.

    Attributes:
        member: Whether the token belongs to a candidate.
        first: Whether a new candidate starts at the token.
        divisible: Whether any contiguous part of a candidate may be copied, or only all of it.
    """

    member: tf.Tensor | bool
    first: tf.Tensor
    divisible: bool = False


class Style(NamedTuple):
    """A spelling of each token, as [N] strings.

    Attributes:
        text: The token, or "" to drop it.
        separator: The text between it and the previous token.
        first_token_text: The token when it starts a candidate, if that differs from `text`.
    """

    text: tf.Tensor
    separator: tf.Tensor
    first_token_text: tf.Tensor | None = None


def shift_right(values: tf.Tensor, fill_value: object) -> tf.Tensor:
    """Return [fill_value, v0, v1, ...], without the last element of the vector `values`."""
    return tf.concat([tf.constant([fill_value], values.dtype), values], 0)[:-1]


def shift_left(values: tf.Tensor, fill_value: object) -> tf.Tensor:
    """Return [v1, v2, ..., fill_value] for the vector `values`."""
    return tf.concat([values, tf.constant([fill_value], values.dtype)], 0)[1:]


def is_attached(tokens: Tokens) -> tf.Tensor:
    """Return whether each token follows the previous token of its field with no whitespace."""
    return tf.equal(tokens.space, "") & (tokens.position > 0)


def is_inner_apostrophe(tokens: Tokens) -> tf.Tensor:
    """Return whether each token is an apostrophe inside a word, as in `Thief's`."""
    is_apostrophe = tf.equal(tokens.text, "'") | tf.equal(tokens.text, "’")
    attached = is_attached(tokens)
    follows_word = attached & shift_right(tokens.alphanumeric, False)
    return is_apostrophe & follows_word & shift_left(attached & tokens.alphanumeric, False)


def _find_identifiers(tokens: Tokens) -> Extent:
    member = tokens.alphanumeric | tf.equal(tokens.text, "_")
    return Extent(member, ~(shift_right(member, False) & is_attached(tokens)))


def _capitalize(tokens: Tokens) -> tf.Tensor:
    initial = tf.strings.substr(tokens.upper, 0, 1, unit="UTF8_CHAR")
    return initial + tf.strings.regex_replace(tokens.text, "^.", "", replace_global=False)


def _apply_title_case(tokens: Tokens) -> Style:
    is_suffix = shift_right(is_inner_apostrophe(tokens), False)
    return Style(tf.where(is_suffix, tokens.text, _capitalize(tokens)), tokens.space)


def _join_words(tokens: Tokens, text: tf.Tensor, separator: str, suffix_text: tf.Tensor) -> Style:
    """Drop punctuation. A token that continues a word has no separator, and `suffix_text`."""
    is_unspaced = tf.strings.regex_full_match(tokens.text, f"[{UNSPACED_SCRIPTS}].*")
    is_suffix = shift_right(is_inner_apostrophe(tokens), False)
    is_suffix |= is_unspaced & shift_right(is_unspaced, False) & is_attached(tokens)
    return Style(
        tf.where(tokens.alphanumeric, tf.where(is_suffix, suffix_text, text), ""),
        tf.where(is_suffix, "", separator),
    )


def _apply_pascal_case(tokens: Tokens) -> Style:
    return _join_words(tokens, _capitalize(tokens), "", tokens.text)


EXTENTS: dict[str, Callable[[Tokens], Extent]] = {
    "token": lambda tokens: Extent(True, tokens.position >= 0),
    "identifier": _find_identifiers,
    "quotation": lambda tokens: Extent(tokens.quoted, ~shift_right(tokens.quoted, False)),
    "span": lambda tokens: Extent(True, tf.equal(tokens.position % MAX_SPAN_LENGTH, 0), True),
    "field": lambda tokens: Extent(True, tf.equal(tokens.position, 0)),
}

STYLES: dict[str, Callable[[Tokens], Style]] = {
    "exact": lambda tokens: Style(tokens.text, tokens.space),
    "lower": lambda tokens: Style(tokens.lower, tokens.space),
    "upper": lambda tokens: Style(tokens.upper, tokens.space),
    "title": _apply_title_case,
    "pascal": _apply_pascal_case,
    "camel": lambda tokens: _apply_pascal_case(tokens)._replace(first_token_text=tokens.lower),
    "snake": lambda tokens: _join_words(tokens, tokens.lower, "_", tokens.lower),
    "constant": lambda tokens: _join_words(tokens, tokens.upper, "_", tokens.upper),
    "kebab": lambda tokens: _join_words(tokens, tokens.lower, "-", tokens.lower),
}


def validate_predictors(names: Iterable[str]) -> None:
    """Raise `LpnError` for a name that is not a registered `extent:style`."""
    for name in names:
        extent, _, style = name.partition(":")
        for kind, part, registry in (("extent", extent, EXTENTS), ("style", style, STYLES)):
            if part not in registry:
                raise LpnError(f"predictor {name!r}: {format_unknown_name(kind, part, registry)}")
