"""Word alignment, from NLTK's IBM Model 1 in both directions."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from nltk.translate import AlignedSent, IBMModel1

from lpn_tf.baselines.statistical.words import Words

_ITERATIONS = 5
_MAX_PAIRS = 3_000_000
"""The maximum number of word pairs to train on. NLTK processes about a million a second."""
_DIAGONAL_TENSION = 2.0
"""How strongly a link prefers the same relative position on both sides."""
_IDENTITY_BONUS = 10.0
"""Added to the probability of a word that occurs on both sides, ignoring case."""


class AlignedPair(NamedTuple):
    """A pair in which each target word has one source word.

    Attributes:
        source: The record's words.
        target: The code's words.
        links: For each target word, the index of its source word.
    """

    source: Words
    target: Words
    links: list[int]


def align_words(pairs: Sequence[tuple[Words, Words]]) -> list[AlignedPair]:
    """Align every (source, target) pair whose target is not empty."""
    pairs = [pair for pair in pairs if pair[1]]
    sample = pairs[:: sum(len(set(s)) * len(set(t)) for s, t in pairs) // _MAX_PAIRS + 1]
    forward, backward = _train_model1([(t, s) for s, t in sample]), _train_model1(sample)
    aligned = []
    for source, target in pairs:
        offsets = np.linspace(0, 1, len(target))[:, None] - np.linspace(0, 1, len(source))
        prior = np.exp(-_DIAGONAL_TENSION * np.abs(offsets))
        forward_probs, backward_probs = (
            _build_probability_matrix(forward, target, source),
            _build_probability_matrix(backward, source, target).T,
        )
        aligned.append(
            AlignedPair(
                source, target, _symmetrize_alignment(forward_probs * prior, backward_probs * prior)
            )
        )
    return aligned


def _train_model1(pairs: Sequence[tuple[Words, Words]]) -> dict[str, dict[str, float]]:
    """Return P(word | condition), by word and then by condition, from (words, conditions)."""
    corpus = [AlignedSent(*(list(dict.fromkeys(side)) for side in pair)) for pair in pairs]
    return IBMModel1(corpus, _ITERATIONS).translation_table


def _build_probability_matrix(
    model: dict[str, dict[str, float]], words: Words, conditions: Words
) -> np.ndarray:
    """Return the translation probabilities, with shape [words, conditions]."""
    rows = {}
    for word in set(words):
        probabilities = model.get(word, {})
        rows[word] = [
            probabilities.get(condition, 1e-9)
            + _IDENTITY_BONUS * (condition.lower() == word.lower())
            for condition in conditions
        ]
    return np.array([rows[word] for word in words])


def _symmetrize_alignment(forward_probs: np.ndarray, backward_probs: np.ndarray) -> list[int]:
    """Intersect the links of both directions, and extend them over the whole target.

    A run of unlinked target words is split in two. Each part is linked to the source word of the
    adjacent link, or to an unlinked neighbour of that word. Matrices are [target, source].
    """
    length, size = forward_probs.shape
    best_sources, best_targets = forward_probs.argmax(axis=1), backward_probs.argmax(axis=0)
    intersection = {t: int(s) for t, s in enumerate(best_sources) if best_targets[s] == t}
    linked_indices, scores = set(intersection.values()), np.log(forward_probs * backward_probs)
    links = [intersection.get(t, 0) for t in range(length)]
    for (begin, left), (end, right) in pairwise(
        [(-1, 0), *intersection.items(), (length, size - 1)]
    ):
        sums = np.vstack([np.zeros(size), scores[begin + 1 : end].cumsum(axis=0)])
        left_candidates, right_candidates = (
            [s] + [n] * (0 <= n < size and n not in linked_indices)
            for s, n in ((left, left + 1), (right, right - 1))
        )
        totals = sums[:, left_candidates, None] + (sums[-1] - sums)[:, None, right_candidates]
        split_index, first, second = np.unravel_index(totals.argmax(), totals.shape)
        links[begin + 1 : end] = [left_candidates[first]] * split_index + [
            right_candidates[second]
        ] * (end - begin - 1 - split_index)
    return links
