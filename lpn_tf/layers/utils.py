"""Sublayer constructors and tensor functions that the layers and networks share."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from lpn_tf.core.constants import LOG_ZERO

type Tensor = Any

register_serializable = keras.saving.register_keras_serializable("lpn_tf")


def build_dense(
    parent: keras.Layer,
    name: str,
    input_dim: int,
    output_dim: int,
    scale: float = 1.0,
    bias_initializer: Any = None,
) -> keras.layers.Dense:
    """Return a built `Dense` with kernel variance scale² / input_dim, and by default no bias."""
    dense = keras.layers.Dense(
        output_dim,
        use_bias=bias_initializer is not None,
        kernel_initializer=keras.initializers.VarianceScaling(scale**2),
        bias_initializer=bias_initializer or "zeros",
        dtype=parent.dtype_policy,
        name=name,
    )
    dense.build((None, input_dim))
    return dense


def build_embedding(
    parent: keras.Layer, name: str, vocabulary_size: int, output_dim: int, stddev: float
) -> keras.layers.Embedding:
    """Return a built `Embedding` whose entries have the standard deviation `stddev`."""
    initializer = keras.initializers.RandomNormal(0, stddev)
    embedding = keras.layers.Embedding(
        vocabulary_size, output_dim, initializer, dtype=parent.dtype_policy, name=name
    )
    embedding.build()
    embedding.supports_masking = True  # The parent propagates the mask.
    return embedding


def matmul_transposed(left: Tensor, right: Tensor) -> Tensor:
    """Return left · rightᵀ. `keras.ops.matmul` would need a transposed copy of `right`."""
    return tf.matmul(left, right, transpose_b=True)


def gather_rows(values: Tensor, indices: Tensor) -> Tensor:
    """Return values[indices]. Unlike that of `keras.ops.take`, its gradient is a dense tensor."""
    return tf.gather_nd(values, indices[..., None])


def slice_steps(values: Tensor, start: int, length: Tensor) -> Tensor:
    """Return values[:, start : start + length], without the slow gradient of a strided slice."""
    return tf.split(values, [start, length, -1], axis=1)[1]


def cast_to_float32(values: Tensor) -> Tensor:
    """Return `values` in the dtype that logits and log-probabilities keep in mixed precision."""
    return ops.cast(values, "float32")


def compute_mask_bias(mask: Tensor) -> Tensor:
    """Return the float32 bias that gives zero probability to the logits where `mask` is False."""
    return ops.where(mask, 0.0, LOG_ZERO)


def compute_attention_weights(logits: Tensor, bias: Tensor) -> Tensor:
    """Return softmax(logits + bias), computed in float32, in the dtype of `logits`."""
    return ops.cast(ops.softmax(cast_to_float32(logits) + cast_to_float32(bias)), logits.dtype)


def compute_selection_matrix(mask: Tensor, dtype: str) -> Tensor:
    """Return the one-hot [batch, n, length] matrix that gathers where [batch, length] `mask` holds.

    n is the largest number of True entries in a row, and at least 1.
    """
    counts = ops.cumsum(mask, axis=1)
    max_count = ops.maximum(ops.max(counts), 1)
    return ops.one_hot(ops.where(mask, counts - 1, -1), max_count, axis=1, dtype=dtype)
