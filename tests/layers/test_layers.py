"""The contract that every layer meets."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from lpn_tf import layers

RNG = np.random.default_rng(0)
QUERY = RNG.normal(size=(2, 3, 4)).astype(np.float32)
MEMORY = RNG.normal(size=(2, 5, 4)).astype(np.float32)
FIELD_IDS = np.int32([[1, 2, 2, 2, 0], [1, 2, 0, 0, 0]])
WORDS = np.array([["fire", "é", ""], ["fire", "ice", "x"]], object)
BIAS = np.zeros((2, 1, 1, 5), np.float32)

CASES = {
    "C2W": ((4, 3), [WORDS]),
    "WordLookup": ((3, 4, [1, 2], 0.9), [FIELD_IDS]),
    "BiLSTM": ((3,), [MEMORY[0, :2], np.int32([2, 0])]),
    "FieldEncoder": ((["singular", "text"], 3), [MEMORY, FIELD_IDS]),
    "StructuredAttention": ((6,), [QUERY, MEMORY, FIELD_IDS > 0]),
    "Generate": ((7, [1]), [QUERY]),
    "SelectPredictor": ((5,), [QUERY, FIELD_IDS > 0]),
    "HistoryGates": ((7, "f6"), [MEMORY[:, :3, :2], QUERY, 2 * QUERY]),
    "CopySingular": ((), [FIELD_IDS == 1]),
    "CopyText": ((6,), [QUERY, MEMORY, FIELD_IDS == 2]),
    "PooledDropout": ((0.5,), [MEMORY]),
    "TokenDropout": ((0.9,), [FIELD_IDS]),
    "TransformerBlock": ((8, 2, False, 0.5), [MEMORY, BIAS]),
    "TransformerBlock decoder": ((8, 2, True, 0.5), [QUERY, BIAS[:, 0, :, :3], MEMORY, BIAS]),
}
STOCHASTIC_LAYERS = {"WordLookup", "PooledDropout", "TokenDropout", "TransformerBlock"}
FLOAT32_LAYERS = {"Generate", "SelectPredictor", "HistoryGates", "CopySingular", "CopyText"}


@pytest.fixture(params=CASES)
def case(request):
    keras.utils.set_random_seed(0)
    arguments, arrays = CASES[request.param]
    layer_class = getattr(layers, request.param.split()[0])
    return lambda **kwargs: layer_class(*arguments, **kwargs), [tf.constant(x) for x in arrays]


def get_first_output(layer, *inputs, **kwargs):
    return tf.nest.flatten(layer(*inputs, **kwargs))[0]


def build_functional_model(layer, tensors):
    inputs = [keras.Input(tensor.shape[1:], dtype=tensor.dtype.name) for tensor in tensors]
    return keras.Model(inputs, get_first_output(layer, *inputs))


def test_every_layer_has_a_case():
    assert {name.split()[0] for name in CASES} == set(layers.__all__)


def test_the_config_and_weights_round_trip(case, tmp_path):
    create_layer, tensors = case
    layer = create_layer()
    assert type(layer).from_config(layer.get_config()).get_config() == layer.get_config()
    build_functional_model(layer, tensors).save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    expected = get_first_output(layer, *tensors)
    np.testing.assert_allclose(loaded(tensors if tensors[1:] else tensors[0]), expected, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "mixed_bfloat16"])
def test_a_training_step_updates_every_weight(case, dtype):
    create_layer, tensors = case
    layer = create_layer(dtype=dtype)
    output = get_first_output(layer, *tensors)
    if type(layer).__name__ != "TokenDropout":
        is_float32 = type(layer).__name__ in FLOAT32_LAYERS
        assert output.dtype == ("float32" if is_float32 else layer.compute_dtype)
    with tf.GradientTape() as tape:
        output = tf.cast(get_first_output(layer, *tensors, training=True), tf.float32)
        loss = tf.reduce_sum(tf.sin(tf.maximum(output, -20)))
    assert np.isfinite(loss)
    if weights := layer.trainable_weights:
        before = layer.get_weights()
        keras.optimizers.Adam().apply(tape.gradient(loss, weights), weights)
        for old, weight in zip(before, weights, strict=True):
            assert weight.dtype == "float32" and np.isfinite(weight.numpy()).all()
            assert (old != weight.numpy()).any(), weight.path


def test_only_training_is_stochastic(case):
    create_layer, tensors = case
    layer = create_layer()
    first, second, trained = (
        get_first_output(layer, *tensors, training=training) for training in (False, False, True)
    )
    np.testing.assert_array_equal(first, second)
    assert np.any(first != trained) == (type(layer).__name__ in STOCHASTIC_LAYERS)


@pytest.mark.filterwarnings("error:.*mask")
def test_a_keras_mask_is_propagated(case):
    create_layer, tensors = case
    layer, first_input = create_layer(), tensors[0]
    mask_shape = first_input.shape[:-1] if first_input.dtype == tf.float32 else first_input.shape
    first_input._keras_mask = mask = tf.ones(mask_shape, tf.bool)
    output_mask = getattr(get_first_output(layer, *tensors), "_keras_mask", None)
    # The output of CopySingular has a query axis in place of the masked one.
    assert output_mask is (None if isinstance(layer, layers.CopySingular) else mask)


@pytest.mark.parametrize(
    "name", ["StructuredAttention", "TransformerBlock", "TransformerBlock decoder"]
)
def test_attention_ignores_positions_that_a_keras_mask_excludes(name):
    arguments, arrays = CASES[name]
    layer, outputs = getattr(layers, name.split()[0])(*arguments), []
    arrays = arrays[:2] if name == "StructuredAttention" else arrays
    for padding in (0.0, 9.0):
        memory = tf.constant(np.where(FIELD_IDS[..., None] > 0, MEMORY, np.float32(padding)))
        memory._keras_mask = tf.constant(FIELD_IDS > 0)
        inputs = [memory if array is MEMORY else tf.constant(array) for array in arrays]
        outputs.append(get_first_output(layer, *inputs)[:, :2])
    np.testing.assert_allclose(*outputs, atol=1e-6)
