"""An embedding of tokens by frozen, pretrained word vectors."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from lpn_tf.data.word_vectors import WORD_VECTOR_DIM
from lpn_tf.layers import PooledDropout, TokenDropout
from lpn_tf.layers.utils import Tensor, build_dense, register_serializable
from lpn_tf.preprocessing.lookup import ConstantTable

_WORD_DROPOUT = 0.05
"""The fraction of tokens that train without a vector, as a value that is no known word has none."""
_INITIAL_SCALE = 0.03


@register_serializable
class PretrainedEmbedding(keras.Layer):
    """Maps [batch, tokens] strings to [batch, tokens, output_dim]: vectors[word] · W, or 0.

    Only W is trained, so what it learns of one word extends to similar words that training lacks.
    `vectors` is [words, WORD_VECTOR_DIM], and is zero until it is assigned.
    """

    def __init__(
        self, words: Sequence[str], output_dim: int, dropout: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.words, self.output_dim = tuple(words), output_dim
        self._table = ConstantTable({word: index for index, word in enumerate(words)}, -1)
        self.word_dropout = TokenDropout(_WORD_DROPOUT, -1, name="word_dropout")
        self.dropout = PooledDropout(dropout, dtype=self.dtype_policy, name="dropout")

    def build(self, tokens_shape: Any = None) -> None:
        shape = len(self.words), WORD_VECTOR_DIM
        self.vectors = self.add_weight(shape, "zeros", trainable=False, name="vectors")
        self.projection = build_dense(
            self, "projection", WORD_VECTOR_DIM, self.output_dim, _INITIAL_SCALE
        )

    def call(self, tokens: Tensor, training: bool = False) -> Tensor:
        ids = self.word_dropout(self._table.lookup(tf.strings.lower(tokens, "utf-8")))
        vectors = ops.cast(tf.gather(self.vectors, ops.maximum(ids, 0)), self.compute_dtype)
        return self.projection(self.dropout(vectors * ops.cast(ids >= 0, vectors.dtype)[..., None]))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "words": list(self.words),
            "output_dim": self.output_dim,
            "dropout": self.dropout.rate,
        }
