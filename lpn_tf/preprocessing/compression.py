"""Code compression: section 6 of the LPN paper.

Each round gives a new symbol to the sequence v that most shortens the corpus,

    argmax over v of (len(v) - 1) · C(v),

where C(v) is the number of occurrences of v. With `max_length=2` this is byte-pair encoding.

A sequence of symbols is a `str` with one character per symbol, so that `str.replace` applies a
unit. Symbol 0 separates sequences, and is never part of a unit.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

_SEPARATOR = "\0"


def learn_units(
    corpus: Mapping[str, int],
    first_symbol: int,
    *,
    target_reduction: float,
    max_length: int,
    min_count: int,
    max_units: int,
    units_per_round: int = 1,
    min_probability: float = 0.0,
) -> list[str]:
    """Learn units until they remove `target_reduction` symbols, or none is frequent enough.

    Args:
        corpus: Sequences, with the number of times that each occurs.
        first_symbol: The symbol of the first unit. The others follow it.
        target_reduction: The total number of symbols to remove.
        max_length: The most symbols that a unit can have.
        min_count: The fewest occurrences that a unit can have.
        max_units: The most units to learn.
        units_per_round: How many units with no symbol in common one search may add.
        min_probability: The least fraction of the occurrences of its rarest symbol that a unit
            must cover. Near 1, a unit joins only symbols that one decision determines.

    Returns:
        Each unit's definition, as a sequence of earlier symbols.
    """
    text = "".join(sequence + _SEPARATOR for sequence in corpus)
    counts = np.array([*corpus.values(), 0], np.float64)
    units: list[str] = []
    target_size = sum(len(sequence) * n for sequence, n in corpus.items()) - target_reduction
    while len(units) < max_units:
        symbols = np.frombuffer(text.encode("utf-32-le"), np.uint32).astype(np.int64)
        weights = counts[np.cumsum(symbols == 0)] * (symbols != 0)
        if weights.sum() <= target_size:
            break
        candidates = sorted(
            _find_candidates(
                symbols, weights, max_length, min_count, min_probability, units_per_round
            ),
            key=lambda candidate: (-candidate[0], candidate[1], -candidate[2]),
        )
        if not candidates:
            break
        used_symbols: set[str] = set()
        for gain, unit in [(gain, text[start : start + n]) for gain, start, n in candidates]:
            is_competitive = 2 * gain > candidates[0][0]
            if used_symbols.isdisjoint(unit) and is_competitive and len(units) < max_units:
                used_symbols.update(unit)
                text = text.replace(unit, chr(first_symbol + len(units)))
                units.append(unit)
            if units_per_round == 1:
                break
    return units


def _find_candidates(
    symbols: np.ndarray,
    weights: np.ndarray,
    max_length: int,
    min_count: int,
    min_probability: float,
    top_count: int,
) -> Iterator[tuple[float, int, int]]:
    """Yield (gain, first position, length) for the `top_count` best sequences of each length.

    A sequence is no more frequent than its prefix. So a prefix is pruned once it could not exceed
    the best gain so far even at `max_length`.
    """
    starts = np.flatnonzero(symbols)
    groups = symbols[starts]
    radix, best_gain = symbols.max(initial=0) + 1, 0.0
    min_counts = min_probability * np.bincount(symbols, weights)[symbols]
    for length in range(2, max_length + 1):
        last = symbols[starts + length - 1]
        starts, keys = starts[last != 0], (groups * radix + last)[last != 0]
        if not starts.size:
            return
        _, groups = np.unique(keys, return_inverse=True)
        frequencies = np.bincount(groups, weights[starts])
        first_starts = np.empty(frequencies.size, np.int64)
        first_starts[groups[::-1]] = starts[::-1]
        thresholds = min_counts[first_starts[:, None] + np.arange(length)].min(1)
        allowed = np.flatnonzero(frequencies >= np.maximum(thresholds, min_count))
        for group in allowed[np.argsort(-frequencies[allowed], kind="stable")[:top_count]]:
            gain = (length - 1) * frequencies[group]
            best_gain = max(best_gain, gain)
            yield gain, int(first_starts[group]), length
        is_kept = ((frequencies * (max_length - 1) > best_gain) & (frequencies >= min_count))[
            groups
        ]
        starts, groups = starts[is_kept], groups[is_kept]


def apply_units(sequences: Sequence[str], units: Mapping[int, str]) -> list[str]:
    """Compress `sequences` with `units`, given by symbol in the order of learning."""
    text = _SEPARATOR.join(sequences)
    for symbol, unit in units.items():
        text = text.replace(unit, chr(symbol))
    return text.split(_SEPARATOR) if sequences else []


def count_units(corpus: Mapping[str, int], units: Mapping[int, str]) -> list[int]:
    """Return how often each unit occurs in the compressed `corpus`, alone or inside another."""
    if not units:
        return []
    counts = Counter[int]()
    for sequence, count in corpus.items():
        for symbol in sequence:
            counts[ord(symbol)] += count
    for unit_symbol, unit in reversed(list(units.items())):
        for symbol in unit:
            counts[ord(symbol)] += counts[unit_symbol]
    return [counts[symbol] for symbol in units]
