import numpy as np
import pytest
from helpers import SMALL_SETTINGS

import lpn_tf
from lpn_tf.core import storage
from lpn_tf.core.constants import LOG_ZERO
from lpn_tf.core.defaults import resolve_defaults
from lpn_tf.training import dev_evaluation
from lpn_tf.training.reranking import fit_reranking_weights


def sample_beams(weights, count=2000):
    rng = np.random.default_rng(0)
    log_probs = rng.normal(-5, 1.5, (count, 5, 3))
    log_probs[::2, 4] = [LOG_ZERO, 0, 0]
    best = np.argmax(log_probs @ [1, *weights] + rng.gumbel(size=(count, 5)), 1)
    return log_probs, best[:, None] == np.arange(5)


@pytest.mark.parametrize("weights", [(1.0, 0.3), (0.0, 0.7), (0.5, 0.0), (0.0, 0.0)])
def test_the_true_weights_are_recovered(weights):
    fitted = fit_reranking_weights(*sample_beams(weights), (0.5, 0.5), (True, True))
    assert fitted == pytest.approx(weights, abs=0.1)
    assert [x > 0 for x in fitted] == [x > 0 for x in weights]


def test_a_given_weight_is_kept():
    assert fit_reranking_weights(*sample_beams((1, 0.5)), (0.125, 0.5), (False, True))[0] == 0.125


@pytest.mark.parametrize("is_first_exact", [True, False])
def test_no_model_is_kept_without_evidence(is_first_exact):
    log_probs = np.tile([[-0.01, -3, -3], [-12, -4, -4]], (50, 1, 1))
    is_exact = np.tile([is_first_exact, False], (50, 1))
    assert fit_reranking_weights(log_probs, is_exact, (0.5, 0.5), (True, True)) == [0, 0]


@pytest.mark.parametrize("weights", [[0.0, 0.4], [0.7, 0.0]])
def test_a_run_stores_only_the_models_that_its_dev_split_selects(
    weights, training_csv_path, tmp_path, monkeypatch
):
    monkeypatch.setattr("lpn_tf.training.api.resolve_defaults", resolve_with_reverse_model)
    monkeypatch.setattr(dev_evaluation, "fit_reranking_weights", lambda *_: weights)
    settings = SMALL_SETTINGS | {"steps": 5, "length_reward": 0, "optimizer": "sgd"}
    settings |= {"beam": 2, "prefer_valid": False}
    model = lpn_tf.train(training_csv_path, tmp_path, settings=settings, quiet=True)
    paths = storage.read_arrays(tmp_path / storage.WEIGHTS_FILE)
    assert list(model.config.reranking_weights) == weights
    assert any(path.startswith("reverse/") for path in paths) == bool(weights[0])
    assert bool(model.generator.vocabulary.lexicon) == bool(weights[1])


def resolve_with_reverse_model(config, examples, **_):
    return resolve_defaults(config, examples, base_has_reverse_model=True)
