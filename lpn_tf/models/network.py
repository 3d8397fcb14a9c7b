"""The base class of networks: the interface that the loss and the search use."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from lpn_tf.core.constants import EOS_ID, LOG_ZERO, SOURCE_OOV_ID, TARGET_OOV_ID
from lpn_tf.layers import HistoryGates, PooledDropout, TokenDropout
from lpn_tf.layers.utils import Tensor, compute_mask_bias
from lpn_tf.models import lattice
from lpn_tf.models.lattice import Scores
from lpn_tf.preprocessing.features import Batch, SourceFeatures


class Network(keras.Model):
    """An encoder, and a decoder whose state depends only on the previous symbols.

    The marginal likelihood is exact because the state does not depend on which predictor produced
    each symbol. A subclass implements `build`, `encode`, `decode`, `initialize_cache` and
    `decode_step`. It adds its own arguments to `get_config`.

    Args:
        source_vocabulary_size: The number of word ids.
        target_vocabulary_size: The number of symbol ids.
        field_kinds: "singular" or "text", for each field.
        predictor_count: The number of copy predictors.
        hidden_dim: The size of states and word vectors.
        intermediate_dim: The size of feed-forward, attention and pointer layers.
        suppressed_symbol_ids: The symbols that the vocabulary softmax excludes.
        history_function: "f1" to "f6", or None for no history gates.
        history_word_ids: For each symbol, the word id that history produces it from, or 0.
        dropout: The dropout rate of activations.
        input_dropout: The rate at which decoder inputs become OOV. Source words have half of it.
    """

    def __init__(
        self,
        source_vocabulary_size: int,
        target_vocabulary_size: int,
        field_kinds: Sequence[str],
        predictor_count: int,
        hidden_dim: int,
        intermediate_dim: int,
        suppressed_symbol_ids: Sequence[int] = (TARGET_OOV_ID,),
        history_function: str | None = None,
        history_word_ids: Sequence[int] = (),
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.source_vocabulary_size = source_vocabulary_size
        self.target_vocabulary_size = target_vocabulary_size
        self.field_kinds, self.predictor_count = tuple(field_kinds), predictor_count
        self.hidden_dim, self.intermediate_dim = hidden_dim, intermediate_dim
        self.suppressed_symbol_ids = np.array(suppressed_symbol_ids)
        self._history_word_ids = np.array(history_word_ids, np.int32)
        self.dropout = PooledDropout(dropout, dtype=self.dtype_policy, name="dropout")
        self.word_dropout = TokenDropout(input_dropout / 2, SOURCE_OOV_ID, name="word_dropout")
        self.symbol_dropout = TokenDropout(input_dropout, TARGET_OOV_ID, name="symbol_dropout")
        # `keras.Model.history` is taken.
        self.history_gates = history_function and HistoryGates(
            source_vocabulary_size - 1, history_function, dtype=self.dtype_policy, name="history"
        )

    @abstractmethod
    def encode(self, source: SourceFeatures, start_mask: Tensor) -> tuple[Any, Tensor]:
        """Return a memory of [batch, ...] tensors, and the [batch, tokens, predictors] prior."""

    @abstractmethod
    def decode(
        self, memory: Any, symbol_ids: Tensor, keys: Tensor, is_copy_start: Tensor
    ) -> Scores:
        """Score all steps at once, given the [batch, steps] id and key of each previous symbol.

        `Scores.pointer_log_probs` is read only at the steps where `is_copy_start` holds.
        """

    @abstractmethod
    def initialize_cache(self, memory: Any) -> Any:
        """Return the state of one empty hypothesis for each record, in [batch, 1, ...] tensors."""

    @abstractmethod
    def decode_step(
        self, memory: Any, cache: Any, symbol_ids: Tensor, keys: Tensor, constants: Any
    ) -> tuple[Scores, Any]:
        """Score one step, given [batch, beam] previous symbols. Also return the new cache."""

    def compute_constants(self) -> Any:
        """Return the `constants` of `decode_step`: tensors that depend only on the weights."""
        return None

    def call(self, batch: Batch, training: bool = False) -> Tensor:
        """Return segment log-probabilities, [batch, steps, max_segment_length], for the loss."""
        _, generated, copied = self.score_segments(batch)
        return lattice.build_segment_table(generated, copied, batch)

    def score_segments(self, batch: Batch) -> tuple[Scores, Tensor, Tensor]:
        """Decode with teacher forcing. Return the scores, and `gather_segment_log_probs`."""
        source = batch.source._replace(word_id=self.word_dropout(batch.source.word_id))
        memory, prior = self.encode(source, batch.start_mask)
        symbol_ids, keys = (
            ops.pad(values[:, :-1], ((0, 0), (1, 0)), constant_values=EOS_ID)
            for values in (batch.target.symbol_id, batch.target.key)
        )
        starts = ops.stack([batch.copies.row, batch.copies.step], axis=1)
        start_counts = ops.scatter(starts, ops.ones_like(batch.copies.row), ops.shape(symbol_ids))
        scores = self.decode(memory, self.symbol_dropout(symbol_ids), keys, start_counts > 0)
        return scores, *lattice.gather_segment_log_probs(scores, prior, batch)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "source_vocabulary_size": self.source_vocabulary_size,
            "target_vocabulary_size": self.target_vocabulary_size,
            "field_kinds": list(self.field_kinds),
            "predictor_count": self.predictor_count,
            "hidden_dim": self.hidden_dim,
            "intermediate_dim": self.intermediate_dim,
            "suppressed_symbol_ids": self.suppressed_symbol_ids.tolist(),
            "history_function": self.history_gates and self.history_gates.function,
            "history_word_ids": self._history_word_ids.tolist(),
            "dropout": self.dropout.rate,
            "input_dropout": self.symbol_dropout.rate,
        }

    def build_history_gates(self, state_dim: int, context_dim: int) -> None:
        """Build the history gates, if there are any."""
        if self.history_gates:
            self.history_gates.build((None, None, state_dim), (None, None, context_dim))

    def compute_symbol_bias(self) -> Tensor:
        """Return the [symbols] logit bias that excludes `suppressed_symbol_ids`."""
        symbol_ids = np.arange(self.target_vocabulary_size)
        return compute_mask_bias(~np.isin(symbol_ids, self.suppressed_symbol_ids))

    def compute_joint_log_softmax(
        self, vocab_logits: Tensor, pointer_logits: Tensor, history_logits: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Normalize [batch, T, n] logits together, into vocab, pointer and history log-probs."""
        parts = [x for x in (vocab_logits, pointer_logits, history_logits) if x is not None]
        sizes = [-1 if part is pointer_logits else part.shape[2] for part in parts]
        vocab, pointer, *words = tf.split(ops.log_softmax(ops.concatenate(parts, 2)), sizes, axis=2)
        vocab, history = self.add_history(vocab, *words) if words else (vocab, None)
        return vocab, pointer, history

    def add_history(self, vocab_log_probs: Tensor, word_log_probs: Tensor) -> tuple[Tensor, Tensor]:
        """Add each history word's probability to its symbol's. Return the sum, and that term."""
        padded = ops.pad(word_log_probs, ((0, 0), (0, 0), (1, 0)), constant_values=LOG_ZERO)
        history = ops.take(padded, self._history_word_ids, axis=2)
        maximum = ops.stop_gradient(ops.maximum(vocab_log_probs, history))
        total = ops.exp(vocab_log_probs - maximum) + ops.exp(history - maximum)
        return maximum + ops.log(total), history

    def create_pointer_scores(
        self, vocab: Tensor, pointer: Tensor, history: Tensor | None, attention: Tensor
    ) -> Scores:
        """Return the scores of a network that chooses neither a copy's predictor nor its end."""
        predictor_logits = ops.tile(ops.zeros_like(pointer[..., :1]), [1, 1, self.predictor_count])
        return Scores(vocab, pointer, predictor_logits, ops.zeros_like(pointer), attention, history)


def compute_uniform_prior(start_mask: Tensor) -> Tensor:
    """Return the prior under which the predictors that start at a token are equally probable."""
    counts = ops.sum(ops.cast(start_mask, "float32"), axis=2, keepdims=True)
    return ops.where(start_mask, -ops.log(ops.maximum(counts, 1.0)), LOG_ZERO)
