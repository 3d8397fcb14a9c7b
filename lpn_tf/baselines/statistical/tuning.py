"""Minimum error rate training (Och 2003), with a grid in place of the exact line search."""

from collections.abc import Sequence

import numpy as np

from lpn_tf import metrics

_STEPS = np.concatenate([sign * np.geomspace(0.004, 0.5, 12) for sign in (1, -1)])
_ROUNDS = 8


def compute_bleu(statistics: np.ndarray) -> float:
    """Return the corpus BLEU of [outputs, statistics] counts. Sentence BLEU breaks ties at 0."""
    scores = metrics.reduce_statistics(statistics.sum(axis=0), "text")
    return scores["corpus_bleu"] + 1e-3 * scores["sentence_bleu"]


def tune_weights(
    pools: Sequence[tuple[np.ndarray, np.ndarray]], weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return weights under which each pool's best-scoring candidate gives a higher BLEU.

    Args:
        pools: For each record, the features and the sufficient statistics of its candidates.
        weights: The initial weights. The result has the same L1 norm.
        rng: Draws the directions to search in addition to the axes.
    """
    sizes = [len(features) for features, _ in pools]
    # A short pool is padded with its last candidate.
    index = np.minimum(np.arange(max(sizes)), np.array(sizes)[:, None] - 1)
    index += np.cumsum([0, *sizes[:-1]])[:, None]
    features, statistics = (np.concatenate(arrays)[index] for arrays in zip(*pools, strict=True))

    def evaluate_weights(candidate: np.ndarray) -> float:
        return compute_bleu(
            statistics[np.arange(len(pools)), (features @ candidate).argmax(axis=1)]
        )

    norm, best = np.abs(weights).sum(), evaluate_weights(weights)
    for _ in range(_ROUNDS):
        previous_best, size = best, len(weights)
        for direction in (*np.eye(size), *rng.normal(size=(size, size)) / size**0.5):
            start = weights
            for step in sorted(_STEPS, key=abs):
                if (score := evaluate_weights(start + step * direction)) > best + 0.01:
                    best, weights = score, start + step * direction
        if best == previous_best:
            break
    return weights * (norm / np.abs(weights).sum())
