"""What is fitted to the dev outputs after training: the length reward, and `confidence`."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize

from lpn_tf.inference.evaluation import Evaluation
from lpn_tf.models.generation import compute_log_odds

_LENGTH_REWARDS = (0.125, 0.25, 0.5)
_PRIOR_MEAN, _PRIOR_PRECISION = np.array([1.0, 0.0]), np.array([4.0, 0.5])


def select_length_reward(
    evaluate: Callable[[float], Evaluation], has_time: Callable[[], bool]
) -> tuple[float, Evaluation]:
    """Return the length reward that most raises exact match plus sentence BLEU, and its outputs.

    Where a model is uncertain of a long part of the code, its most probable output omits that
    part. A gain counts only by the amount that it exceeds its standard error.
    """
    baseline = evaluate(0.0)
    best_gain, best = 1e-9, (0.0, baseline)
    for reward in _LENGTH_REWARDS:
        if all(baseline.exact) or not has_time():
            break
        evaluation = evaluate(reward)
        gains = evaluation.per_example_scores - baseline.per_example_scores
        if (gain := gains.mean() - gains.std() / len(gains) ** 0.5) > best_gain:
            best_gain, best = gain, (reward, evaluation)
        if gains.mean() < 0:
            break
    return best


def fit_calibration(log_probs: Sequence[float], is_exact: Sequence[bool]) -> np.ndarray:
    """Return the [a, b] of Platt scaling, under which P(exact) = σ(a · log_odds(p) + b).

    A Gaussian prior around a = 1, b = 0 regularizes the fit for a dev split that is small, or that
    is all correct or all incorrect.
    """
    log_odds = compute_log_odds(np.array(log_probs, np.float32)).numpy().astype(np.float64)
    signs = np.where(is_exact, 1, -1)

    def compute_loss(parameters: np.ndarray) -> float:
        margins = signs * (parameters[0] * log_odds + parameters[1])
        return (
            np.logaddexp(0, -margins).sum() + _PRIOR_PRECISION @ (parameters - _PRIOR_MEAN) ** 2 / 2
        )

    result = optimize.minimize(compute_loss, _PRIOR_MEAN, bounds=[(0.01, None), (None, None)])
    return result.x.astype(np.float32)
