"""The network of the history-gates poster: Jia and Liang's (2016), with or without history."""

from typing import Any, NamedTuple

from keras import ops

from lpn_tf.layers import BiLSTM, WordLookup
from lpn_tf.layers.utils import (
    Tensor,
    build_dense,
    cast_to_float32,
    compute_attention_weights,
    compute_mask_bias,
    matmul_transposed,
    register_serializable,
)
from lpn_tf.models.lattice import Scores
from lpn_tf.models.lstm import LstmNetwork, LstmState
from lpn_tf.models.network import compute_uniform_prior
from lpn_tf.preprocessing.features import SourceFeatures


class Memory(NamedTuple):
    """An encoded record."""

    vectors: Tensor  # [batch, tokens, 2 · hidden_dim]: B
    attention_bias: Tensor  # [batch, 1, tokens]
    pointer_bias: Tensor  # [batch, 1, tokens]
    initial_state: Tensor  # [batch, 1, 2 · hidden_dim]: the decoder's output and cell


@register_serializable
class AttentionCopyNetwork(LstmNetwork):
    """A Bi-LSTM over the tokens of all fields, whose attention logits also score copies.

        e = B Waᵀ s,    c = Bᵀ softmax(e)

    One softmax covers [U [s ; c] ; g ; e], where g comes from `HistoryGates` or is omitted.
    """

    def build(self, batch_shape: Any = None) -> None:
        dim, dtype = self.hidden_dim, self.dtype_policy
        self.words = WordLookup(
            self.source_vocabulary_size,
            self.embedding_dim,
            self.singleton_ids,
            dtype=dtype,
            name="words",
        )
        self.words.build((None, None))
        self.encoder = BiLSTM(dim, dtype=dtype, name="encoder")
        self.encoder.build((None, self.embedding_dim))
        self.bridge = build_dense(self, "bridge", 2 * dim, 2 * dim)
        self.attention = build_dense(self, "attention", dim, 2 * dim)
        self.build_decoder(2 * dim)
        self.logits = build_dense(self, "logits", 3 * dim, self.target_vocabulary_size, 0.5)
        self.build_history_gates(dim, 2 * dim)

    def get_query_projection(self) -> Any:
        return self.attention

    def encode(self, source: SourceFeatures, start_mask: Tensor) -> tuple[Memory, Tensor]:
        mask = source.field_id > 0
        states, final = self.encoder.encode_padded(self.dropout(self.words(source.word_id)), mask)
        output, cell = ops.split(self.bridge(final), 2, axis=1)
        memory = Memory(
            self.dropout(states),
            compute_mask_bias(mask)[:, None],
            compute_mask_bias(ops.any(start_mask, 2))[:, None],
            ops.concatenate([ops.tanh(output), cell], 1)[:, None],
        )
        return memory, compute_uniform_prior(start_mask)

    def initialize_cache(self, memory: Memory) -> LstmState:
        output, cell = ops.split(memory.initial_state, 2, axis=2)
        return LstmState(output, cell, ops.zeros_like(memory.initial_state))

    def compute_attention(self, memory: Memory, projected_query: Tensor) -> tuple[Tensor, Tensor]:
        logits = matmul_transposed(projected_query, memory.vectors)
        weights = compute_attention_weights(logits, memory.attention_bias)
        return ops.matmul(weights, memory.vectors), weights

    def compute_scores(
        self, memory: Memory, query: Tensor, attention: Tensor, is_copy_start: Tensor = None
    ) -> Scores:
        state, context = query[..., : self.hidden_dim], query[..., self.hidden_dim :]
        projected = self.project_query(state)
        log_probs = self.compute_joint_log_softmax(
            cast_to_float32(self.logits(query)) + self.compute_symbol_bias(),
            cast_to_float32(matmul_transposed(projected, memory.vectors)) + memory.pointer_bias,
            self.history_gates(state, context, projected) if self.history_gates else None,
        )
        return self.create_pointer_scores(*log_probs, attention)
