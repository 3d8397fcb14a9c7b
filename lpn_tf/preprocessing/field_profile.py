"""What training showed about each field, and the in-graph comparison of a record with that."""

import re
import string
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from lpn_tf.data.tape import Tokens, is_inner_apostrophe, shift_right
from lpn_tf.preprocessing.escaping import Protection
from lpn_tf.preprocessing.languages import UNPRINTABLE
from lpn_tf.preprocessing.lexer import Lexer
from lpn_tf.preprocessing.tokenizer import NO_BREAK_SPACES, count_preceding, fold_quotes

NUMBER_PUNCTUATION = "+.,-"
_SYNTAX_CHARACTERS = frozenset(f"{string.punctuation} {NO_BREAK_SPACES}{UNPRINTABLE}") - {"_"}
_NUMBER = r"[-+]?(?:\d[\d.,_]*|\.\d+)(?:[eE][-+]?\d+)?"
_MAX_LENGTH_RATIO = 2


@dataclass(frozen=True)
class FieldProfile:
    """Statistics of one field over the training examples.

    Attributes:
        verbatim_characters: The quotes, backslashes and other special characters that the field
            contains as source code. They are copied without escaping; all others are data.
        shape: The characters that its values have, after `get_shapes`. None if unknown.
        max_token_count: The length of its longest value.
        categories: Its values in lower case, if they form a small closed set.
        is_required: Whether it was never empty, and the code depends on it.
        is_atomic: Whether the code copies it only as a whole.
        required_predictor: The predictor that copies it whole in every example, or "".
        keeps_original: Whether copies keep curly quotes, and the exact whitespace of a whole value.
    """

    verbatim_characters: str = ""
    shape: str | None = None
    max_token_count: int = 0
    categories: Sequence[str] = ()
    is_required: bool = False
    is_atomic: bool = False
    required_predictor: str = ""
    keeps_original: bool = False


class TokenFlags(NamedTuple):
    """The comparison of N tokens with their fields' profiles. Every tensor has shape [N].

    An atomic value is *irregular* if its shape is unseen, or if normalization changed it. The
    network reads only its `is_visible` tokens, and a copy of those produces the whole value.

    Attributes:
        text_protection: The `Protection` of a copy of the token.
        space_protection: That of the whitespace before it.
        is_visible: False for an irregular value's unseen characters and excess tokens.
        is_irregular: Whether its value is irregular.
        is_text_unsafe: Whether the token makes an irregular value unsafe outside a literal.
        is_space_unsafe: Whether the whitespace before it does.
    """

    text_protection: tf.Tensor
    space_protection: tf.Tensor
    is_visible: tf.Tensor
    is_irregular: tf.Tensor
    is_text_unsafe: tf.Tensor
    is_space_unsafe: tf.Tensor


class ValueFlags(NamedTuple):
    """The comparison of values with their profiles. Every tensor has shape [batch, fields]."""

    is_missing: tf.Tensor
    has_unseen_category: tf.Tensor
    has_unseen_shape: tf.Tensor
    is_irregular: tf.Tensor


def get_shapes(texts: tf.Tensor) -> tf.Tensor:
    """Replace ASCII letters with "a", other letters with "é", and digits with "0"."""
    for pattern, replacement in (
        ("[A-Za-z]+", "a"),
        (r"(?:[^\P{L}\x00-\x7f]|\pM)+", "é"),
        (r"\pN+", "0"),
        (f"[{NO_BREAK_SPACES}]", " "),
    ):
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    return texts


def get_category_keys(values: tf.Tensor) -> tf.Tensor:
    """Return the spelling by which normalized `values` are compared with `categories`."""
    spaced = tf.strings.regex_replace(values, rf"[\s{NO_BREAK_SPACES}]+", " ")
    return tf.strings.lower(spaced, "utf-8")


class ProfileMatcher:
    """Compares records with the profiles of their fields."""

    def __init__(self, profiles: Sequence[FieldProfile], lexer: Lexer, is_pieces: bool) -> None:
        self._profiles, self._is_pieces = profiles, is_pieces
        self._unseen_classes = [_get_unseen_class(profile) for profile in profiles]
        self._escaped = [lexer.special_characters - {*p.verbatim_characters} for p in profiles]
        self._unseen_syntax = [
            frozenset() if p.shape is None else _SYNTAX_CHARACTERS - {*p.shape} for p in profiles
        ]

    def __call__(
        self, originals: tf.Tensor, values: tf.Tensor, tokens: Tokens
    ) -> tuple[TokenFlags, ValueFlags, tf.Tensor]:
        """Compare [batch, fields] `values` and their `tokens`, normalized from `originals`.

        Returns:
            The flags, and the [batch, fields] text that an exact copy of each value produces.
        """
        profiles, shape = self._profiles, tf.shape(values)
        value_indices = tokens.row * len(profiles) + tokens.field
        field_indices = tf.range(len(profiles))

        def count_by_value(flags: tf.Tensor) -> tf.Tensor:
            counts = tf.cast(flags, tf.int32)
            sums = tf.math.unsorted_segment_sum(counts, value_indices, tf.size(values))
            return tf.reshape(sums, shape)

        def get_token_flags(flags: tf.Tensor) -> tf.Tensor:
            return tf.gather(tf.reshape(flags, [-1]), value_indices)

        is_empty = tf.equal(values, "")
        is_atomic = tf.constant([p.is_atomic for p in profiles])
        max_counts = tf.constant([p.max_token_count or 2**20 for p in profiles])
        token_counts = count_by_value(tokens.position >= 0)
        has_unseen_shape = _contains(get_shapes(values), field_indices, self._unseen_classes)
        is_too_long = token_counts > _MAX_LENGTH_RATIO * max_counts
        never, no_tokens = tf.zeros_like(is_empty), tokens.position < 0
        token_flags = TokenFlags._make(
            [*self._get_protections(tokens), ~no_tokens, *[no_tokens] * 3]
        )
        copies, is_irregular = values, never

        if any(profile.is_atomic for profile in profiles):
            keeps_original = tf.constant([p.keeps_original for p in profiles])
            is_respelled = tf.equal(_strip_spelling(originals), _strip_spelling(values))
            copies = tf.where(keeps_original & is_respelled, originals, values)
            is_irregular = has_unseen_shape | (token_counts > max_counts) | (copies != values)
            is_irregular &= is_atomic & ~is_empty

            is_seen = ~_contains(get_shapes(tokens.text), tokens.field, self._unseen_classes)
            ranks = count_preceding(tf.cast(is_seen, tf.int32), value_indices)
            is_visible = is_seen & (ranks < tf.gather(max_counts, tokens.field))
            is_visible |= (tokens.position == 0) & get_token_flags(count_by_value(is_seen) == 0)
            classes = list(map(_get_class, self._unseen_syntax))
            is_number = get_token_flags(tf.strings.regex_full_match(values, _NUMBER))
            text_unsafe, space_unsafe = (
                _contains(text, tokens.field, classes) | (level > Protection.SAFE_IN_CODE.value)
                for text, level in zip((tokens.text, tokens.space), token_flags, strict=False)
            )
            token_flags = token_flags._replace(
                is_visible=is_visible | ~get_token_flags(is_irregular),
                is_irregular=get_token_flags(is_irregular),
                is_text_unsafe=text_unsafe & ~is_number,
                is_space_unsafe=space_unsafe,
            )

        has_unseen_category = never
        if any(profile.categories for profile in profiles):
            patterns = ["|".join(map(_escape_regex, p.categories)) or ".*" for p in profiles]
            has_unseen_category = ~_match(get_category_keys(values), field_indices, patterns)
        value_flags = ValueFlags(
            is_missing=is_empty & [p.is_required for p in profiles],
            has_unseen_category=has_unseen_category & ~is_empty,
            has_unseen_shape=(has_unseen_shape | is_too_long) & ~has_unseen_category,
            is_irregular=is_irregular,
        )
        return token_flags, value_flags, copies

    def _get_protections(self, tokens: Tokens) -> list[tf.Tensor]:
        """Return the `Protection` of each token's text, and of the whitespace before it."""
        unsafe_classes = [
            _get_class(escaped | (unseen - {*NUMBER_PUNCTUATION, " ", *NO_BREAK_SPACES}))
            for escaped, unseen in zip(self._escaped, self._unseen_syntax, strict=True)
        ]
        is_data = tokens.position < 0
        if self._is_pieces and any(p.shape and p.verbatim_characters for p in self._profiles):
            # Even where quotes are source code, an apostrophe or a quote in a quotation is data.
            is_quote = tf.equal(tokens.text, "'") | tf.equal(tokens.text, '"')
            is_data = is_quote & tokens.quoted & ~shift_right(tf.equal(tokens.text, "\\"), False)
            is_prefix = tf.strings.regex_full_match(tokens.lower, "[rubf]|rb|br")
            is_data |= is_inner_apostrophe(tokens) & ~shift_right(is_prefix, False)
        has_no_break = tf.strings.regex_full_match(tokens.space, f"(?s).*[{NO_BREAK_SPACES}].*")
        return [
            tf.where(
                _contains(text, tokens.field, unsafe_classes),
                Protection.UNSAFE_IN_CODE.value,
                tf.cast(is_safe, tf.int32),
            )
            for text, is_safe in ((tokens.text, is_data), (tokens.space, has_no_break))
        ]


def _get_unseen_class(profile: FieldProfile) -> str:
    if profile.shape is None:
        return ""
    # A whole copy is exact in any script.
    is_any_script = profile.is_atomic and not {"a", "é"}.isdisjoint(profile.shape)
    return f"^{_get_class(profile.shape + 'aé' * is_any_script)}" if profile.shape else r"\s\S"


def _strip_spelling(values: tf.Tensor) -> tf.Tensor:
    """Remove the differences that normalization makes regardless of a field's rewrites."""
    return tf.strings.regex_replace(fold_quotes(values), rf"[\x00-\x20{NO_BREAK_SPACES}]", "")


def _escape_regex(text: str) -> str:
    return re.sub(r"\W", lambda match: f"\\x{{{ord(match[0]):x}}}", text)


def _get_class(characters: Iterable[str]) -> str:
    """Return the body of an RE2 character class."""
    return _escape_regex("".join(sorted(characters)))


def _contains(texts: tf.Tensor, field_indices: tf.Tensor, classes: Sequence[str]) -> tf.Tensor:
    """Return whether each text has a character of its field's class, which may be empty."""
    return _match(texts, field_indices, [f".*[{body}].*" if body else "" for body in classes])


def _match(texts: tf.Tensor, field_indices: tf.Tensor, patterns: Sequence[str]) -> tf.Tensor:
    """Return whether each text matches its field's pattern, in one op. "" matches nothing."""
    prefixes = {pattern: chr(0x100 + i) for i, pattern in enumerate(dict.fromkeys(patterns))}
    choices = [f"{prefix}(?:{pattern})" for pattern, prefix in prefixes.items() if pattern]
    prefixed = tf.gather([prefixes[pattern] for pattern in patterns], field_indices) + texts
    return tf.strings.regex_full_match(prefixed, f"(?s){'|'.join(choices)}")
