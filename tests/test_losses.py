import keras
import numpy as np
import pytest
import tensorflow as tf

from lpn_tf.losses import MarginalLikelihood, compute_log_alpha, compute_log_partition


def enumerate_segmentations(start, end, max_length):
    """Yield every cover of start..end by segments, each given as (start, length - 1)."""
    if start == end:
        yield []
    for size in range(1, min(max_length, end - start) + 1):
        for rest in enumerate_segmentations(start + size, end, max_length):
            yield [(start, size - 1), *rest]


def compute_by_enumeration(segments, length):
    """Return log P, and each segment's posterior."""
    total, posterior = 0.0, np.zeros(segments.shape)
    for path in enumerate_segmentations(0, length, segments.shape[1]):
        probability = np.exp(sum(float(segments[segment]) for segment in path))
        total += probability
        for segment in path:
            posterior[segment] += probability
    return np.log(total), posterior / total


@tf.function(input_signature=[tf.TensorSpec([None, None], bool), tf.TensorSpec([None] * 3)])
def compute_loss_and_gradient(mask, segments):
    losses = MarginalLikelihood(reduction=None)(mask, segments)
    return losses, tf.gradients(losses, segments)[0]


@pytest.mark.parametrize("seed", range(25))
def test_value_and_gradient_equal_enumeration_on_every_row_of_a_padded_batch(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 9, size=5)
    segments = rng.normal(-2, 2, (5, 8, rng.integers(1, 6))).astype(np.float32)
    segments[:, :, 1:][rng.random(segments[:, :, 1:].shape) < 0.4] = -np.inf
    losses, gradients = compute_loss_and_gradient(np.arange(8) < lengths[:, None], segments)
    for row, length in enumerate(lengths):
        value, posterior = compute_by_enumeration(segments[row], length)
        assert -losses[row].numpy() == pytest.approx(value, abs=1e-4)
        np.testing.assert_allclose(-gradients[row], posterior, atol=1e-5)


def test_a_step_that_only_a_copy_covers_has_finite_gradients():
    segments = np.float32([[[-np.inf, -1.0], [-np.inf, -np.inf], [-2.0, -np.inf]]])
    losses, gradients = compute_loss_and_gradient(np.ones((1, 3), bool), segments)
    assert losses.numpy() == pytest.approx([3.0])
    assert (-gradients).numpy().tolist() == [[[0, 1], [0, 0], [1, 0]]]


def test_an_impossible_row_has_no_gradient_and_does_not_affect_other_rows():
    segments = np.float32([[[-np.inf], [-1]], [[-1], [-1]]])
    losses, gradients = compute_loss_and_gradient(np.ones((2, 2), bool), segments)
    assert losses[0] > 1e29 and losses[1] == 2
    assert (-gradients).numpy().tolist() == [[[0], [0]], [[1], [1]]]


def test_long_outputs_do_not_underflow():
    assert compute_log_partition(tf.fill([1, 400, 1], -50.0), tf.constant([400])).numpy() == [
        -20_000
    ]


def test_prefixes_equal_enumeration():
    segments = np.random.default_rng(0).normal(size=(1, 6, 3)).astype(np.float32)
    expected = [compute_by_enumeration(segments[0], length)[0] for length in range(7)]
    np.testing.assert_allclose(compute_log_alpha(segments)[0], expected, atol=1e-5)


def test_the_sum_is_a_while_loop():
    graph = compute_loss_and_gradient.get_concrete_function().graph
    assert sum("While" in op.type for op in graph.get_operations()) == 1


def test_it_trains_and_saves_as_any_keras_loss(tmp_path):
    keras.utils.set_random_seed(0)
    layers = [keras.Input((4, 3)), keras.layers.Dense(2), keras.layers.Activation("log_sigmoid")]
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.SGD(0.1), MarginalLikelihood(), jit_compile=False)
    inputs, mask = np.ones((8, 4, 3)), np.ones((8, 4))
    losses = model.fit(inputs, mask, epochs=3, verbose=0).history["loss"]
    assert losses[2] < losses[0]
    model.save(tmp_path / "model.keras")
    assert isinstance(keras.models.load_model(tmp_path / "model.keras").loss, MarginalLikelihood)
