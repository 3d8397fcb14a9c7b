"""From field values to source features and copy candidates, in the graph."""

from typing import NamedTuple

import tensorflow as tf

from lpn_tf.core.constants import SOURCE_OOV_ID, TARGET_OOV_ID
from lpn_tf.core.schema import Schema
from lpn_tf.data.tape import Tokens, shift_left
from lpn_tf.preprocessing.copy_candidates import CopyCandidates, build_copy_candidates
from lpn_tf.preprocessing.features import SHAPE_RADICES, SourceFeatures
from lpn_tf.preprocessing.field_profile import ProfileMatcher, ValueFlags
from lpn_tf.preprocessing.lookup import ConstantTable
from lpn_tf.preprocessing.tokenizer import fold_quotes, normalize_values, pad_ragged, tokenize
from lpn_tf.preprocessing.vocabulary import Vocabulary


class TokenizedRecords(NamedTuple):
    """A batch of records, or one record with the batch axis removed."""

    source: SourceFeatures
    candidates: CopyCandidates
    flags: ValueFlags


def hash_casefolded(texts: tf.Tensor) -> tf.Tensor:
    """Return a positive hash of each string that ignores case."""
    # Folding to upper case also makes ß equal to SS.
    folded = tf.strings.upper(texts, "utf-8")
    return tf.cast(tf.strings.to_hash_bucket_fast(folded, 2**31 - 2), tf.int32) + 1


class RecordTokenizer:
    """Holds a vocabulary's lookup tables, and tokenizes records with them."""

    def __init__(self, schema: Schema, vocabulary: Vocabulary) -> None:
        self._schema, self._vocabulary = schema, vocabulary
        is_pieces = vocabulary.level == "pieces"
        self._matcher = ProfileMatcher(vocabulary.field_profiles, vocabulary.lexer, is_pieces)
        word_ids = {word: i for i, word in enumerate(vocabulary.words, 1)}
        self.word_table = ConstantTable(word_ids, SOURCE_OOV_ID)
        self.symbol_table = ConstantTable(vocabulary.symbol_ids, TARGET_OOV_ID)

    def normalize(self, values: tf.Tensor) -> tf.Tensor:
        """Normalize a [batch, fields] tensor of valid UTF-8."""
        # Rewrites and source code need straight quotes and ordinary spaces.
        folded_fields = [
            bool(field.rewrites or {*profile.verbatim_characters} & {*"'\""})
            or not profile.keeps_original
            for field, profile in zip(
                self._schema.fields, self._vocabulary.field_profiles, strict=True
            )
        ]
        return normalize_values(values, self._schema, folded_fields, self._vocabulary.fold_quotes)

    def __call__(self, originals: tf.Tensor) -> TokenizedRecords:
        """Tokenize a [batch, fields] string tensor into padded [batch, length] tensors."""
        (source, candidates, flags), token_rows, cell_rows = self.tokenize_flat(originals)
        batch_size = tf.shape(originals)[0]
        return TokenizedRecords(
            pad_ragged(source, token_rows, batch_size),
            pad_ragged(candidates, cell_rows, batch_size),
            flags,
        )

    def tokenize_flat(self, originals: tf.Tensor) -> tuple[TokenizedRecords, tf.Tensor, tf.Tensor]:
        """Return the tokens and the cells of all records as vectors, and the row of each."""
        vocabulary = self._vocabulary
        originals = tf.strings.unicode_transcode(originals, "UTF-8", "UTF-8")
        values = self.normalize(originals)
        is_pieces = vocabulary.level == "pieces"
        tokens = tokenize(values, self._schema, vocabulary.piece_pattern if is_pieces else None)
        token_flags, value_flags, exact_values = self._matcher(originals, values, tokens)
        tokens, candidates = build_copy_candidates(
            tokens,
            token_flags,
            exact_values,
            vocabulary.predictor_field_mask,
            vocabulary.field_profiles,
            split_bytes=vocabulary.level == "bytes",
        )
        keys = hash_casefolded(tokens.text)
        words = fold_quotes(tokens.lower) if vocabulary.fold_quotes else tokens.lower
        source = SourceFeatures(
            text=tokens.text,
            word_id=self.word_table.lookup(words),
            key=keys,
            field_id=tokens.field + 1,
            position=tokens.position,
            shape_id=_compute_shape_ids(tokens, keys),
        )
        if suffix := vocabulary.suffix:
            candidates = candidates._replace(
                text=candidates.text + suffix, value=candidates.value + suffix
            )
        rows = tf.gather(tokens.row, candidates.token)
        candidates = candidates._replace(token=candidates.token - tf.searchsorted(tokens.row, rows))
        return TokenizedRecords(source, candidates, value_flags), tokens.row, rows


def _compute_shape_ids(tokens: Tokens, keys: tf.Tensor) -> tf.Tensor:
    # A script without case counts as lower case, so that a new script has a known shape.
    is_lower, is_upper = tf.equal(tokens.text, tokens.lower), tf.equal(tokens.text, tokens.upper)
    letter_class = tf.where(is_lower, 3, tf.where(is_upper, 4, 5))
    character_class = tf.where(
        tokens.alphanumeric,
        tf.where(tf.strings.regex_full_match(tokens.text, r"\pN+"), 2, letter_class),
        tf.minimum(tf.strings.length(tokens.text), 1),
    )
    starts_line = (tokens.position == 0) | tf.strings.regex_full_match(tokens.space, r"\s*\n\s*")
    space_before = tf.where(starts_line, 2, tf.minimum(tf.strings.length(tokens.space), 1))

    indices = tf.range(tf.size(keys))
    _, groups = tf.unique(tf.cast(tokens.row, tf.int64) * 2**31 + tf.cast(keys, tf.int64))
    first = tf.gather(tf.math.unsorted_segment_min(indices, groups, tf.size(keys)), groups)
    repetition = tf.where(first < indices - tokens.position, 2, tf.cast(first < indices, tf.int32))
    repetition *= tf.cast(tokens.alphanumeric, tf.int32)

    is_quoted = tf.cast(tokens.quoted, tf.int32)
    digits = (character_class, space_before, shift_left(space_before, 2), is_quoted, repetition)
    shape_ids = digits[0]
    for digit, radix in zip(digits[1:], SHAPE_RADICES[1:], strict=True):
        shape_ids = shape_ids * radix + digit
    return shape_ids
