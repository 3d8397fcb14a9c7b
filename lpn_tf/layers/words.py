"""Word embeddings: composed from characters, or looked up in a table."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from lpn_tf.core.constants import SOURCE_OOV_ID
from lpn_tf.layers.dropout import TokenDropout
from lpn_tf.layers.recurrent import BiLSTM
from lpn_tf.layers.utils import (
    Tensor,
    build_dense,
    build_embedding,
    gather_rows,
    register_serializable,
)


@register_serializable
class C2W(keras.Layer):
    """Composes a word's vector from its characters (Ling et al. 2015).

        vector = [last forward state ; last backward state] · W + b

    It reads UTF-8 bytes, so no character is unknown, and encodes each distinct word once.

    Call arguments:
        words: Strings of any shape.

    Returns:
        [..., units]
    """

    def __init__(self, units: int, character_dim: int = 100, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.character_dim = units, character_dim
        self.supports_masking = True

    def build(self, words_shape: tuple) -> None:
        self.embedding = build_embedding(self, "character_embedding", 256, self.character_dim, 1.0)
        self.lstm = BiLSTM(self.units, dtype=self.dtype_policy, name="lstm")
        self.lstm.build((None, self.character_dim))
        self.projection = build_dense(self, "projection", 2 * self.units, self.units, 2.0, "zeros")

    def call(self, words: Tensor) -> Tensor:
        distinct_words, word_indices = tf.unique(tf.reshape(words, [-1]))
        distinct_words = tf.where(distinct_words == "", " ", distinct_words)
        lengths = tf.strings.length(distinct_words)
        characters = tf.io.decode_raw(tf.strings.reduce_join(distinct_words), tf.uint8)
        distinct_characters, character_indices = tf.unique(ops.cast(characters, "int32"))
        states = self.lstm(self.embedding(distinct_characters), lengths, character_indices)
        vectors = self.projection(self.lstm.gather_final_states(states, lengths))
        return gather_rows(vectors, ops.reshape(word_indices, ops.shape(words)))

    def compute_output_shape(self, words_shape: tuple) -> tuple:
        return *words_shape, self.units


@register_serializable
class WordLookup(keras.Layer):
    """An embedding table whose row 0 represents out-of-vocabulary words.

    In training, each occurrence of one of `singleton_ids` is replaced by 0 with probability
    `rate`, so that row 0 is trained too.

    Call arguments:
        ids: Integers of any shape.

    Returns:
        [..., units]
    """

    def __init__(
        self,
        vocabulary_size: int,
        units: int,
        singleton_ids: Sequence[int] = (),
        rate: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.vocabulary_size, self.units = vocabulary_size, units
        self.dropout = TokenDropout(rate, SOURCE_OOV_ID, name="dropout")
        self._is_singleton = np.isin(np.arange(vocabulary_size), singleton_ids)
        self.supports_masking = True

    def build(self, ids_shape: tuple) -> None:
        self.embedding = build_embedding(
            self, "word_embedding", self.vocabulary_size, self.units, 0.5
        )

    def call(self, ids: Tensor, training: bool = False) -> Tensor:
        if training:
            ids = ops.where(gather_rows(self._is_singleton, ids), self.dropout(ids), ids)
        return self.embedding(ids)

    def compute_output_shape(self, ids_shape: tuple) -> tuple:
        return *ids_shape, self.units
