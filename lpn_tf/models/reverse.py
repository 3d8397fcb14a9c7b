"""The reverse model, which reranks outputs by how well they explain their record."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from lpn_tf.core.constants import SOURCE_OOV_ID
from lpn_tf.layers import PooledDropout, TokenDropout
from lpn_tf.layers.transformer import (
    average_by_key,
    build_blocks,
    compute_causal_bias,
    normalize_rms,
    run_encoder,
)
from lpn_tf.layers.utils import (
    Tensor,
    build_dense,
    build_embedding,
    cast_to_float32,
    compute_mask_bias,
    matmul_transposed,
    register_serializable,
    slice_steps,
)
from lpn_tf.preprocessing.features import SourceFeatures, TargetFeatures

_OOV_WORD_FRACTION = 1e-3
"""The fraction of the OOV probability that any one word gets, so that copying it is preferred."""
_EMBEDDING_SCALE, _NUM_DECODER_LAYERS = 5, 2


@register_serializable
class ReverseModel(keras.Model):
    """P(record | code), by a Transformer that reads the code and predicts the record's tokens.

    A network can be confident of code that omits a part of the record, and this model then finds
    that part improbable. For each token it predicts the field, and then generates the word or
    points at a symbol with the same key. Field 0 ends the record.

        P(record | code) = Π_i P(field_i | tokens before i, code)
                               · P(word_i | field_i, tokens before i, code)

    Its arguments are those of `TransformerNetwork`.
    """

    def __init__(
        self,
        source_vocabulary_size: int,
        target_vocabulary_size: int,
        field_count: int,
        hidden_dim: int,
        intermediate_dim: int,
        num_encoder_layers: int = 2,
        num_heads: int = 4,
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.source_vocabulary_size = source_vocabulary_size
        self.target_vocabulary_size = target_vocabulary_size
        self.field_count, self.hidden_dim = field_count, hidden_dim
        self.intermediate_dim, self.num_heads = intermediate_dim, num_heads
        self.num_encoder_layers = num_encoder_layers
        self.dropout = PooledDropout(dropout, dtype=self.dtype_policy, name="dropout")
        self.word_dropout = TokenDropout(input_dropout, SOURCE_OOV_ID, name="word_dropout")

    def build(self, source_shape: Any = None) -> None:
        dim, word_count = self.hidden_dim, self.source_vocabulary_size
        self.symbol_embedding, self.word_embedding, self.field_embedding = (
            build_embedding(self, f"{name}_embedding", size, dim, 0.1)
            for name, size in (
                ("symbol", self.target_vocabulary_size),
                ("word", word_count),
                ("field", self.field_count + 1),
            )
        )
        initializer = keras.initializers.RandomNormal(0, 0.3)
        self.depthwise_kernel = self.add_weight((4, dim), initializer, name="depthwise_kernel")
        self.word_bias = self.add_weight((word_count,), "zeros", name="word_bias")
        block_arguments = {
            "intermediate_dim": self.intermediate_dim,
            "num_heads": self.num_heads,
            "dropout": self.dropout.rate,
            "dtype": self.dtype_policy,
        }
        self.encoder = build_blocks("encoder", self.num_encoder_layers, dim, **block_arguments)
        self.decoder = build_blocks("decoder", _NUM_DECODER_LAYERS, dim, **block_arguments)
        self.field_head = build_dense(self, "field_head", dim, self.field_count + 1, 0.7)
        self.word_head = build_dense(self, "word_head", dim, 2 * dim, 0.7)

    def call(
        self, source: SourceFeatures, target: TargetFeatures, training: bool = False
    ) -> Tensor:
        """Return log P(source | target), [batch]."""
        (batch_size, step_count), dim = ops.shape(target.mask), self.hidden_dim
        symbols = _EMBEDDING_SCALE * self.symbol_embedding(target.symbol_id)
        symbols = self.dropout(symbols * ops.cast(target.mask, symbols.dtype)[..., None])
        memory_rows = run_encoder(self.encoder, symbols, target.mask, self.depthwise_kernel)
        memory = ops.reshape(memory_rows, (batch_size, step_count, dim))
        symbol_keys = ops.where(target.mask, target.key, -1)[:, None]
        memory_bias = compute_mask_bias(target.mask)[:, None]

        word_ids, field_ids, keys = (
            ops.pad(x, ((0, 0), (0, 1))) for x in (source.word_id, source.field_id, source.key)
        )
        fields = _EMBEDDING_SCALE * self.field_embedding(field_ids)
        tokens = _EMBEDDING_SCALE * self.word_embedding(self.word_dropout(word_ids)) + fields
        tokens += average_by_key(keys, symbol_keys, memory)
        token_count = ops.shape(word_ids)[1]
        previous_tokens = slice_steps(ops.pad(tokens, ((0, 0), (1, 0), (0, 0))), 0, token_count)
        rows = ops.reshape(self.dropout(previous_tokens), (-1, dim))
        bias = compute_causal_bias(token_count, self.num_heads)
        for block in self.decoder:
            cache = block.compute_cross_attention_cache(memory_rows, batch_size)
            rows, _, _ = block.decode(rows, batch_size, bias, cache, memory_bias[:, None])
        states = ops.reshape(normalize_rms(rows), (batch_size, -1, dim))

        field_log_probs = ops.log_softmax(cast_to_float32(self.field_head(states)))
        field_terms = tf.gather(field_log_probs, field_ids, batch_dims=2)
        outputs, queries = ops.split(self.word_head(states + fields), 2, axis=2)
        word_logits = ops.matmul(outputs, ops.transpose(self.word_embedding.embeddings))
        word_logits = cast_to_float32(word_logits) + cast_to_float32(self.word_bias)
        pointer_logits = (
            cast_to_float32(matmul_transposed(queries, memory)) * dim**-0.5 + memory_bias
        )
        generated = tf.gather(word_logits, word_ids[..., None], batch_dims=2)
        generated += ops.log(ops.where(word_ids == SOURCE_OOV_ID, _OOV_WORD_FRACTION, 1.0))[
            ..., None
        ]
        copied = pointer_logits + compute_mask_bias(keys[..., None] == symbol_keys)
        word_terms = ops.logsumexp(ops.concatenate([generated, copied], 2), 2)
        word_terms -= ops.logsumexp(ops.concatenate([word_logits, pointer_logits], 2), 2)

        is_open = ops.pad(source.field_id, ((0, 0), (1, 0)), constant_values=1) > 0
        terms = ops.where(is_open, field_terms, 0.0) + ops.where(field_ids > 0, word_terms, 0.0)
        return ops.sum(terms, 1)
