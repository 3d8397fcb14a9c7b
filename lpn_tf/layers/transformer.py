"""A pre-norm Transformer block that needs few ops for each decoding step.

Activations are [batch · length, hidden_dim] rows, so that each projection is one matrix product.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from lpn_tf.layers.dropout import PooledDropout
from lpn_tf.layers.utils import (
    Tensor,
    build_dense,
    compute_attention_weights,
    compute_mask_bias,
    matmul_transposed,
    register_serializable,
    slice_steps,
)

type KeyValueCache = tuple[Tensor, Tensor]


def normalize_rms(inputs: Tensor) -> Tensor:
    """Return x / rms(x). It has no scale parameter, since a projection always follows."""
    return ops.rms_normalization(inputs, axis=-1, epsilon=1e-6)


def compute_alibi_slopes(num_heads: int) -> np.ndarray:
    """Return each head's attention penalty per unit of distance. That of the last head is 0."""
    return np.array([*np.geomspace(1 / 2, 1 / 32, num_heads - 1), 0], np.float32)


def compute_distances(length: Tensor) -> Tensor:
    """Return the float32 [length, length] matrix whose entry [i, j] is i - j."""
    positions = ops.cumsum(ops.ones((length,), "float32"))
    return positions[:, None] - positions


def compute_causal_bias(length: Tensor, num_heads: int) -> Tensor:
    """Return a decoder's causal mask plus its ALiBi bias, [length · num_heads, length]."""
    distances = compute_distances(length)[:, None]
    alibi_bias = compute_alibi_slopes(num_heads)[:, None] * distances
    return ops.reshape(compute_mask_bias(distances >= 0) - alibi_bias, (-1, length))


def average_by_key(query_keys: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """For each of [batch, T] `query_keys`, return the mean of the values with that key, or zeros.

    `keys` has shape [batch, 1, n], and `values` [batch, n, dim].
    """
    matches = ops.cast(ops.equal(ops.expand_dims(query_keys, 2), keys), values.dtype)
    return ops.matmul(matches / ops.maximum(ops.sum(matches, 2, keepdims=True), 1.0), values)


@register_serializable
class TransformerBlock(keras.Layer):
    """Self-attention, cross-attention if `is_decoder`, and a feed-forward network.

        x += attend(norm(x), norm(x));  x += attend(norm(x), memory);  x += relu(norm(x) W) W'

    A decoder uses multi-query self-attention (Shazeer 2019), which makes the cache that a beam
    search must reorder `num_heads` times smaller.

    Call arguments:
        inputs: [batch, length, hidden_dim]. An encoder does not attend where its Keras mask is off.
        bias: Added to the self-attention logits. It broadcasts to [batch, num_heads, length,
            length] in an encoder, and to [batch, length · num_heads, length] in a decoder.
        memory: [batch, tokens, hidden_dim], for a decoder. Its Keras mask applies too.
        memory_bias: [batch, 1, 1, tokens], for a decoder.

    Returns:
        [batch, length, hidden_dim]
    """

    def __init__(
        self,
        intermediate_dim: int,
        num_heads: int,
        is_decoder: bool = False,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.intermediate_dim, self.num_heads = intermediate_dim, num_heads
        self.is_decoder = is_decoder
        self.dropout = PooledDropout(dropout, dtype=self.dtype_policy, name="dropout")
        self.supports_masking = True

    def build(self, inputs_shape: tuple) -> None:
        self.hidden_dim = dim = inputs_shape[-1]
        self.head_dim = dim // self.num_heads
        key_dim = self.head_dim if self.is_decoder else dim
        self.query = build_dense(self, "query", dim, dim)
        self.key_value = build_dense(self, "key_value", dim, 2 * key_dim)
        self.attention_output = build_dense(self, "attention_output", dim, dim, 0.4)
        if self.is_decoder:
            self.cross_query = build_dense(self, "cross_query", dim, dim)
            self.cross_key_value = build_dense(self, "cross_key_value", dim, 2 * dim)
            self.cross_attention_output = build_dense(self, "cross_attention_output", dim, dim, 0.4)
        self.feedforward_intermediate = build_dense(
            self, "feedforward_intermediate", dim, self.intermediate_dim
        )
        self.feedforward_output = build_dense(
            self, "feedforward_output", self.intermediate_dim, dim, 0.4
        )

    def call(
        self,
        inputs: Tensor,
        bias: Tensor,
        memory: Tensor = None,
        memory_bias: Tensor = None,
        inputs_mask: Tensor = None,
        memory_mask: Tensor = None,
        training: bool = False,
    ) -> Tensor:
        batch_size, rows = ops.shape(inputs)[0], ops.reshape(inputs, (-1, self.hidden_dim))
        if self.is_decoder:
            memory_rows = ops.reshape(memory, (-1, self.hidden_dim))
            cache = self.compute_cross_attention_cache(memory_rows, batch_size)
            memory_bias = _add_mask_bias(memory_bias, memory_mask)
            rows, _, _ = self.decode(rows, batch_size, bias, cache, memory_bias)
        else:
            rows = self.encode(rows, batch_size, _add_mask_bias(bias, inputs_mask))
        return ops.reshape(rows, ops.shape(inputs))

    def encode(self, rows: Tensor, batch_size: Tensor, bias: Tensor) -> Tensor:
        """Apply an encoder block to [batch · length, hidden_dim] rows."""
        inputs = normalize_rms(rows)
        keys, values = self._split_heads(self.key_value(inputs), batch_size)
        context, _ = self._attend(self.query(inputs), batch_size, keys, values, bias)
        return self._apply_feedforward(rows + self.dropout(self.attention_output(context)))

    def compute_cross_attention_cache(self, memory: Tensor, batch_size: Tensor) -> KeyValueCache:
        """Return the keys and values of [batch · tokens, hidden_dim] rows of `memory`."""
        return self._split_heads(self.cross_key_value(memory), batch_size)

    def decode(
        self,
        rows: Tensor,
        batch_size: Tensor,
        bias: Tensor,
        cross_attention_cache: KeyValueCache,
        memory_bias: Tensor,
        cache: KeyValueCache | None = None,
    ) -> tuple[Tensor, KeyValueCache, Tensor]:
        """Apply a decoder block to [batch · T, hidden_dim] rows.

        The rows are T steps of each output or, given a `cache` of keys and values of shape
        [batch, T, previous steps, head_dim], the next step of T hypotheses for each record.

        Returns:
            The new rows, the new cache, and the cross-attention [batch, num_heads, T, tokens].
        """
        inputs, head_dim = normalize_rms(rows), self.head_dim
        step_axis, head_axis = ((), ()) if cache is None else ((1,), (self.num_heads,))
        projected = ops.reshape(self.key_value(inputs), (batch_size, -1, *step_axis, 2 * head_dim))
        keys, values = ops.split(projected, 2, axis=-1)
        if cache is not None:
            keys = ops.concatenate([cache[0], keys], 2)
            values = ops.concatenate([cache[1], values], 2)
        queries = ops.reshape(self.query(inputs), (batch_size, -1, *head_axis, head_dim))
        weights = compute_attention_weights(matmul_transposed(queries * head_dim**-0.5, keys), bias)
        context = ops.reshape(ops.matmul(weights, values), (-1, self.hidden_dim))
        rows += self.dropout(self.attention_output(context))

        queries = self.cross_query(normalize_rms(rows))
        context, attention = self._attend(queries, batch_size, *cross_attention_cache, memory_bias)
        rows += self.dropout(self.cross_attention_output(context))
        return self._apply_feedforward(rows), (keys, values), attention

    def _split_heads(self, rows: Tensor, batch_size: Tensor) -> KeyValueCache:
        rows = ops.reshape(rows, (batch_size, -1, 2, self.num_heads, self.head_dim))
        keys, values = ops.unstack(ops.transpose(rows, (2, 0, 3, 1, 4)))
        return keys * self.head_dim**-0.5, values

    def _attend(
        self, queries: Tensor, batch_size: Tensor, keys: Tensor, values: Tensor, bias: Tensor
    ) -> tuple[Tensor, Tensor]:
        queries = ops.reshape(queries, (batch_size, -1, self.num_heads, self.head_dim))
        logits = matmul_transposed(ops.transpose(queries, (0, 2, 1, 3)), keys)
        weights = compute_attention_weights(logits, bias)
        context = ops.transpose(ops.matmul(weights, values), (0, 2, 1, 3))
        return ops.reshape(context, (-1, self.hidden_dim)), weights

    def _apply_feedforward(self, rows: Tensor) -> Tensor:
        hidden = ops.relu(self.feedforward_intermediate(normalize_rms(rows)))
        return rows + self.dropout(self.feedforward_output(hidden))

    def compute_output_shape(self, inputs_shape: tuple) -> tuple:
        return inputs_shape


def build_blocks(
    side: str, num_layers: int, hidden_dim: int, **block_arguments: Any
) -> list[TransformerBlock]:
    """Return the built blocks of an "encoder" or a "decoder"."""
    blocks = [
        TransformerBlock(is_decoder=side == "decoder", name=f"{side}_{index}", **block_arguments)
        for index in range(num_layers)
    ]
    for block in blocks:
        block.build((None, None, hidden_dim))
    return blocks


def run_encoder(
    blocks: Sequence[TransformerBlock], inputs: Tensor, mask: Tensor, depthwise_kernel: Tensor
) -> Tensor:
    """Encode [batch, length, hidden_dim] `inputs` as [batch · length, hidden_dim] rows.

    The blocks follow a residual depthwise convolution over the offsets -2, -1, 1 and 2, whose
    kernel has shape [4, hidden_dim]. `inputs` must be zero where `mask` is False.
    """
    batch_size, length = ops.shape(mask)
    padded = ops.pad(inputs, ((0, 0), (2, 2), (0, 0)))
    taps = ops.unstack(ops.cast(depthwise_kernel, inputs.dtype))
    for tap, start in zip(taps, (0, 1, 3, 4), strict=True):
        inputs += tap * slice_steps(padded, start, length)
    slopes = compute_alibi_slopes(blocks[0].num_heads)[:, None, None]
    bias = compute_mask_bias(mask)[:, None, None] - slopes * ops.abs(compute_distances(length))
    rows = ops.reshape(inputs, (-1, blocks[0].hidden_dim))
    for block in blocks:
        rows = block.encode(rows, batch_size, bias)
    return normalize_rms(rows)


def _add_mask_bias(bias: Tensor, mask: Tensor) -> Tensor:
    if mask is None:
        return bias
    return ops.add(bias, compute_mask_bias(mask)[:, None, None])
