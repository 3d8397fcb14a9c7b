"""The network of the LPN paper, with its ablations."""

from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from lpn_tf import layers
from lpn_tf.layers.utils import (
    Tensor,
    compute_mask_bias,
    compute_selection_matrix,
    register_serializable,
)
from lpn_tf.models.lattice import Scores
from lpn_tf.models.lstm import LstmNetwork, LstmState
from lpn_tf.models.network import compute_uniform_prior
from lpn_tf.preprocessing.features import SourceFeatures


class Memory(NamedTuple):
    """An encoded record."""

    vectors: Tensor  # [batch, tokens, hidden_dim]: f(x)
    keys: Tensor  # [batch, tokens, intermediate_dim], or without attention a summary of the record
    attention_bias: Tensor  # [batch, 1, tokens]
    in_field: Tensor  # [batch, fields, tokens]: whether a token can be copied from a field
    pointer_caches: tuple  # The result of `CopyText.compute_cache` for each text field


@register_serializable
class RecurrentNetwork(LstmNetwork):
    """C2W, a Bi-LSTM for each text field, structured attention, and a predictor for each field.

    Symbols are generated from h_t. The pointers and the choice of predictor read [h_t ; z_t].
    History is one more predictor to choose.

    Args:
        use_c2w: Whether words are composed from characters, and not looked up.
        use_attention: If False, z is the sum of the final states of a Bi-LSTM over all tokens.
        use_copy: Whether text fields have pointers.
        use_initial_context: Whether z_0 = attend(0). If False, z_0 = 0, and a generated first
            symbol cannot depend on the record.
    """

    def __init__(
        self,
        use_c2w: bool = True,
        use_attention: bool = True,
        use_copy: bool = True,
        use_initial_context: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.use_c2w, self.use_attention, self.use_copy = use_c2w, use_attention, use_copy
        self.use_initial_context = use_initial_context
        self._generator_count = 2 if self.history_gates else 1

    def build(self, batch_shape: Any = None) -> None:
        dim = self.hidden_dim
        vectors, query = (None, None, dim), (None, None, 2 * dim)

        def build_layer(
            name: str, layer_class: type, arguments: tuple, *shapes: Any
        ) -> keras.Layer:
            layer = layer_class(*arguments, dtype=self.dtype_policy, name=name)
            layer.build(*shapes)
            return layer

        if self.use_c2w:
            self.words = build_layer("c2w", layers.C2W, (dim, self.embedding_dim), (None, None))
        else:
            arguments = (self.source_vocabulary_size, dim, self.singleton_ids)
            self.words = build_layer("words", layers.WordLookup, arguments, (None, None))
        self.fields = build_layer("fields", layers.FieldEncoder, (self.field_kinds, dim), vectors)
        scorer = (self.intermediate_dim,)
        if self.use_attention:
            self.attention = build_layer(
                "attention", layers.StructuredAttention, scorer, vectors, vectors
            )
        else:
            self.summary_encoder = build_layer("summary", layers.BiLSTM, (dim,), vectors)
        self.build_decoder(dim)
        symbols = (self.target_vocabulary_size, self.suppressed_symbol_ids.tolist())
        self.generate = build_layer("generate", layers.Generate, symbols, vectors)
        predictor_count = self._generator_count + len(self.field_kinds)
        self.select = build_layer("select", layers.SelectPredictor, (predictor_count,), query)
        self.copy_singular = build_layer("copy_singular", layers.CopySingular, (), (None, None))
        self.copy_text = {
            str(index): build_layer(f"copy_text_{index}", layers.CopyText, scorer, query, vectors)
            for index, kind in enumerate(self.field_kinds)
            if kind == "text" and self.use_copy
        }
        self.build_history_gates(dim, dim)

    def get_config(self) -> dict[str, Any]:
        names = ("use_c2w", "use_attention", "use_copy", "use_initial_context")
        return super().get_config() | {name: getattr(self, name) for name in names}

    def get_query_projection(self) -> Any:
        return self.attention.project_query if self.use_attention else None

    def encode(self, source: SourceFeatures, start_mask: Tensor) -> tuple[Memory, Tensor]:
        vectors = self.words(source.text if self.use_c2w else source.word_id)
        vectors = self.dropout(self.fields(self.dropout(vectors), source.field_id))
        mask = source.field_id > 0
        if self.use_attention:
            keys = self.attention.project_keys(vectors)
        else:
            _, final_states = self.summary_encoder.encode_padded(vectors, mask)
            keys = ops.add(*ops.split(final_states[:, None], 2, axis=2))
        field_ids = np.arange(1, len(self.field_kinds) + 1, dtype=np.int32)[:, None]
        in_field = ops.equal(field_ids, source.field_id[:, None]) & ops.any(start_mask, 2)[:, None]
        pointer_caches = tuple(
            pointer.compute_cache(vectors, in_field[:, int(index)])
            for index, pointer in self.copy_text.items()
        )
        memory = Memory(vectors, keys, compute_mask_bias(mask)[:, None], in_field, pointer_caches)
        return memory, compute_uniform_prior(start_mask)

    def initialize_cache(self, memory: Memory) -> LstmState:
        shape = (ops.shape(memory.attention_bias)[0], 1, self.hidden_dim)
        context = zeros = ops.zeros(shape, self.compute_dtype)
        if self.use_initial_context:
            context, _ = self.compute_attention(memory, self.project_query(zeros))
        return LstmState(zeros, zeros, context)

    def compute_attention(self, memory: Memory, projected_query: Tensor) -> tuple[Tensor, Tensor]:
        bias = memory.attention_bias
        if self.use_attention:
            return self.attention.attend(projected_query, memory.vectors, memory.keys, bias)
        zeros = ops.zeros_like(projected_query[..., :1])
        return memory.keys + zeros, ops.softmax(ops.add(bias, zeros))

    def compute_scores(
        self, memory: Memory, query: Tensor, attention: Tensor, is_copy_start: Tensor = None
    ) -> Scores:
        count = self._generator_count
        is_available = ops.pad(
            ops.any(memory.in_field, 2), ((0, 0), (count, 0)), constant_values=True
        )
        selected = self.select(query, is_available)

        is_singular = np.equal(self.field_kinds, "singular")[:, None]
        pointer = self.copy_singular(ops.any(memory.in_field & is_singular, 1))
        pointer_query = query
        if is_copy_start is not None:
            selection = compute_selection_matrix(is_copy_start, "float32")
            pointer_query = ops.matmul(ops.cast(selection, query.dtype), query)
        for layer, cache in zip(self.copy_text.values(), memory.pointer_caches, strict=True):
            log_probs = layer.compute_log_probs(pointer_query, *cache)
            if is_copy_start is not None:
                log_probs = ops.matmul(ops.swapaxes(selection, 1, 2), log_probs)
            pointer = ops.maximum(pointer, log_probs)
        pointer += ops.matmul(selected[..., count:], ops.cast(memory.in_field, "float32"))

        state, context = ops.split(query, 2, axis=2)
        vocab, history = selected[..., :1] + self.generate(state), None
        if self.history_gates:
            words = selected[..., 1:2] + ops.log_softmax(self.history_gates(state, context, state))
            vocab, history = self.add_history(vocab, words)
        return self.create_pointer_scores(vocab, pointer, history, attention)
