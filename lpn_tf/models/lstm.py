"""The LSTM decoder that the networks of both papers share."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf
from keras import ops

from lpn_tf.layers.recurrent import LoopMatmul, initialize_lstm_bias, update_lstm_state
from lpn_tf.layers.utils import Tensor, build_dense, build_embedding, gather_rows
from lpn_tf.models.lattice import Scores
from lpn_tf.models.network import Network


class LstmState(NamedTuple):
    """The decoder's state. Tensors have shape [batch, beam, dim]."""

    output: Tensor
    cell: Tensor
    context: Tensor

    @property
    def query(self) -> Tensor:
        """q_t = [h_t ; z_t]"""
        return ops.concatenate([self.output, self.context], -1)


class LstmNetwork(Network):
    """An LSTM that reads the previous symbol and the previous context, and then attends.

        h_t = LSTM([y_(t-1) ; z_(t-1)], h_(t-1)),    z_t = attend(h_t · W)

    Args:
        embedding_dim: The size of character and symbol embeddings.
        singleton_ids: The word ids that are sometimes replaced by OOV in training.
    """

    def __init__(
        self, embedding_dim: int = 100, singleton_ids: Sequence[int] = (), **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.embedding_dim, self.singleton_ids = embedding_dim, tuple(singleton_ids)

    @abstractmethod
    def get_query_projection(self) -> Any:
        """Return the `Dense` layer W, or None if the context does not depend on the state."""

    @abstractmethod
    def compute_attention(self, memory: Any, projected_query: Tensor) -> tuple[Tensor, Tensor]:
        """Return z and the attention weights, for [batch, T, dim] h · W, or h if there is no W."""

    @abstractmethod
    def compute_scores(
        self, memory: Any, query: Tensor, attention: Tensor, is_copy_start: Tensor = None
    ) -> Scores:
        """Score [batch, T, dim] queries. Pointers are needed only where `is_copy_start` holds."""

    def build_decoder(self, context_dim: int) -> None:
        """Create the decoder's sublayers."""
        gate_dim = 4 * self.hidden_dim
        self.symbol_embedding = build_embedding(
            self, "symbol_embedding", self.target_vocabulary_size, self.embedding_dim, 1.0
        )
        self.decoder_input = build_dense(
            self, "decoder_input", self.embedding_dim, gate_dim, 0.7, initialize_lstm_bias
        )
        self.decoder_recurrent = build_dense(
            self, "decoder_recurrent", self.hidden_dim + context_dim, gate_dim
        )

    def decode(
        self, memory: Any, symbol_ids: Tensor, keys: Tensor, is_copy_start: Tensor
    ) -> Scores:
        (batch_size, step_count), dtype = ops.shape(symbol_ids), self.compute_dtype
        distinct_ids, indices = tf.unique(ops.reshape(ops.transpose(symbol_ids), (-1,)))
        inputs = gather_rows(self._compute_input_gates(distinct_ids), indices)
        matmuls = [LoopMatmul(inputs, self.decoder_recurrent.kernel)]
        if projection := self.get_query_projection():
            zeros = ops.zeros((step_count * batch_size, projection.units), dtype)
            matmuls.append(LoopMatmul(zeros, projection.kernel))
        step_inputs = [
            tf.TensorArray(dtype, step_count).unstack(
                ops.reshape(matmul.inputs, (step_count, batch_size, matmul.inputs.shape[1]))
            )
            for matmul in matmuls
        ]

        def run_step(step: Tensor, state: LstmState, queries: tf.TensorArray) -> tuple:
            def project(index: int, rows: Tensor) -> Tensor:
                if index == len(matmuls):
                    return rows
                outputs = step_inputs[index].read(step) + matmuls[index](ops.squeeze(rows, 1))
                return ops.expand_dims(outputs, 1)

            state, _ = self._update_state(memory, state, partial(project, 0), partial(project, 1))
            return step + 1, state, queries.write(step, ops.squeeze(state.query, 1))

        initial_state = self.initialize_cache(memory)
        *_, query_array = tf.while_loop(
            lambda step, *_: step < step_count,
            run_step,
            (0, initial_state, tf.TensorArray(dtype, step_count)),
        )
        queries = query_array.stack()
        previous_queries = ops.concatenate([initial_state.query[None, :, 0], queries[:-1]], 0)
        all_rows = previous_queries, queries[..., : self.hidden_dim]
        for matmul, rows in zip(matmuls, all_rows, strict=False):
            matmul.rows = ops.reshape(rows, (-1, rows.shape[-1]))
        queries = ops.transpose(queries, (1, 0, 2))
        projected = self.project_query(queries[..., : self.hidden_dim])
        _, attention = self.compute_attention(memory, projected)
        return self.compute_scores(memory, self.dropout(queries), attention, is_copy_start)

    def decode_step(
        self, memory: Any, cache: LstmState, symbol_ids: Tensor, keys: Tensor, constants: None
    ) -> tuple[Scores, LstmState]:
        def compute_gates(query: Tensor) -> Tensor:
            return self._compute_input_gates(symbol_ids) + self.decoder_recurrent(query)

        state, attention = self._update_state(memory, cache, compute_gates, self.project_query)
        return self.compute_scores(memory, state.query, attention), state

    def project_query(self, output: Tensor) -> Tensor:
        """Return the argument of `compute_attention` for the LSTM's `output`."""
        projection = self.get_query_projection()
        return projection(output) if projection else output

    def get_config(self) -> dict[str, Any]:
        names = ("embedding_dim", "singleton_ids")
        return super().get_config() | {name: getattr(self, name) for name in names}

    def _compute_input_gates(self, symbol_ids: Tensor) -> Tensor:
        return self.decoder_input(self.dropout(self.symbol_embedding(symbol_ids)))

    def _update_state(
        self, memory: Any, state: LstmState, compute_gates: Callable, project_query: Callable
    ) -> tuple[LstmState, Tensor]:
        """Take one step. The caller supplies both products, which training computes differently."""
        output, cell = update_lstm_state(compute_gates(state.query), state.cell)
        context, attention = self.compute_attention(memory, project_query(output))
        return LstmState(output, cell, context), attention
