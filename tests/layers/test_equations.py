"""Each layer's equation, against NumPy or Keras."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from lpn_tf import layers
from lpn_tf.layers.dropout import use_stateless_seed

RNG = np.random.default_rng(0)
QUERY = RNG.normal(size=(2, 3, 4)).astype(np.float32)
MEMORY = RNG.normal(size=(2, 5, 4)).astype(np.float32)
FIELD_IDS = np.int32([[1, 2, 2, 2, 0], [1, 2, 0, 0, 0]])
WORDS = tf.constant([["fire", "é", ""], ["fire", "ice", "x"]])


def test_bilstm_equals_keras_in_value_and_gradient():
    lengths, values = [2, 0, 4, 1], tf.constant(RNG.normal(size=(7, 4)), tf.float32)
    layer = layers.BiLSTM(3)
    reference = keras.layers.Bidirectional(keras.layers.LSTM(3, return_sequences=True))
    layer.build((None, 4))
    reference.build((None, None, 4))
    # Keras orders each direction's weights as kernel, recurrent kernel, bias.
    projections = zip(layer.input_projections, layer.recurrent_projections, strict=True)
    weights = [weight for a, b in projections for weight in (a.kernel, b.kernel, a.bias)]
    reference.set_weights([weight.numpy() for weight in weights])

    def compute_with_gradients(weights, run):
        with tf.GradientTape() as tape:
            tape.watch(values)
            outputs = run()
            total = tf.reduce_sum(tf.sin(3 * outputs))
        return [outputs, *tape.gradient(total, [values, *weights])]

    def run_each_sequence():
        parts = [part for part in tf.split(values, lengths) if len(part)]
        return tf.concat([reference(part[None])[0] for part in parts], 0)

    packed = tf.function(
        lambda: compute_with_gradients(weights, lambda: layer(values, tf.constant(lengths)))
    )
    for actual, expected in zip(
        packed(), compute_with_gradients(reference.weights, run_each_sequence), strict=True
    ):
        np.testing.assert_allclose(tf.convert_to_tensor(actual), expected, atol=1e-4)


def test_c2w_gives_a_word_one_vector_in_any_batch():
    layer = layers.C2W(4, 3)
    vectors = layer(WORDS).numpy()
    np.testing.assert_allclose(layer(tf.constant(["ice"]))[0], vectors[1, 1], atol=1e-6)
    assert len(np.unique(vectors.reshape(-1, 4), axis=0)) == 5


def test_singletons_are_replaced_half_the_time_and_only_in_training():
    layer, ids = layers.WordLookup(3, 2, singleton_ids=[2]), tf.constant([[1, 2]] * 1000)

    def get_oov_fraction(**arguments):
        return np.all(layer(ids, **arguments) == layer.embedding.embeddings[0], axis=-1).mean(
            axis=0
        )

    assert get_oov_fraction(training=True) == pytest.approx([0, 0.5], abs=0.05)
    assert get_oov_fraction().tolist() == [0, 0]


def test_fields_are_encoded_separately():
    layer = layers.FieldEncoder(["singular", "text"], 3)
    outputs = layer(MEMORY, FIELD_IDS).numpy()
    context = layer.lstms["1"](MEMORY[0, 1:4], np.int32([3])).numpy()
    kernels, biases = zip(*(dense.get_weights() for dense in layer.projections), strict=True)
    np.testing.assert_allclose(outputs[:, 0], MEMORY[:, 0] @ kernels[0] + biases[0], atol=1e-5)
    np.testing.assert_allclose(outputs[0, 1:4], context @ kernels[1] + biases[1], atol=1e-5)
    assert not outputs[FIELD_IDS == 0].any()


def compute_reference_attention(layer, allowed):
    query, key, bias, readout = layer.get_weights()
    scores = (np.tanh((QUERY @ query)[:, :, None] + (MEMORY @ key + bias)[:, None]) @ readout)[
        ..., 0
    ]
    weights = np.exp(scores) * allowed[:, None]
    return weights / weights.sum(-1, keepdims=True)


def test_structured_attention_equals_numpy():
    layer = layers.StructuredAttention(6)
    context, weights = layer(QUERY, MEMORY, FIELD_IDS > 0)
    expected = compute_reference_attention(layer, FIELD_IDS > 0)
    np.testing.assert_allclose(weights, expected, atol=1e-6)
    np.testing.assert_allclose(context, expected @ MEMORY, atol=1e-5)


def test_the_pointer_equals_numpy_and_an_empty_field_has_no_probability():
    layer = layers.CopyText(6)
    probs = np.exp(layer(QUERY, MEMORY, FIELD_IDS == 2))
    np.testing.assert_allclose(probs, compute_reference_attention(layer, FIELD_IDS == 2), atol=1e-6)
    assert not np.exp(layer(QUERY, MEMORY, FIELD_IDS == 9)).any()


@pytest.mark.parametrize("function", ["f1", "f2", "f3", "f4", "f5", "f6"])
def test_history_gates_equal_numpy(function):
    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    state, context = MEMORY[:, :3, :2], QUERY
    wa = RNG.normal(size=(2, 4)).astype(np.float32)
    layer = layers.HistoryGates(7, function)
    actual = layer(state, context, state @ wa)
    uz, wz, *wh = layer.get_weights()
    z = sigmoid(state @ uz + context @ wz)
    f = {
        "f1": lambda wh: state @ wa @ wh,
        "f2": lambda wh: sigmoid(state @ wa @ wh),
        "f3": lambda wh: sigmoid(state @ wa @ wh + context @ wh),
        "f4": lambda: sigmoid(state @ uz),
        "f5": lambda: np.tanh(state @ uz),
        "f6": lambda wh: sigmoid(state @ wa @ wh) + (1 - z) / z * sigmoid(context @ wh),
    }[function](*wh)
    np.testing.assert_allclose(actual, z * f, atol=1e-5)


def test_masked_choices_have_no_probability():
    selected = np.exp(layers.SelectPredictor(5)(QUERY, FIELD_IDS > 0))
    generated = np.exp(layers.Generate(7, suppressed_ids=[1])(QUERY))
    assert not selected[1, :, 2:].any() and not generated[..., 1].any()
    np.testing.assert_allclose([selected.sum(-1), generated.sum(-1)], 1, atol=1e-6)
    assert np.exp(layers.CopySingular()(FIELD_IDS == 1))[:, 0].tolist() == [[1, 0, 0, 0, 0]] * 2


def test_dropout_keeps_the_mean_and_follows_a_stateless_seed():
    ones, dropout = tf.ones([500, 400]), layers.PooledDropout(0.25)

    def apply_twice():
        with use_stateless_seed(tf.constant([1, 2])):
            return [dropout(ones, training=True).numpy() for _ in range(2)]

    first, second = apply_twice()
    assert (first.mean(), (first == 0).mean()) == pytest.approx((1, 0.25), abs=0.02)
    assert (first != second).any()
    np.testing.assert_array_equal(apply_twice(), [first, second])
