import numpy as np
import pytest
from helpers import FLAG_SCHEMA, create_flag_examples

from lpn_tf import Output
from lpn_tf.inference.evaluation import Evaluation
from lpn_tf.training.calibration import fit_calibration, select_length_reward


def test_calibration_recovers_the_true_odds():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(1, 3, 5000)
    is_exact = rng.random(5000) < 1 / (1 + np.exp(-(0.5 * log_odds - 1)))
    log_probs = -np.log1p(np.exp(-log_odds))
    assert fit_calibration(log_probs, is_exact) == pytest.approx([0.5, -1], abs=0.1)
    assert np.isfinite(fit_calibration([-1e-9] * 3, [True] * 3)).all()
    assert fit_calibration([], []).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("exact_indices", "has_time", "expected"),
    [
        ({0: range(10), 0.125: range(12), 0.25: range(18), 0.5: range(15)}, True, 0.25),
        ({0: range(10), 0.125: range(5, 16), 0.25: range(9)}, True, 0),
        ({0: range(10)}, False, 0),
        ({0: range(20)}, True, 0),
    ],
)
def test_a_length_reward_is_selected_only_for_a_significant_gain(exact_indices, has_time, expected):
    examples = create_flag_examples(20, seed=0)

    def evaluate(reward):
        outputs = [Output(e.code * (i in exact_indices[reward]), 0) for i, e in enumerate(examples)]
        return Evaluation(FLAG_SCHEMA, examples, outputs)

    reward, evaluation = select_length_reward(evaluate, lambda: has_time)
    assert (reward, sum(evaluation.exact)) == (expected, len(exact_indices[expected]))
