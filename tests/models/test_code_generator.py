"""The Keras API."""

import runpy
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import SMALL_SETTINGS, create_flag_rows

import lpn_tf
from lpn_tf import LpnError, runtime
from lpn_tf.data import tape
from lpn_tf.losses import MarginalLikelihood
from lpn_tf.models import CodeGenerator
from lpn_tf.preprocessing.features import collate

ROWS, UNSEEN_ROWS = create_flag_rows(200, seed=0), create_flag_rows(5, seed=1)


@pytest.fixture(scope="module")
def fitted_model():
    keras.utils.set_random_seed(0)
    dataset = tf.data.Dataset.from_tensor_slices(dict(pd.DataFrame(ROWS)))
    model = CodeGenerator.from_examples(dataset, settings=SMALL_SETTINGS)
    model.compile(optimizer=keras.optimizers.Adam(0.01))
    validation_data = model.create_dataset(UNSEEN_ROWS, training=False)
    model.fit(model.create_dataset(ROWS), epochs=10, validation_data=validation_data, verbose=0)
    return model


def test_fit_minimizes_the_marginal_likelihood(fitted_model):
    history = fitted_model.history.history
    assert isinstance(fitted_model.loss, MarginalLikelihood)
    assert history["loss"][-1] < history["loss"][0] / 10
    assert history["val_examples"] == [len(UNSEEN_ROWS)] * 10
    log_probs = fitted_model.score_examples(list(map(fitted_model.schema.example, UNSEEN_ROWS)))
    assert history["val_loss"][-1] == pytest.approx(-np.mean(log_probs), abs=1e-3)


def test_generate_gives_one_output_for_each_record(fitted_model):
    *outputs, invalid = fitted_model.generate([*UNSEEN_ROWS, {"name": "x" * 5000}], n_best=2)
    assert [output.code for output in outputs] == [row["code"] for row in UNSEEN_ROWS]
    assert "limit" in invalid.error
    with pytest.raises(LpnError, match="n_best must be an integer"):
        fitted_model.generate(UNSEEN_ROWS, n_best=2.5)


def test_a_keras_file_restores_the_model_and_optimizer_in_safe_mode(fitted_model, tmp_path):
    fitted_model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", safe_mode=True)
    assert loaded.get_config() == fitted_model.get_config()
    np.testing.assert_equal(loaded.get_named_weights(), fitted_model.get_named_weights())
    assert loaded.optimizer.iterations.numpy() == fitted_model.optimizer.iterations.numpy() > 0


def test_a_saved_preset_opens_as_a_run_and_is_not_overwritten(fitted_model, tmp_path):
    fitted_model.save_to_preset(tmp_path)
    weights = lpn_tf.load(tmp_path).generator.get_named_weights()
    np.testing.assert_equal(weights, fitted_model.get_named_weights())
    with pytest.raises(LpnError, match="already exists"):
        fitted_model.save_to_preset(tmp_path)


def test_a_zoo_model_has_a_summary(capsys):
    model = CodeGenerator.from_preset("geoquery")
    model.summary(expand_nested=True)
    assert "TransformerBlock" in capsys.readouterr().out


@pytest.mark.parametrize("preset", ["lpn-plus", "lpn", "history-gates"])
def test_a_network_round_trips_and_trains_in_mixed_precision(preset):
    settings = SMALL_SETTINGS | {"embedding": 8} | ({"reverse": 1} if preset == "lpn-plus" else {})
    model = CodeGenerator.from_examples(ROWS[:8], preset, settings)
    network = model.network
    batch = collate(model.preprocessor.encode(list(map(model.schema.example, ROWS[:2]))))
    batch = tf.nest.map_structure(tf.constant, batch)
    clone = type(network).from_config(network.get_config())
    clone.build()
    clone.set_weights(network.get_weights())
    np.testing.assert_allclose(clone(batch), network(batch), atol=1e-5)

    mixed = CodeGenerator(*model.get_spec(), dtype="mixed_bfloat16")
    mixed.set_named_weights(model.get_named_weights())
    loss = MarginalLikelihood()
    expected = float(loss(batch.target.mask, model(batch)))
    assert float(loss(batch.target.mask, mixed(batch))) == pytest.approx(expected, rel=0.02)
    mixed.compile("sgd")
    history = mixed.fit(mixed.create_dataset(ROWS[:8]), verbose=0).history
    assert np.isfinite(history["loss"]).all()
    assert all(np.isfinite(weight).all() for weight in mixed.get_weights())


def test_the_users_keras_backend_is_not_overwritten(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    with pytest.raises(LpnError, match="KERAS_BACKEND is 'jax'"):
        runtime.start_tensorflow()


def test_the_example_of_a_new_predictor_runs(capsys):
    try:
        runpy.run_path(
            Path(__file__).parents[2] / "examples" / "custom_predictor.py", run_name="__main__"
        )
    finally:
        tape.STYLES.pop("dotted", None)
    assert capsys.readouterr().out.splitlines()[-1] == 'log = getLogger("zebra.finch.nest")'
