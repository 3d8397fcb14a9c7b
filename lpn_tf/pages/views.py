"""Explanations and evaluations, transformed for display."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, islice
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from lpn_tf.core.outputs import Explanation

if TYPE_CHECKING:
    from lpn_tf.inference.evaluation import Evaluation

_HUE_COUNT = 10
_MAX_MAP_ROWS, _MAX_MAP_COLUMNS = 300, 120

type DiffSegments = list[tuple[str, bool]]
"""One side of a diff: each segment's text, and whether it differs from the other side."""


class AttentionMap(NamedTuple):
    """The record's (field, token) pairs, and each code word's attention weight on each of them."""

    tokens: list[tuple[str, str]]
    rows: list[tuple[str, list[float]]]
    is_truncated: bool


def escape_control_characters(text: str) -> str:
    """Replace terminal and bidirectional control characters with backslash escapes."""
    pattern = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
    return re.sub(pattern, lambda match: repr(match[0])[1:-1], text)


def get_hue_class(field_names: Iterable[str], field: str | None) -> str:
    """Return the CSS class that colours `field`."""
    return "written" if field is None else f"hue h{list(field_names).index(field) % _HUE_COUNT}"


def compute_attention_map(explanation: Explanation) -> AttentionMap:
    """Average attention by code word. Keep the first rows, and the columns of highest weight."""
    words = list(islice(_find_words(explanation.symbols), _MAX_MAP_ROWS + 1))
    rows = [
        (word, [fmean(column) for column in zip(*explanation.attention[steps], strict=True)])
        for word, steps in words[:_MAX_MAP_ROWS]
    ]
    token_count = len(explanation.tokens)
    ranked_indices = sorted(range(token_count), key=lambda i: -sum(row[i] for _, row in rows))
    column_indices = sorted(ranked_indices[:_MAX_MAP_COLUMNS])
    return AttentionMap(
        [explanation.tokens[i] for i in column_indices],
        [(word, [row[i] for i in column_indices]) for word, row in rows],
        is_truncated=len(words) > _MAX_MAP_ROWS or token_count > _MAX_MAP_COLUMNS,
    )


def compute_diff(reference: str, output: str) -> tuple[DiffSegments, DiffSegments]:
    """Return the segments of `reference` and of `output` in a token-level diff."""
    left, right = (re.findall(r"\w+|\s+|.", text) for text in (reference, output))
    # `autojunk` makes the diff less precise, but long texts need its speed.
    opcodes = SequenceMatcher(None, left, right, autojunk=len(right) > 2000).get_opcodes()
    return (
        [("".join(left[i:j]), tag != "equal") for tag, i, j, _, _ in opcodes if i < j],
        [("".join(right[i:j]), tag != "equal") for tag, _, _, i, j in opcodes if i < j],
    )


def get_error_indices(evaluation: Evaluation) -> list[int]:
    """Return the indices of the incorrect outputs, by descending confidence."""
    return [i for i in _sort_by_confidence(evaluation) if not evaluation.exact[i]]


def compute_coverage_curve(evaluation: Evaluation) -> list[tuple[float, float]]:
    """Return (coverage, exact match) in percent, with each distinct confidence as the threshold."""
    indices = _sort_by_confidence(evaluation)
    correct_counts = accumulate(int(evaluation.exact[i]) for i in indices)
    points = {
        evaluation.outputs[i].confidence: (100 * count / len(indices), 100 * correct_count / count)
        for count, (i, correct_count) in enumerate(zip(indices, correct_counts, strict=True), 1)
    }
    return list(points.values())


def _sort_by_confidence(evaluation: Evaluation) -> list[int]:
    outputs = evaluation.outputs
    return sorted(range(len(outputs)), key=lambda i: -(outputs[i].confidence or 0))


def _find_words(symbols: Sequence[str]) -> Iterator[tuple[str, slice]]:
    """Yield each word of the code, and the slice of decoding steps that generated it."""
    steps = [step for step, symbol in enumerate(symbols) for _ in symbol]
    for word in re.finditer(r"\w+", "".join(symbols)):
        yield word[0], slice(steps[word.start()], steps[word.end() - 1] + 1)
