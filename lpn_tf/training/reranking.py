"""Selecting the weights of the reverse models on the dev split."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy import optimize, special

from lpn_tf.core.constants import LOG_ZERO
from lpn_tf.core.schema import Example
from lpn_tf.inference.evaluation import Evaluation
from lpn_tf.models import CodeGenerator

_MIN_GAINS, _MIN_GAIN_PER_RECORD = np.array([2.0, 0.5]), 0.02
"""The log-likelihood that the neural and the lexical model must add to be worth their latency."""
_MAX_WEIGHT = 3.0


def score_beams(
    model: CodeGenerator, examples: Sequence[Example], max_length: int
) -> tuple[np.ndarray, np.ndarray]:
    """Decode `examples`, and return the `log_probs` and `is_exact` of `fit_reranking_weights`."""
    beam_size, records = model.config.beam, [example.values for example in examples]
    rows = model.generate_candidates(records, beam_size, beam_size, max_length)
    log_probs = np.tile([LOG_ZERO, 0.0, 0.0], (len(rows), beam_size, 1))
    is_exact = np.zeros((len(rows), beam_size), bool)
    if cells := [(i, j) for i, row in enumerate(rows) for j, x in enumerate(row) if x.complete]:
        outputs, indices = [rows[i][j] for i, j in cells], tuple(np.transpose(cells))
        candidates = model.preprocessor.encode(
            Example(records[i], rows[i][j].code) for i, j in cells
        )
        forward = [output.log_prob for output in outputs]
        log_probs[indices] = np.column_stack([forward, model.runner.score_reverse(candidates)])
        is_exact[indices] = Evaluation(model.schema, [examples[i] for i, _ in cells], outputs).exact
    return log_probs, is_exact


def fit_reranking_weights(
    log_probs: np.ndarray, is_exact: np.ndarray, expected: Sequence[float], is_free: Sequence[bool]
) -> list[float]:
    """Return the weight of each reverse model, which is 0 unless the outputs show that it helps.

    The weights w maximize the probability of the exact outputs, which is far less noisy than exact
    match, under

        P(output) ∝ exp(a · (log P(output | record) + Σ_k w_k · log P_k(record | output)))

    with the priors log w_k ~ N(log expected_k, 1) and log a ~ N(0, 1/4).

    Args:
        log_probs: [records, outputs, 3], the forward and the two reverse log-probabilities. Padding
            has a forward log-probability of LOG_ZERO.
        is_exact: [records, outputs]
        expected: The two weights to return if there is little evidence for others.
        is_free: Whether each weight may differ from `expected`.
    """
    has_exact = is_exact.any(1)
    if not has_exact.any():
        return np.where(is_free, 0.0, expected).tolist()
    log_probs, is_exact = log_probs[has_exact], is_exact[has_exact]
    min_gains = np.maximum(_MIN_GAINS, _MIN_GAIN_PER_RECORD * len(is_exact))

    def compute_loss(weights: np.ndarray, log_scale: float) -> float:
        logits = np.exp(log_scale) * (log_probs @ [1, *weights])
        losses = special.logsumexp(logits, 1) - special.logsumexp(logits, 1, b=is_exact)
        return losses.sum() + 2 * log_scale**2

    def fit(is_used: tuple[bool, ...]) -> tuple[float, list[float]]:
        def get_weights(log_ratios: np.ndarray) -> np.ndarray:
            return np.exp(log_ratios * is_free) * expected * is_used

        *log_ratios, log_scale = optimize.minimize(
            lambda x: compute_loss(get_weights(x[:2]), x[2]) + x[:2] @ x[:2] / 2, np.zeros(3)
        ).x
        weights = get_weights(np.array(log_ratios))
        weights = np.where(is_free, np.minimum(weights, _MAX_WEIGHT).round(2), weights)
        return compute_loss(weights, log_scale) + min_gains @ is_used, weights.tolist()

    return min(map(fit, product(*((False, True) if x else (True,) for x in is_free))))[1]
