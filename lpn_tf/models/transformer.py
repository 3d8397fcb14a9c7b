"""The network of `lpn-plus`."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from lpn_tf.layers.transformer import (
    average_by_key,
    build_blocks,
    compute_alibi_slopes,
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
from lpn_tf.models.lattice import Scores
from lpn_tf.models.network import Network
from lpn_tf.models.pretrained_embedding import PretrainedEmbedding
from lpn_tf.preprocessing.features import SHAPE_RADICES, SourceFeatures

_MAX_POSITIONS = 32
"""Later positions in a field share one embedding. The ALiBi bias still distinguishes them."""
_POINTER_DIM, _STOP_DIM = 64, 32
_SOURCE_SCALE, _TARGET_SCALE = 5, 7
_MAX_LOGIT = 10.0
_SHAPE_DIGITS = np.unravel_index(np.arange(math.prod(SHAPE_RADICES)), SHAPE_RADICES)
_SHAPE_ROWS = np.stack(_SHAPE_DIGITS, 1) + np.cumsum((0, *SHAPE_RADICES[:-1]))
"""For each shape id, the embedding row of each of its digits."""


class Memory(NamedTuple):
    """An encoded record."""

    cross_attention_caches: tuple  # Keys and values for each decoder block
    attention_bias: Tensor  # [batch, 1, 1, tokens]
    token_keys: Tensor  # [batch, 1, tokens]
    token_vectors: Tensor  # [batch, tokens, hidden_dim]: added to the input of a matching symbol
    pointer_keys: Tensor  # [batch, tokens, _POINTER_DIM]
    pointer_bias: Tensor  # [batch, 1, tokens]
    stop_keys: Tensor  # [batch, tokens, _STOP_DIM]
    prior_weights: Tensor  # [batch, tokens, predictors]: exp(prior)


class Cache(NamedTuple):
    """The decoder's state."""

    previous_inputs: tuple  # The last two inputs, each [batch, beam, hidden_dim]
    self_attention: tuple  # Keys and values for each block, [batch, beam, steps, head_dim]


@register_serializable
class TransformerNetwork(Network):
    """A Transformer over all fields, with one softmax over symbols and tokens.

    A token is the sum of the embeddings of its word, field, position and shape, and of a
    `PretrainedEmbedding` if there are `pretrained_words`. A decoder input is its symbol's embedding
    plus the mean encoding of the tokens with the same spelling, so that an OOV word is represented
    by its context in the record. Both sides apply a depthwise convolution and ALiBi, so the network
    generalizes to unseen lengths.

    After pointing at token i on step t, it chooses a predictor that can start there:

        P(p | i, t) ∝ exp(predictor_logits[t, p] + prior[i, p])
    """

    def __init__(
        self,
        num_encoder_layers: int = 2,
        num_decoder_layers: int = 3,
        num_heads: int = 4,
        pretrained_words: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_encoder_layers, self.num_decoder_layers = num_encoder_layers, num_decoder_layers
        self.num_heads, self.pretrained_embedding = num_heads, None
        if pretrained_words:
            self.pretrained_embedding = PretrainedEmbedding(
                pretrained_words,
                self.hidden_dim,
                self.dropout.rate,
                dtype=self.dtype_policy,
                name="pretrained",
            )

    def build(self, batch_shape: Any = None) -> None:
        dim, symbol_count = self.hidden_dim, self.target_vocabulary_size
        (
            self.word_embedding,
            self.field_embedding,
            self.position_embedding,
            self.shape_embedding,
            self.symbol_embedding,
        ) = (
            build_embedding(self, f"{name}_embedding", size, dim, stddev)
            for name, size, stddev in (
                ("word", self.source_vocabulary_size, 0.1),
                ("field", len(self.field_kinds) + 1, 0.1),
                ("position", _MAX_POSITIONS, 0.03),
                ("shape", sum(SHAPE_RADICES), 0.03),
                ("symbol", symbol_count, 0.1),
            )
        )
        self.symbol_bias = self.add_weight((symbol_count,), "zeros", name="symbol_bias")
        self.source_depthwise_kernel, *self.target_depthwise_kernels = (
            self.add_weight(shape, keras.initializers.RandomNormal(0, 0.3), name=name)
            for name, shape in (
                ("source_depthwise_kernel", (4, dim)),
                ("target_depthwise_kernel_1", (dim,)),
                ("target_depthwise_kernel_2", (dim,)),
            )
        )
        block_arguments = {
            "intermediate_dim": self.intermediate_dim,
            "num_heads": self.num_heads,
            "dropout": self.dropout.rate,
            "dtype": self.dtype_policy,
        }
        self.encoder = build_blocks("encoder", self.num_encoder_layers, dim, **block_arguments)
        self.decoder = build_blocks("decoder", self.num_decoder_layers, dim, **block_arguments)
        head_dim = dim + _POINTER_DIM + _STOP_DIM + self.predictor_count
        self.token_head = build_dense(self, "token_head", dim, head_dim, 0.7)
        self.step_head = build_dense(self, "step_head", dim, head_dim, 0.7)
        self.build_history_gates(dim, dim)
        if self.pretrained_embedding:
            self.pretrained_embedding.build()

    def encode(self, source: SourceFeatures, start_mask: Tensor) -> tuple[Memory, Tensor]:
        batch_size, mask = ops.shape(source.word_id)[0], source.field_id > 0
        inputs = (
            self.word_embedding(source.word_id)
            + self.field_embedding(source.field_id)
            + self.position_embedding(ops.minimum(source.position, _MAX_POSITIONS - 1))
            + self._embed_shapes(source.shape_id)
        )
        if self.pretrained_embedding:
            inputs += self.pretrained_embedding(source.text)
        inputs = self.dropout(inputs * (_SOURCE_SCALE * ops.cast(mask, inputs.dtype)[..., None]))
        rows = run_encoder(self.encoder, inputs, mask, self.source_depthwise_kernel)

        vectors, pointer_keys, stop_keys, prior = self._split_head(
            self.token_head(rows), batch_size
        )
        prior = _soft_cap(prior) + compute_mask_bias(start_mask)
        memory = Memory(
            cross_attention_caches=tuple(
                block.compute_cross_attention_cache(rows, batch_size) for block in self.decoder
            ),
            attention_bias=compute_mask_bias(mask)[:, None, None],
            token_keys=ops.where(mask, source.key, -1)[:, None],
            token_vectors=vectors,
            pointer_keys=pointer_keys * _POINTER_DIM**-0.5,
            pointer_bias=compute_mask_bias(ops.any(start_mask, 2))[:, None],
            stop_keys=stop_keys * _STOP_DIM**-0.5,
            prior_weights=ops.exp(prior),
        )
        return memory, prior

    def decode(
        self, memory: Memory, symbol_ids: Tensor, keys: Tensor, is_copy_start: Tensor
    ) -> Scores:
        inputs = self.dropout(self._embed_symbols(memory, symbol_ids, keys))
        padded, length = ops.pad(inputs, ((0, 0), (2, 0), (0, 0))), ops.shape(symbol_ids)[1]
        previous_inputs = tuple(slice_steps(padded, start, length) for start in (1, 0))
        cache = Cache(previous_inputs, (None,) * len(self.decoder))
        bias = compute_causal_bias(length, self.num_heads)
        return self._run_decoder(memory, inputs, cache, bias, self.compute_constants())[0]

    def initialize_cache(self, memory: Memory) -> Cache:
        shape = (ops.shape(memory.attention_bias)[0], 1)
        empty = ops.zeros((*shape, 0, self.hidden_dim // self.num_heads), self.compute_dtype)
        zeros = ops.zeros((*shape, self.hidden_dim), self.compute_dtype)
        return Cache((zeros, zeros), ((empty, empty),) * len(self.decoder))

    def decode_step(
        self, memory: Memory, cache: Cache, symbol_ids: Tensor, keys: Tensor, constants: tuple
    ) -> tuple[Scores, Cache]:
        offsets = cast_to_float32(tf.range(-ops.shape(cache.self_attention[0][0])[2], 1))
        bias = compute_alibi_slopes(self.num_heads)[:, None] * offsets
        inputs = self._embed_symbols(memory, symbol_ids, keys)
        return self._run_decoder(memory, inputs, cache, bias, constants)

    def compute_constants(self) -> tuple[Tensor, Tensor]:
        """Return the kernel and bias of the vocabulary logits. The kernel is tied to the inputs."""
        kernel = ops.cast(ops.transpose(self.symbol_embedding.embeddings), self.compute_dtype)
        return kernel, cast_to_float32(self.symbol_bias) + self.compute_symbol_bias()

    def get_config(self) -> dict[str, Any]:
        names = ("num_encoder_layers", "num_decoder_layers", "num_heads")
        words = list(self.pretrained_embedding.words) if self.pretrained_embedding else []
        config = super().get_config() | {"pretrained_words": words}
        return config | {name: getattr(self, name) for name in names}

    def _embed_shapes(self, shape_ids: Tensor) -> Tensor:
        """Return the sum of the embeddings of the digits of each shape id."""
        multi_hot = np.eye(sum(SHAPE_RADICES), dtype=np.float32)[_SHAPE_ROWS].sum(1)
        vectors = ops.matmul(
            tf.gather(multi_hot, ops.reshape(shape_ids, (-1,))), self.shape_embedding.embeddings
        )
        return ops.reshape(
            ops.cast(vectors, self.compute_dtype), (*ops.shape(shape_ids), self.hidden_dim)
        )

    def _embed_symbols(self, memory: Memory, symbol_ids: Tensor, keys: Tensor) -> Tensor:
        source_vectors = average_by_key(keys, memory.token_keys, memory.token_vectors)
        return _TARGET_SCALE * self.symbol_embedding(symbol_ids) + source_vectors

    def _run_decoder(
        self, memory: Memory, inputs: Tensor, cache: Cache, bias: Tensor, constants: tuple
    ) -> tuple[Scores, Cache]:
        batch_size, dim = ops.shape(inputs)[0], self.hidden_dim
        convolved = inputs
        for kernel, previous in zip(
            self.target_depthwise_kernels, cache.previous_inputs, strict=True
        ):
            convolved += ops.cast(kernel, inputs.dtype) * previous
        rows, block_caches, attentions = ops.reshape(convolved, (-1, dim)), [], []
        for block, cross_cache, block_cache in zip(
            self.decoder, memory.cross_attention_caches, cache.self_attention, strict=True
        ):
            rows, block_cache, weights = block.decode(
                rows, batch_size, bias, cross_cache, memory.attention_bias, block_cache
            )
            block_caches.append(block_cache)
            attentions.append(weights)

        rows, attention = normalize_rms(rows), ops.mean(ops.concatenate(attentions, 1), 1)
        history_logits = None
        if self.history_gates:
            states = ops.reshape(rows, (batch_size, -1, dim))
            context = ops.matmul(attention, memory.token_vectors)
            history_logits = self.history_gates(states, context, states)
        outputs, pointer_queries, stop_queries, predictor_logits = self._split_head(
            self.step_head(rows), batch_size
        )
        output_kernel, output_bias = constants
        vocab_logits = cast_to_float32(ops.matmul(ops.reshape(outputs, (-1, dim)), output_kernel))
        vocab_logits = tf.nn.bias_add(vocab_logits, output_bias)
        pointer_logits = cast_to_float32(matmul_transposed(pointer_queries, memory.pointer_keys))
        vocab, pointer, history = self.compute_joint_log_softmax(
            ops.reshape(vocab_logits, (batch_size, -1, self.target_vocabulary_size)),
            pointer_logits + memory.pointer_bias,
            history_logits,
        )
        predictor_logits = _soft_cap(predictor_logits)
        normalizers = matmul_transposed(ops.exp(predictor_logits), memory.prior_weights)
        scores = Scores(
            vocab_log_probs=vocab,
            pointer_log_probs=pointer - ops.log(normalizers + 1e-20),
            predictor_logits=predictor_logits,
            stop_logits=cast_to_float32(matmul_transposed(stop_queries, memory.stop_keys)),
            attention=attention,
            history_log_probs=history,
        )
        return scores, Cache((inputs, cache.previous_inputs[0]), tuple(block_caches))

    def _split_head(self, rows: Tensor, batch_size: Tensor) -> list[Tensor]:
        sizes = [self.hidden_dim, _POINTER_DIM, _STOP_DIM, self.predictor_count]
        return tf.split(ops.reshape(rows, (batch_size, -1, sum(sizes))), sizes, axis=2)


def _soft_cap(logits: Tensor) -> Tensor:
    """Bound `logits`, so that the product of their exponentials cannot overflow float32."""
    return _MAX_LOGIT * ops.tanh(cast_to_float32(logits) * (1 / _MAX_LOGIT))
