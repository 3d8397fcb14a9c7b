import keras
import numpy as np
import pytest
import tensorflow as tf

from lpn_tf.training.optimizers import BatchedMuon, FusedAdam

SHAPES = [(2,), (4, 6), (6, 4), (4, 6), (5, 5)]


def run_steps(optimizer):
    rng = np.random.default_rng(0)
    variables = [keras.Variable(rng.normal(size=shape), dtype="float32") for shape in SHAPES]
    for _ in range(3):
        optimizer.apply([tf.constant(rng.normal(size=s), tf.float32) for s in SHAPES], variables)
    return np.concatenate([np.ravel(variable) for variable in variables])


@pytest.mark.parametrize(
    ("optimizer_class", "keras_class"),
    [(FusedAdam, keras.optimizers.Adam), (BatchedMuon, keras.optimizers.Muon)],
)
def test_optimizer_equals_keras(optimizer_class, keras_class):
    arguments = {"learning_rate": 0.1, "weight_decay": 0.2, "global_clipnorm": 5.0}
    expected = run_steps(keras_class(**arguments))
    np.testing.assert_allclose(run_steps(optimizer_class(**arguments)), expected, atol=1e-4)
