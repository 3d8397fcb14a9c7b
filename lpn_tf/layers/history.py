"""History gates: a logit for every word of the source vocabulary."""

from typing import Any

import keras
from keras import ops

from lpn_tf.layers.utils import Tensor, build_dense, cast_to_float32, register_serializable

FUNCTIONS = ("f1", "f2", "f3", "f4", "f5", "f6")


@register_serializable
class HistoryGates(keras.Layer):
    """Scores every word of the source vocabulary, whether or not the record contains it.

    With decoder state s, context c, and p = sᵀ Wa the state as attention projects it:

        z = σ(sᵀ Uz + cᵀ Wz),    g = z ⊙ f(s, c)

        f1 = p Wh                f4 = σ(sᵀ Uz)
        f2 = σ(p Wh)             f5 = tanh(sᵀ Uz)
        f3 = σ(p Wh + cᵀ Wh)     f6 = σ(p Wh) + (1 - z) / z ⊙ σ(cᵀ Wh)

    Args:
        vocabulary_size: The number of source words.
        function: "f1" to "f6".

    Call arguments:
        state: [..., state_dim], s.
        context: [..., context_dim], c.
        projected_state: [..., context_dim], p. For attention without Wa, pass `state` again.

    Returns:
        [..., vocabulary_size] float32, g.
    """

    def __init__(self, vocabulary_size: int, function: str = "f1", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if function not in FUNCTIONS:
            raise ValueError(f"`function` must be one of {FUNCTIONS}. Received: {function!r}")
        self.vocabulary_size, self.function = vocabulary_size, function
        self.supports_masking = True

    def build(self, state_shape: tuple, context_shape: tuple) -> None:
        size = self.vocabulary_size
        self.state_gate = build_dense(self, "state_gate", state_shape[-1], size)
        self.context_gate = build_dense(self, "context_gate", context_shape[-1], size)
        if self.function not in ("f4", "f5"):
            self.projection = build_dense(self, "projection", context_shape[-1], size)

    def call(self, state: Tensor, context: Tensor, projected_state: Tensor) -> Tensor:
        state_logits = self.state_gate(state)
        gate = ops.sigmoid(state_logits + self.context_gate(context))
        match self.function:
            case "f1":
                logits = gate * self.projection(projected_state)
            case "f2":
                logits = gate * ops.sigmoid(self.projection(projected_state))
            case "f3":
                logits = gate * ops.sigmoid(self.projection(projected_state + context))
            case "f4":
                logits = gate * ops.sigmoid(state_logits)
            case "f5":
                logits = gate * ops.tanh(state_logits)
            case _:
                logits = gate * ops.sigmoid(self.projection(projected_state))
                logits += (1 - gate) * ops.sigmoid(self.projection(context))
        return cast_to_float32(logits)
