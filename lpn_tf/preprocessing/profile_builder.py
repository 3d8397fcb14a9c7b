"""Computing each field's profile, and the syntax of the code, from training examples."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import batched

import numpy as np
import tensorflow as tf

from lpn_tf.core.schema import Example, Schema
from lpn_tf.preprocessing import alignment
from lpn_tf.preprocessing.field_profile import FieldProfile, get_category_keys, get_shapes
from lpn_tf.preprocessing.grammar import GRAMMARS, matches_grammar
from lpn_tf.preprocessing.lexer import Lexer, get_lexer
from lpn_tf.preprocessing.tokenizer import CURLY_QUOTES, NO_BREAK_SPACES, normalize_values, tokenize
from lpn_tf.preprocessing.vocabulary import Vocabulary

_SAMPLE_SIZE = 2_000
_MIN_VALID_FRACTION = 0.97
_MIN_VERBATIM_FRACTION = 0.1
_CONTEXT_LENGTH = 3
_MAX_CATEGORIES, _MIN_MEAN_CATEGORY_COUNT, _MAX_SINGLETON_FRACTION = 256, 10, 0.01
_MIN_COPIED_FRACTION, _MIN_ATOMIC_FRACTION, _MIN_REQUIRED_FRACTION = 0.1, 0.2, 0.99
_MAX_PARTIAL_RATIO = 0.2
_FOLDED = {c: straight for straight, curly in CURLY_QUOTES.items() for c in curly}
_FOLDED |= dict.fromkeys(NO_BREAK_SPACES, " ")


@dataclass
class CopyCounts:
    """Numbers of examples, for one field.

    Attributes:
        filled: Those in which it has a value.
        whole: Those that copy the whole value.
        partial: Those that copy a part of it that no whole copy or other field provides.
        copied: Those that copy any of it.
        by_predictor: Those that copy the whole value, for each predictor.
    """

    filled: int = 0
    whole: int = 0
    partial: int = 0
    copied: int = 0
    by_predictor: Counter[str] = field(default_factory=Counter)


def infer_syntax(codes: Sequence[str], language: str) -> tuple[str, bool]:
    """Return the key of `LANGUAGE_MODES` for `codes`, and whether they are well nested."""
    codes, syntax = codes[:_SAMPLE_SIZE], language
    if language == "text":
        has_escapes = any(re.search(r"""\\["']""", code) for code in codes)
        syntax = "backslash-escapes" if has_escapes else "unknown-escapes"
    nested_fraction = get_lexer(syntax).is_well_nested(codes).mean()
    if language == "text" and nested_fraction < 0.5:
        return "no-literals", False
    return syntax, bool(nested_fraction >= _MIN_VALID_FRACTION)


def follows_grammar(codes: Sequence[str], syntax: str) -> bool:
    """Return whether `syntax` has a grammar, and that accepts nearly all of `codes`."""
    if syntax not in GRAMMARS:
        return False
    is_accepted = matches_grammar(tf.constant(codes[: _SAMPLE_SIZE // 4]), syntax).numpy()
    return bool(is_accepted.mean() >= _MIN_VALID_FRACTION)


def build_value_profiles(
    examples: Sequence[Example], schema: Schema, vocabulary: Vocabulary
) -> list[FieldProfile]:
    """Return the part of each profile that needs no alignment. `examples` must be shuffled.

    `is_required` is provisional: it says only that the field was never empty.
    """
    field_count = len(schema.fields)
    piece_pattern = vocabulary.piece_pattern if vocabulary.level == "pieces" else None
    shapes: list[set[str]] = [set() for _ in schema.fields]
    value_counts = [Counter[bytes]() for _ in schema.fields]
    max_token_counts = np.zeros(field_count, int)

    def analyze_batch(batch: Sequence[Example]) -> list[np.ndarray]:
        originals = tf.constant([example.values for example in batch])
        values = normalize_values(originals, schema, [True] * field_count, vocabulary.fold_quotes)
        tokens = tokenize(values, schema, piece_pattern)
        tensors = tokens.field, tokens.position, get_shapes(values), get_category_keys(values)
        return [tensor.numpy().T for tensor in tensors]

    with ThreadPoolExecutor(2) as executor:
        results = executor.map(analyze_batch, batched(examples, 4096, strict=False), buffersize=2)
        for fields, positions, shape_columns, key_columns in results:
            np.maximum.at(max_token_counts, fields, positions + 1)
            for shape, column in zip(shapes, shape_columns, strict=True):
                shape.update(b"".join(set(column)).decode())
            for counts, column in zip(value_counts, key_columns, strict=True):
                counts.update(column)
    return [
        FieldProfile(
            verbatim_characters=_find_verbatim_characters(examples, index, vocabulary.lexer),
            shape="".join(
                sorted(shapes[index] | {c for c in _FOLDED if _FOLDED[c] in shapes[index]})
            ),
            max_token_count=int(max_token_counts[index]),
            categories=_find_categories(value_counts[index]),
            is_required=b"" not in value_counts[index],
            keeps_original=not any(_is_folded(e.values[index], e.code) for e in examples),
        )
        for index in range(field_count)
    ]


def add_copy_statistics(
    profiles: Sequence[FieldProfile],
    copy_counts: Sequence[CopyCounts],
    examples: Sequence[Example],
    can_be_atomic: bool,
) -> list[FieldProfile]:
    """Complete the result of `build_value_profiles`."""
    results = []
    for index, (profile, counts) in enumerate(zip(profiles, copy_counts, strict=True)):
        predictor, count = max(counts.by_predictor.items(), key=lambda x: x[1], default=("", 0))
        is_atomic = (
            can_be_atomic
            and counts.whole >= max(_MIN_ATOMIC_FRACTION * counts.filled, 1)
            and counts.partial <= _MAX_PARTIAL_RATIO * counts.whole
            and "\\" not in profile.verbatim_characters
        )
        is_required = profile.is_required and (
            len(profiles) == 1
            or counts.copied >= _MIN_COPIED_FRACTION * counts.filled
            or _predicts_code(examples[:_SAMPLE_SIZE], index)
        )
        is_always_copied = count >= _MIN_REQUIRED_FRACTION * counts.filled
        results.append(
            replace(
                profile,
                is_required=is_required,
                is_atomic=is_atomic,
                required_predictor=predictor if is_always_copied else "",
            )
        )
    return results


def merge_profiles(profile: FieldProfile, base: FieldProfile) -> FieldProfile:
    """Return the profile of a field that was trained with `base`, and then with `profile`."""
    if base.shape is None or not profile.shape:
        return profile if base.shape is None else replace(base, is_required=False)
    is_same_predictor = profile.required_predictor == base.required_predictor
    is_categorical = base.categories and profile.categories
    return FieldProfile(
        "".join(sorted({*profile.verbatim_characters, *base.verbatim_characters})),
        "".join(sorted({*profile.shape, *base.shape})),
        max(profile.max_token_count, base.max_token_count),
        tuple(sorted({*profile.categories, *base.categories})) if is_categorical else (),
        profile.is_required and base.is_required,
        profile.is_atomic and base.is_atomic,
        profile.required_predictor if is_same_predictor else "",
        profile.keeps_original and base.keeps_original,
    )


def _find_categories(counts: Counter[bytes]) -> tuple[str, ...]:
    """Return the values of a field if a new one is improbable, and they are not all numbers."""
    values = sorted(value.decode() for value in counts if value)
    singleton_count = sum(count == 1 for count in counts.values())
    is_closed = (
        len(values) <= min(_MAX_CATEGORIES, counts.total() / _MIN_MEAN_CATEGORY_COUNT)
        and singleton_count <= _MAX_SINGLETON_FRACTION * (counts.total() - counts[b""])
        and any(character.isalpha() for value in values for character in value)
    )
    return tuple(values) if is_closed else ()


def _get_contexts(value: str, position: int) -> Iterable[tuple[str, str]]:
    """Return the (before, after) texts that identify the character at `position` of `value`."""
    before = value[max(position - _CONTEXT_LENGTH, 0) : position]
    after = value[position + 1 : position + 1 + _CONTEXT_LENGTH]
    pairs = ((before, ""), ("", after))
    return (pair for pair in pairs if any(map(str.isalnum, "".join(pair))))


def _find_verbatim_characters(examples: Sequence[Example], index: int, lexer: Lexer) -> str:
    """Return the special characters of a field that the code has where they would need escaping."""
    modes = list(lexer.modes.values())
    row_counts, verbatim_counts = Counter[str](), Counter[str]()
    for values, code in examples:
        value = values[index].strip()
        characters = {
            c for c in lexer.special_characters.intersection(value) if row_counts[c] < 300
        }
        if not characters:
            continue
        data = code.encode()
        mode_indices, verbatim = lexer.get_mode_indices(data), set()
        for position, character in enumerate(value):
            for before, after in _get_contexts(value, position) if character in characters else ():
                if (start := data.find(f"{before}{character}{after}".encode())) < 0:
                    continue
                mode_index = mode_indices[offset := start + len(before.encode())]
                mode, escape = modes[mode_index], modes[mode_index].escapes.get(character, "")
                is_escaped = escape and data.startswith(f"{escape}{after}".encode(), offset)
                is_escaped = is_escaped or data[:offset].endswith(character.encode())
                if not is_escaped and not mode.is_escape:
                    verbatim |= {character} if mode.is_code or escape != "" else set()
        row_counts.update(characters)
        verbatim_counts.update(verbatim)
    counts = verbatim_counts.items()
    return "".join(sorted(c for c, n in counts if n >= _MIN_VERBATIM_FRACTION * row_counts[c]))


def _is_folded(value: str, code: str) -> bool:
    """Return whether `code` has `value` with straight quotes, plain spaces or no padding."""
    if (stripped := value.strip()) != value and stripped in code and value not in code:
        return bool(stripped)
    return not value.isascii() and any(
        f"{before}{_FOLDED[character]}{after}" in code and character not in code
        for position, character in enumerate(value)
        if character in _FOLDED
        for before, after in _get_contexts(value, position)
    )


def _predicts_code(examples: Sequence[Example], index: int) -> bool:
    """Return whether some piece of a field is associated with some piece of the code.

    This is a G-test on each pair, with a Bonferroni correction.
    """
    from scipy import sparse, special

    def build_indicator_matrix(rows: list[set[bytes]]) -> sparse.csr_array:
        counts = Counter(piece for row in rows for piece in row)
        columns = {
            piece: i for i, piece in enumerate(p for p in counts if 5 <= counts[p] < len(rows))
        }
        pairs = [
            (i, columns[piece]) for i, row in enumerate(rows) for piece in row if piece in columns
        ]
        indices = np.array(pairs, int).reshape(-1, 2).T
        return sparse.csr_array((np.ones(len(pairs)), tuple(indices)), (len(rows), len(columns)))

    inputs = build_indicator_matrix(
        [alignment.get_record_pieces([e.values[index]]) for e in examples]
    )
    outputs = build_indicator_matrix([set(alignment.split_pieces(e.code)) for e in examples])
    joint = (inputs.T @ outputs).tocoo()
    if not joint.nnz:
        return False
    total, both = len(examples), joint.data
    left, right = inputs.sum(0)[joint.row], outputs.sum(0)[joint.col]
    cells = (both, left - both, right - both, total - left - right + both)
    margins = (left, right, total - left, total - right)
    log_ratios = sum(special.xlogy(n, n / total) for n in cells)
    log_ratios -= sum(special.xlogy(n, n / total) for n in margins)
    return bool(np.max(log_ratios) > math.log(100 * inputs.shape[1] * outputs.shape[1]))
