"""Structured attention: section 4 of the LPN paper."""

from typing import Any

import keras
from keras import ops

from lpn_tf.layers.utils import (
    Tensor,
    build_dense,
    compute_attention_weights,
    compute_mask_bias,
    register_serializable,
)


class AdditiveScorer(keras.Layer):
    """v(f, q) = wᵀ tanh(f · W_f + q · W_q + b), the score of both attention and pointers.

    Keras's `AdditiveAttention` has no separate phases, and would project the keys at every step.
    """

    def __init__(self, hidden_dim: int = 200, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden_dim = hidden_dim
        self.supports_masking = True

    def build(self, query_shape: tuple, memory_shape: tuple) -> None:
        self.project_query = build_dense(self, "query", query_shape[-1], self.hidden_dim)
        self.project_keys = build_dense(self, "key", memory_shape[-1], self.hidden_dim, 1, "zeros")
        self.project_score = build_dense(self, "score", self.hidden_dim, 1)

    def compute_scores(self, projected_query: Tensor, keys: Tensor) -> Tensor:
        """Map [batch, queries, hidden] and [batch, tokens, hidden] to [batch, queries, tokens]."""
        hidden = ops.tanh(ops.expand_dims(projected_query, 2) + ops.expand_dims(keys, 1))
        scores = self.project_score(ops.reshape(hidden, (-1, self.hidden_dim)))
        return ops.reshape(scores, ops.shape(hidden)[:3])


@register_serializable
class StructuredAttention(AdditiveScorer):
    """One softmax over the tokens of all fields.

        a_ki = softmax over k, i of v(f(x_ki), h),    z = Σ a_ki f(x_ki)

    Call arguments:
        query: [batch, queries, query_dim], the decoder states h.
        memory: [batch, tokens, memory_dim], the output of a `FieldEncoder`.
        memory_mask: [batch, tokens], False for padding. The default is the Keras mask of `memory`.

    Returns:
        z [batch, queries, memory_dim] and a [batch, queries, tokens].
    """

    def call(self, query: Tensor, memory: Tensor, memory_mask: Tensor = None) -> tuple:
        bias = 0.0 if memory_mask is None else compute_mask_bias(memory_mask)[:, None]
        return self.attend(self.project_query(query), memory, self.project_keys(memory), bias)

    def attend(self, projected_query: Tensor, memory: Tensor, keys: Tensor, bias: Tensor) -> tuple:
        """Compute `call` from projections and a padding bias that the caller has cached."""
        weights = compute_attention_weights(self.compute_scores(projected_query, keys), bias)
        return ops.matmul(weights, memory), weights
