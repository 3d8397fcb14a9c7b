"""The copy candidates of every predictor, concatenated into one sequence of cells."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from lpn_tf.data.tape import EXTENTS, STYLES, Tokens, shift_left, shift_right
from lpn_tf.preprocessing.escaping import Protection
from lpn_tf.preprocessing.field_profile import NUMBER_PUNCTUATION, FieldProfile, TokenFlags
from lpn_tf.preprocessing.tokenizer import count_preceding


class StopRule(IntEnum):
    """Whether a copy can stop after a cell. If it does not, it continues with the next cell."""

    FORBIDDEN = 0
    OPTIONAL = 1
    REQUIRED = 2


class CopyCandidates(NamedTuple):
    """One cell for each symbol of every copy candidate. Tensors have shape [batch, cells].

    Attributes:
        text: The symbol as the network reads it.
        token: The index, within the record, of the token that it comes from.
        predictor: The index of its predictor.
        can_start: Whether a copy can start here.
        stop_rule: A `StopRule`.
        protection: A `Protection`. A protected symbol can only be copied, never generated.
        value: The text that a protected cell produces, before escaping.
        is_required: Whether training shows that every output contains this symbol.
    """

    text: tf.Tensor
    token: tf.Tensor
    predictor: tf.Tensor
    can_start: tf.Tensor
    stop_rule: tf.Tensor
    protection: tf.Tensor
    value: tf.Tensor
    is_required: tf.Tensor


def build_copy_candidates(
    all_tokens: Tokens,
    all_flags: TokenFlags,
    exact_values: tf.Tensor,
    predictor_field_mask: Mapping[str, Sequence[bool]],
    profiles: Sequence[FieldProfile],
    split_bytes: bool,
) -> tuple[Tokens, CopyCandidates]:
    """Build the candidates of every predictor.

    Args:
        all_tokens: The tokens of a batch of records.
        all_flags: Their flags.
        exact_values: [batch, fields], what an exact copy of an irregular value produces.
        predictor_field_mask: For each predictor by name, whether it copies from each field.
        profiles: Each field's profile. Every extent copies an atomic field whole.
        split_bytes: Whether a cell holds one byte, and not one token or separator.

    Returns:
        The visible tokens, and candidates as vectors whose `token` indexes those tokens.
    """
    tokens, flags = all_tokens, all_flags
    has_atomic_field = any(profile.is_atomic for profile in profiles)
    if has_atomic_field:
        tokens, flags = _gather_where((all_tokens, all_flags), all_flags.is_visible)
        value_indices = tokens.row * len(profiles) + tokens.field
        tokens = tokens._replace(position=count_preceding(tf.ones_like(tokens.row), value_indices))
    names = [name for name, field_mask in predictor_field_mask.items() if any(field_mask)]
    if not names:
        dtypes = (tf.string, tf.int32, tf.int32, tf.bool, tf.int32, tf.int32, tf.string, tf.bool)
        return tokens, CopyCandidates(*(tf.zeros([0], dtype) for dtype in dtypes))
    extent_names, style_names = zip(*(name.split(":") for name in names), strict=True)
    extents_by_name = {name: EXTENTS[name](tokens) for name in dict.fromkeys(extent_names)}
    styles_by_name = {name: STYLES[name](tokens) for name in dict.fromkeys(style_names)}
    extents = [extents_by_name[name] for name in extent_names]
    styles = [styles_by_name[name] for name in style_names]

    # One entry for each predictor and token that it keeps, ordered by record, predictor and token.
    is_atomic = tf.gather([profile.is_atomic for profile in profiles], tokens.field)
    texts = tf.stack([style.text for style in styles])
    is_member = tf.stack([extent.member | is_atomic for extent in extents])
    is_member &= tf.gather(np.array([predictor_field_mask[n] for n in names]), tokens.field, axis=1)
    entries = tf.cast(tf.where(is_member & tf.not_equal(texts, "")), tf.int32)
    entries = tf.gather(entries, tf.argsort(tf.gather(tokens.row, entries[:, 1]), stable=True))
    predictor, token = tf.unstack(entries, 2, axis=1)
    field = tf.gather(tokens.field, token)

    starts = tf.where(is_atomic, tokens.position == 0, tf.stack([e.first for e in extents]))
    candidate = tf.gather_nd(tf.cumsum(tf.cast(starts, tf.int32), axis=1), entries)
    is_first = tf.not_equal(candidate, shift_right(candidate, -1))
    is_first |= tf.not_equal(predictor, shift_right(predictor, -1))
    is_divisible = tf.gather([e.divisible for e in extents], predictor)
    is_divisible &= ~tf.gather(is_atomic, token)
    first_texts = [s.text if s.first_token_text is None else s.first_token_text for s in styles]
    text = tf.gather_nd(tf.stack(first_texts), entries)
    text = tf.where(is_first, text, tf.gather_nd(texts, entries))
    separator = tf.gather_nd(tf.stack([style.separator for style in styles]), entries)
    separator = tf.where(is_first, "", separator)
    inner_rule = tf.where(is_divisible, StopRule.OPTIONAL.value, StopRule.FORBIDDEN.value)
    stop_rule = tf.where(shift_left(is_first, True), StopRule.REQUIRED.value, inner_rule)

    # Each entry becomes a cell for its separator, if it has one, and a cell for its text.
    is_space = tf.equal(separator, tf.gather(tokens.space, token))
    protections = [
        tf.where(is_space, tf.gather(flags.space_protection, token), 0),
        tf.gather(flags.text_protection, token),
    ]
    text = values = tf.stack([separator, text], axis=1)
    protections = tf.stack(protections, axis=1)
    if has_atomic_field:
        whole_values, whole_protections = _spell_irregular_values(
            all_tokens, all_flags, exact_values, style_names
        )
        indices = tf.stack([predictor, tf.gather(value_indices, token)], 1)
        is_irregular = tf.gather(flags.is_irregular, token)[:, None]
        is_head = is_first[:, None] & [False, True]
        heads = tf.where(is_head, tf.gather_nd(whole_values, indices)[:, None], "")
        levels = tf.gather_nd(whole_protections, indices)[:, None]
        levels = tf.where(is_head, levels, Protection.SAFE_IN_CODE.value)
        values = tf.where(is_irregular, heads, values)
        protections = tf.where(is_irregular, levels, protections)
    text, values, protections = (tf.reshape(x, [-1]) for x in (text, values, protections))
    cell = tf.cast(tf.where(tf.not_equal(text, ""))[:, 0], tf.int32)
    text, values, protections = (tf.gather(x, cell) for x in (text, values, protections))
    is_cell_start = is_cell_end = cell >= 0
    if split_bytes:
        indices, text, _ = tf.raw_ops.StringSplit(input=text, delimiter="")
        cell, protections = (tf.gather(x, indices[:, 0]) for x in (cell, protections))
        is_cell_start = tf.not_equal(cell, shift_right(cell, -1))
        is_cell_end = tf.not_equal(cell, shift_left(cell, -1))
        is_syntax = tf.strings.regex_full_match(text, rf"[^\w {NUMBER_PUNCTUATION}]")
        values, protections = text, tf.where(is_syntax, protections, 0)
    entry, is_text = cell // 2, tf.equal(cell % 2, 1)
    predictor, field = tf.gather(predictor, entry), tf.gather(field, entry)
    required = [[name == profile.required_predictor for profile in profiles] for name in names]
    return tokens, CopyCandidates(
        text=text,
        token=tf.gather(token, entry),
        predictor=tf.gather([list(predictor_field_mask).index(name) for name in names], predictor),
        can_start=tf.gather(is_first | is_divisible, entry) & is_text & is_cell_start,
        stop_rule=tf.where(is_text & is_cell_end, tf.gather(stop_rule, entry), 0),
        protection=protections,
        value=values,
        is_required=is_text & tf.gather_nd(required, tf.stack([predictor, field], 1)),
    )


def _gather_where[T](vectors: T, mask: tf.Tensor) -> T:
    indices = tf.where(mask)[:, 0]
    return tf.nest.map_structure(lambda vector: tf.gather(vector, indices), vectors)


def _spell_irregular_values(
    tokens: Tokens, flags: TokenFlags, exact_values: tf.Tensor, style_names: Sequence[str]
) -> tuple[tf.Tensor, tf.Tensor]:
    """Return each irregular value in each style, and its `Protection`: [styles, batch · fields]."""
    tokens, flags = _gather_where((tokens, flags), flags.is_irregular)
    value_count = tf.size(exact_values)
    value_indices = tokens.row * exact_values.shape[1] + tokens.field
    results = {}
    for name in dict.fromkeys(style_names):
        style = STYLES[name](tokens)
        is_kept = tf.not_equal(style.text, "")
        is_first = tf.equal(count_preceding(tf.cast(is_kept, tf.int32), value_indices), 0)
        first_text = style.text if style.first_token_text is None else style.first_token_text
        segments = tf.where(is_kept, value_indices, value_count)
        parts = tf.where(is_first, first_text, style.separator + style.text)
        text = tf.strings.unsorted_segment_join(parts, segments, value_count + 1)[:-1]
        is_unsafe = flags.is_text_unsafe | (
            flags.is_space_unsafe & (style.separator == tokens.space)
        )
        counts = tf.math.unsorted_segment_sum(
            tf.cast(is_unsafe, tf.int32), segments, value_count + 1
        )
        results[name] = (
            tf.reshape(exact_values, [-1]) if name == "exact" else text,
            tf.where(counts[:-1] > 0, Protection.QUOTABLE.value, Protection.SAFE_IN_CODE.value),
        )
    texts, protections = zip(*(results[name] for name in style_names), strict=True)
    return tf.stack(texts), tf.stack(protections)
