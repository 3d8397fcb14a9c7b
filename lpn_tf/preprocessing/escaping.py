"""Spelling a copied value for the literal, comment or code that it is copied into."""

from enum import IntEnum

import tensorflow as tf

from lpn_tf.preprocessing.lexer import Lexer
from lpn_tf.preprocessing.tokenizer import NO_BREAK_SPACES


class Protection(IntEnum):
    """How a copied text is spelled. Every protected text is escaped inside a literal."""

    NONE = 0
    SAFE_IN_CODE = 1
    UNSAFE_IN_CODE = 2
    QUOTABLE = 3
    """A whole value that is unsafe in code, unless the language can put it in quotes."""


def escape_values(
    values: tf.Tensor, protections: tf.Tensor, mode_indices: tf.Tensor, lexer: Lexer
) -> tuple[tf.Tensor, tf.Tensor]:
    """Spell each of [n] `values` so that it evaluates to itself in the mode `mode_indices` [n].

    Returns:
        The spellings [n], and whether each is safe [n].
    """
    names, modes = list(lexer.modes), list(lexer.modes.values())
    in_code = tf.gather([mode.is_code for mode in modes], mode_indices)
    quotings = [mode.quoting or ("", name) for name, mode in lexer.modes.items()]
    is_quotable = tf.equal(protections, Protection.QUOTABLE.value)
    quotes = tf.where(is_quotable, tf.gather([quote for quote, _ in quotings], mode_indices), "")
    quoted_modes = tf.gather([names.index(name) for _, name in quotings], mode_indices)
    is_quoted = tf.not_equal(quotes, "")
    mode_indices = tf.where(is_quoted, quoted_modes, mode_indices)
    in_code &= ~is_quoted

    # Outside a literal, the exact kind of whitespace in and around a value has no meaning.
    plain = tf.strings.regex_replace(values, f"[{NO_BREAK_SPACES}]", " ")
    plain = tf.strings.regex_replace(plain, r"(?s)^\s*(\S(?:.*\S)?)\s*$", r"\1")
    decoded = tf.raw_ops.UnicodeDecode(
        input=tf.where(in_code, plain, values), input_encoding="UTF-8"
    )
    code_points, row_splits = decoded.char_values, decoded.row_splits
    offsets = tf.range(tf.size(code_points, tf.int64) + 1)
    rows = tf.searchsorted(row_splits, offsets[1:]) - 1
    characters = tf.raw_ops.UnicodeEncode(
        input_values=code_points, input_splits=offsets, output_encoding="UTF-8"
    )

    # The last column of each table is for the characters that no mode escapes.
    specials = sorted({character for mode in modes for character in mode.escapes})
    table = [[mode.escapes.get(character, "") for character in (*specials, "")] for mode in modes]
    special_points = tf.constant([*map(ord, specials), 0x110000])
    columns = tf.searchsorted(special_points, code_points)
    columns = tf.where(tf.gather(special_points, columns) == code_points, columns, len(specials))
    indices = tf.stack([tf.gather(mode_indices, rows), columns], 1)
    escapes = tf.gather_nd([[escape or "" for escape in row] for row in table], indices)
    is_rejected = tf.gather_nd([[int(e is None) for e in row] for row in table], indices)
    rejection_counts = tf.math.unsorted_segment_sum(is_rejected, rows, tf.size(values))
    spellings = tf.strings.unsorted_segment_join(
        tf.where(tf.equal(escapes, ""), characters, escapes), rows, tf.size(values)
    )
    is_allowed = ~in_code | (protections <= Protection.SAFE_IN_CODE.value)
    is_escape = tf.gather([mode.is_escape for mode in modes], mode_indices)
    is_allowed &= ~is_escape | tf.strings.regex_full_match(values, r"""['"\\]""")
    return tf.strings.join([quotes, spellings, quotes]), is_allowed & tf.equal(rejection_counts, 0)
