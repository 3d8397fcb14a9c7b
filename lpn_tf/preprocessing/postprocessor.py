"""The extended vocabulary of each record, and the conversion of its ids to code."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from lpn_tf import runtime
from lpn_tf.core.constants import TARGET_OOV_ID
from lpn_tf.preprocessing.copy_candidates import CopyCandidates
from lpn_tf.preprocessing.escaping import escape_values
from lpn_tf.preprocessing.lexer import Effects
from lpn_tf.preprocessing.lookup import ConstantTable
from lpn_tf.preprocessing.record_tokenizer import hash_casefolded
from lpn_tf.preprocessing.tokenizer import pad_ragged
from lpn_tf.preprocessing.vocabulary import Vocabulary


class ExtraSymbols(NamedTuple):
    """The symbols that only a record's copies have. Tensors have shape [batch, extra symbols].

    With V symbols in the vocabulary, a record's extra symbol i has the *extended id* V + i.
    """

    value: tf.Tensor
    protection: tf.Tensor


class Postprocessor:
    """Numbers the symbols of copy candidates, and joins sequences of extended ids into code.

    Attributes:
        effects: The effect of each symbol on the lexer. An extra symbol has that of TARGET_OOV_ID,
            which is that of a letter.
    """

    def __init__(self, vocabulary: Vocabulary, symbol_table: ConstantTable) -> None:
        self._vocabulary, self._symbol_table = vocabulary, symbol_table
        texts = list(vocabulary.symbols)
        texts[TARGET_OOV_ID] = b"x"
        self.effects: Effects = vocabulary.lexer.compute_effects(texts)
        self._symbol_texts = np.array(vocabulary.symbols, object)
        with tf.init_scope():
            self._symbol_keys = hash_casefolded(tf.constant(self._symbol_texts)).numpy()

    def extend_vocabulary(
        self, candidates: CopyCandidates
    ) -> tuple[tf.Tensor, tf.Tensor, ExtraSymbols]:
        """Return each cell's extended id, the key of each extended id, and the extra symbols."""
        batch_size, is_protected = tf.shape(candidates.text)[0], candidates.protection > 0
        ids = tf.where(is_protected, TARGET_OOV_ID, self._symbol_table.lookup(candidates.text))
        cells = tf.where(tf.equal(ids, TARGET_OOV_ID))
        texts, values, protections = (
            tf.gather_nd(x, cells)
            for x in (candidates.text, candidates.value, candidates.protection)
        )
        _, spellings = tf.unique(tf.strings.join([texts, values], "\0"), tf.int64)
        identities = (cells[:, 0] * 4 + tf.cast(protections, tf.int64)) * 2**31 + spellings
        distinct, groups = tf.unique(identities)
        firsts = tf.math.unsorted_segment_min(tf.range(tf.size(groups)), groups, tf.size(distinct))
        rows = tf.cast(distinct // 2**33, tf.int32)
        extra_ids = len(self._symbol_keys) + tf.range(tf.size(rows)) - tf.searchsorted(rows, rows)
        ids = tf.tensor_scatter_nd_update(ids, cells, tf.gather(extra_ids, groups))
        columns = (
            hash_casefolded(tf.gather(texts, firsts)),
            *(tf.gather(x, firsts) for x in (values, protections)),
        )
        extra_keys, *extra = pad_ragged(columns, rows, batch_size)
        keys = tf.concat([tf.tile(self._symbol_keys[None], [batch_size, 1]), extra_keys], 1)
        return ids, keys, ExtraSymbols(*extra)

    def decode_outline(self, ids: tf.Tensor, extra: ExtraSymbols) -> tf.Tensor:
        """Like `decode`, but cheaper: the code has a letter in place of each protected copy."""
        texts, protections = self._gather_symbols(ids, extra)
        texts = tf.where(protections > 0, "x", texts)
        return tf.strings.unicode_transcode(tf.strings.reduce_join(texts, axis=2), "UTF-8", "UTF-8")

    def decode(self, ids: tf.Tensor, extra: ExtraSymbols) -> tuple[tf.Tensor, tf.Tensor]:
        """Join [batch, hypotheses, steps] extended `ids`, escaping each protected copy.

        Returns:
            The code, [batch, hypotheses], and for each step whether it could not be made safe.
        """
        texts, protections = self._gather_symbols(ids, extra)
        protected = tf.where(protections > 0)

        def escape() -> tuple[tf.Tensor, tf.Tensor]:
            lexer = self._vocabulary.lexer
            states = tf.gather_nd(self._compute_lexer_states(ids), protected)
            spellings, is_safe = escape_values(
                tf.gather_nd(texts, protected),
                tf.gather_nd(protections, protected),
                tf.gather(lexer.mode_indices, states),
                lexer,
            )
            unsafe_counts = tf.scatter_nd(
                protected, tf.cast(~is_safe, tf.int32), tf.shape(ids, tf.int64)
            )
            return tf.tensor_scatter_nd_update(texts, protected, spellings), unsafe_counts > 0

        texts, is_unsafe = runtime.run_if(tf.size(protected) > 0, escape, (texts, ids < 0))
        code = tf.strings.reduce_join(texts, axis=2)
        code = tf.strings.unicode_transcode(code, "UTF-8", "UTF-8")
        if self._vocabulary.suffix:
            code = tf.strings.regex_replace(code, f"{self._vocabulary.suffix}$", "")
        return code, is_unsafe

    def _gather_symbols(self, ids: tf.Tensor, extra: ExtraSymbols) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the unescaped text and the `Protection` of each of `ids`."""
        is_extra = ids >= len(self._symbol_texts)
        extra_indices = tf.maximum(ids - len(self._symbol_texts), 0)
        values, protections = (tf.gather(x, extra_indices, batch_dims=1) for x in extra)
        texts = tf.gather(self._symbol_texts, tf.where(is_extra, TARGET_OOV_ID, ids))
        return tf.where(is_extra, values, texts), tf.where(is_extra, protections, 0)

    def _compute_lexer_states(self, ids: tf.Tensor) -> tf.Tensor:
        """Return the lexer's state before each of [batch, hypotheses, steps] `ids`."""
        symbol_ids = tf.where(ids < len(self._symbol_texts), ids, TARGET_OOV_ID)
        next_states = tf.constant(self.effects.next_state.astype(np.uint8))

        def advance(states: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
            return tf.cast(tf.gather_nd(next_states, tf.stack([states, ids], -1)), tf.int32)

        previous_ids = tf.pad(tf.transpose(symbol_ids, [2, 0, 1]), [[1, 0], [0, 0], [0, 0]])[:-1]
        states = tf.scan(advance, previous_ids, tf.zeros_like(previous_ids[0]))
        return tf.transpose(states, [1, 2, 0])
