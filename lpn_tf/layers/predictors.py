"""The three predictors of section 5 of the LPN paper, and the softmax that selects among them.

Each returns float32 log-probabilities, with LOG_ZERO for what it cannot produce.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from lpn_tf.core.constants import LOG_ZERO
from lpn_tf.layers.attention import AdditiveScorer
from lpn_tf.layers.utils import (
    Tensor,
    build_dense,
    cast_to_float32,
    compute_mask_bias,
    compute_selection_matrix,
    register_serializable,
)


class _MaskedSoftmax(keras.Layer):
    def __init__(self, output_dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.output_dim = output_dim
        self.supports_masking = True

    def build(self, query_shape: tuple) -> None:
        self.logits = build_dense(self, "logits", query_shape[-1], self.output_dim, 0.5, "zeros")

    def _compute_log_probs(self, query: Tensor, mask: Tensor) -> Tensor:
        return ops.log_softmax(cast_to_float32(self.logits(query)) + compute_mask_bias(mask))


@register_serializable
class Generate(_MaskedSoftmax):
    """Generates one character or compression unit: log softmax(q · W + b).

    Args:
        output_dim: The number of symbols.
        suppressed_ids: The symbols that are never generated.

    Call arguments:
        query: [..., query_dim]

    Returns:
        [..., output_dim]
    """

    def __init__(self, output_dim: int, suppressed_ids: Sequence[int] = (), **kwargs: Any) -> None:
        super().__init__(output_dim, **kwargs)
        self._symbol_mask = ~np.isin(np.arange(output_dim), suppressed_ids)

    def call(self, query: Tensor) -> Tensor:
        return self._compute_log_probs(query, self._symbol_mask)


@register_serializable
class SelectPredictor(_MaskedSoftmax):
    """log P(r | q): a softmax over the available predictors.

    Call arguments:
        query: [batch, queries, query_dim]
        is_available: [batch, output_dim], False for the predictor of an empty field.

    Returns:
        [batch, queries, output_dim]
    """

    def call(self, query: Tensor, is_available: Tensor) -> Tensor:
        return self._compute_log_probs(query, is_available[:, None])


@register_serializable
class CopySingular(keras.Layer):
    """Copies a singular field: its only token has probability 1.

    Call arguments:
        in_field: [batch, tokens], True at the field's token.

    Returns:
        [batch, 1, tokens], which applies to every query.
    """

    def call(self, in_field: Tensor) -> Tensor:
        return compute_mask_bias(in_field)[:, None]

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor) -> None:
        return None


@register_serializable
class CopyText(AdditiveScorer):
    """Points at a word of a text field: log softmax over i of v(f(x_ki), q).

    Call arguments:
        query: [batch, queries, query_dim]
        memory: [batch, tokens, memory_dim]
        in_field: [batch, tokens], True at the field's words.

    Returns:
        [batch, queries, tokens]
    """

    def call(self, query: Tensor, memory: Tensor, in_field: Tensor) -> Tensor:
        return self.compute_log_probs(query, *self.compute_cache(memory, in_field))

    def compute_cache(self, memory: Tensor, in_field: Tensor) -> tuple[Tensor, Tensor]:
        """Return the keys of the field's words, and their [batch, words, tokens] selection."""
        selection = compute_selection_matrix(in_field, "float32")
        return self.project_keys(ops.matmul(ops.cast(selection, memory.dtype), memory)), selection

    def compute_log_probs(self, query: Tensor, keys: Tensor, selection: Tensor) -> Tensor:
        """Compute `call` from the result of `compute_cache`."""
        logits = cast_to_float32(self.compute_scores(self.project_query(query), keys))
        word_bias = compute_mask_bias(ops.max(selection, axis=2) > 0)[:, None]
        in_field = ops.max(selection, axis=1, keepdims=True) > 0
        log_probs = ops.matmul(ops.log_softmax(logits + word_bias), selection)
        return ops.where(in_field, log_probs, LOG_ZERO)
