"""LSTMs that do as little work as possible inside the loop."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from lpn_tf.layers.utils import Tensor, build_dense, gather_rows, register_serializable


def update_lstm_state(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """Return h' = σ(o) tanh(c') and c' = σ(f) c + σ(i) tanh(g), for gates [i, f, g, o]."""
    input_gate, forget_gate, candidate, output_gate = ops.split(gates, 4, axis=-1)
    cell = ops.sigmoid(forget_gate) * cell + ops.sigmoid(input_gate) * ops.tanh(candidate)
    return ops.sigmoid(output_gate) * ops.tanh(cell), cell


def initialize_lstm_bias(shape: tuple, dtype: str | None = None) -> Tensor:
    """Return the initial bias of the gates [i, f, g, o], which is 1 for the forget gate."""
    return ops.cast(np.repeat([0, 1, 0, 0], shape[0] // 4), dtype)


class LoopMatmul:
    """`inputs[n] + rows[n] · kernel`, for a loop that computes each step's rows as it runs.

    Automatic differentiation would transpose the kernel, and add a small product to its gradient,
    at every step. Here it is transposed once, and its gradient, rowsᵀ · ∂inputs, is one large
    product after the loop.

    Attributes:
        inputs: [N, output_dim], for all steps. The loop must read its inputs from this tensor.
        rows: [N, input_dim], which the caller must set after the loop.
    """

    def __init__(self, inputs: Tensor, kernel: Tensor) -> None:
        @tf.custom_gradient
        def attach_kernel_gradient(inputs: Tensor, _: Tensor) -> tuple[Tensor, Callable]:
            def compute_gradients(upstream: Tensor) -> tuple[Tensor, Tensor]:
                return upstream, tf.matmul(self.rows, upstream, transpose_a=True)

            return tf.identity(inputs), compute_gradients

        kernel = ops.cast(tf.convert_to_tensor(kernel), inputs.dtype)
        self.inputs = attach_kernel_gradient(inputs, kernel)
        self.rows: Tensor = None
        self._kernel = ops.stop_gradient(kernel)
        self._transposed_kernel = ops.transpose(self._kernel)

    def __call__(self, rows: Tensor) -> Tensor:
        """Return one step's `rows · kernel`."""

        @tf.custom_gradient
        def multiply(rows: Tensor) -> tuple[Tensor, Callable]:
            outputs = ops.matmul(rows, ops.stop_gradient(self._kernel))
            return outputs, lambda upstream: ops.matmul(upstream, self._transposed_kernel)

        return multiply(rows)


@register_serializable
class BiLSTM(keras.Layer):
    """A bidirectional LSTM over packed sequences, which computes nothing for padding.

    Call arguments:
        values: [N, input_dim], the elements of all sequences, concatenated.
        lengths: [sequences] int32, which sum to N.
        indices: Optionally [N] indices into `values`, if that holds each distinct element once.

    Returns:
        [N, 2 · units]: the forward and the backward state at each element.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.supports_masking = True

    def build(self, values_shape: tuple) -> None:
        self.input_projections, self.recurrent_projections = [], []
        input_dim, gate_dim = values_shape[-1], 4 * self.units
        for name in ("forward", "backward"):
            self.input_projections.append(
                build_dense(self, f"{name}_input", input_dim, gate_dim, 1, initialize_lstm_bias)
            )
            self.recurrent_projections.append(
                build_dense(self, f"{name}_recurrent", self.units, gate_dim)
            )

    def call(self, values: Tensor, lengths: Tensor, indices: Tensor = None) -> Tensor:
        # Order the elements by step, and each step by decreasing length. The active sequences are
        # then always the first rows of the state.
        steps = tf.range(ops.maximum(ops.max(lengths), 1))
        active_counts = ops.count_nonzero(lengths > steps[:, None], axis=1)
        step_offsets = ops.cumsum(active_counts) - active_counts
        ranks = tf.math.invert_permutation(tf.argsort(-lengths, stable=True))
        sequences, positions = tf.unstack(tf.where(steps < lengths[:, None]), 2, 1)
        reversed_positions = gather_rows(lengths, sequences) - 1 - ops.cast(positions, "int32")
        outputs = []
        for direction, step in enumerate((positions, reversed_positions)):
            packed_indices = gather_rows(step_offsets, step) + gather_rows(ranks, sequences)
            order = tf.math.invert_permutation(packed_indices)
            order = order if indices is None else gather_rows(indices, order)
            inputs = gather_rows(self.input_projections[direction](values), order)
            matmul = LoopMatmul(inputs, self.recurrent_projections[direction].kernel)
            outputs.append(gather_rows(self._run_loop(matmul, active_counts), packed_indices))
        return ops.concatenate(outputs, -1)

    def encode_padded(self, values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Encode [batch, length, input_dim] rows, each with at least one True entry in `mask`.

        Returns:
            All states, [batch, length, 2 · units], and the final states, [batch, 2 · units].
        """
        lengths, indices = ops.count_nonzero(mask, axis=1), ops.cast(tf.where(mask), "int32")
        states = self(tf.gather_nd(values, indices), lengths)
        padded_states = ops.scatter(indices, states, (*ops.shape(mask), 2 * self.units))
        return padded_states, self.gather_final_states(states, lengths)

    def gather_final_states(self, states: Tensor, lengths: Tensor) -> Tensor:
        """Return each direction's last state, [sequences, 2 · units]. No sequence may be empty."""
        ends = ops.cumsum(lengths)
        forward, backward = gather_rows(states, ends - 1), gather_rows(states, ends - lengths)
        return ops.concatenate([forward[:, : self.units], backward[:, self.units :]], -1)

    def _run_loop(self, matmul: LoopMatmul, active_counts: Tensor) -> Tensor:
        step_count, dtype = ops.size(active_counts), matmul.inputs.dtype

        def create_array(dim: int) -> tf.TensorArray:
            return tf.TensorArray(dtype, step_count, infer_shape=False, element_shape=[None, dim])

        inputs = create_array(4 * self.units).split(matmul.inputs, active_counts)

        def run_step(step: Tensor, state: Tensor, cell: Tensor, *arrays: tf.TensorArray) -> tuple:
            previous, cell = state[: active_counts[step]], cell[: active_counts[step]]
            state, cell = update_lstm_state(inputs.read(step) + matmul(previous), cell)
            arrays = arrays[0].write(step, previous), arrays[1].write(step, state)
            return step + 1, state, cell, *arrays

        zeros = tf.zeros([active_counts[0], self.units], dtype)
        state_shape = tf.TensorShape([None, self.units])
        *_, previous_states, states = tf.while_loop(
            lambda step, *_: step < step_count,
            run_step,
            (0, zeros, zeros, create_array(self.units), create_array(self.units)),
            shape_invariants=(tf.TensorShape([]), state_shape, state_shape, None, None),
        )
        matmul.rows = previous_states.concat()
        return states.concat()

    def compute_output_shape(self, values_shape: tuple) -> tuple:
        return values_shape[0], 2 * self.units
