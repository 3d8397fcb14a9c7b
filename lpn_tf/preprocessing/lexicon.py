"""IBM Model 1 from the symbols of code to the words of its record.

With S the distinct symbols of the code, of which EOS_ID serves as the null word:

    P(record | code) = Π_i (Σ_{s in S} t(word_i | s) + 0.3 · [the code has token i]) / |S|

It ranks down an output that leaves a word unexplained, or that has a symbol which explains nothing.
Unlike a network, it is accurate after a few hundred examples and takes seconds to train.
"""

from collections.abc import Sequence
from itertools import batched

import numpy as np
import tensorflow as tf
from scipy import sparse

from lpn_tf.preprocessing.features import (
    ID_COLUMN,
    KEY_COLUMN,
    ExampleFeatures,
    SourceFeatures,
    TargetFeatures,
)

type Lexicon = Sequence[Sequence[Sequence[float]]]
"""For each word id, the pairs [symbol id, t(word | symbol)] that most often explain the word."""

_COPY_PROB, _MIN_WORD_PROB = 0.3, 1e-4
_SYMBOLS_PER_WORD = 32
_MIN_EXPECTED_COUNT = 0.05
_ITERATION_COUNT = 5
_MAX_EXAMPLES, _CHUNK_SIZE = 8_192, 1_024


def learn_lexicon(
    examples: Sequence[ExampleFeatures], word_count: int, symbol_count: int
) -> Lexicon:
    """Estimate t by expectation maximization, for `word_count` and `symbol_count` ids."""
    examples = examples[:: len(examples) // _MAX_EXAMPLES + 1]
    chunks = [
        _index_examples(chunk, symbol_count)
        for chunk in batched(examples, _CHUNK_SIZE, strict=False)
    ]
    probs = np.full((symbol_count, word_count), 1 / word_count, np.float32)
    for _ in range(_ITERATION_COUNT):
        counts = np.zeros_like(probs)
        for presence, rows, word_ids, is_copied in chunks:
            totals = (presence @ probs)[rows, word_ids] + np.float32(_COPY_PROB) * is_copied
            shape = presence.shape[0], word_count
            weights = sparse.csr_array((1 / (totals + 1e-9), (rows, word_ids)), shape)
            counts += (presence.T @ weights).toarray()
        counts *= probs
        # The 1 keeps a rare symbol from explaining every word beside it.
        probs = counts / (counts.sum(1, keepdims=True) + 1)
    lexicon = []
    for word_counts, word_probs in zip(counts.T, probs.T, strict=True):
        ids = np.flatnonzero(word_counts >= _MIN_EXPECTED_COUNT)
        ids = ids[np.argsort(-word_counts[ids], kind="stable")[:_SYMBOLS_PER_WORD]]
        lexicon.append([[i, float(f"{word_probs[i]:.2g}")] for i in ids.tolist()])
    return lexicon


def compute_lexical_log_probs(
    lexicon: Lexicon, symbol_count: int, source: SourceFeatures, target: TargetFeatures
) -> tf.Tensor:
    """Return log P(source | target), [batch]. Each factor is raised by `_MIN_WORD_PROB`."""
    table = np.zeros((len(lexicon), max(1, *map(len, lexicon)), 2), np.float32)
    for row, pairs in zip(table, lexicon, strict=True):
        row[: len(pairs)] = np.reshape(pairs, (-1, 2))
    symbol_ids = tf.where(target.mask, target.symbol_id, -1)
    presence = tf.raw_ops.DenseBincount(
        input=symbol_ids + 1, size=symbol_count + 1, weights=tf.zeros([0]), binary_output=True
    )[:, 1:]
    table_ids = tf.gather(table[..., 0].astype(np.int32), source.word_id)
    is_present = tf.gather(presence, table_ids, batch_dims=1)
    probs = tf.reduce_sum(tf.gather(table[..., 1], source.word_id) * is_present, 2)
    matches = tf.equal(source.key[..., None], tf.where(target.mask, target.key, -1)[:, None])
    probs += _COPY_PROB * tf.cast(tf.reduce_any(matches, 2), tf.float32)
    terms = tf.math.log(probs / tf.reduce_sum(presence, 1, keepdims=True) + _MIN_WORD_PROB)
    return tf.reduce_sum(tf.where(source.field_id > 0, terms, 0.0), 1)


def _index_examples(examples: Sequence[ExampleFeatures], symbol_count: int) -> tuple:
    """Return the [examples, symbols] presence matrix, and each token's row, word and copy flag."""
    presence = np.zeros((len(examples), symbol_count), np.float32)
    for row, example in zip(presence, examples, strict=True):
        row[example.target[:, ID_COLUMN]] = 1
    return (
        sparse.csr_array(presence),
        np.repeat(np.arange(len(examples)), [len(e.tokens) for e in examples]),
        np.concatenate([e.source[:, ID_COLUMN] for e in examples]),
        np.concatenate(
            [np.isin(e.source[:, KEY_COLUMN], e.target[:, KEY_COLUMN]) for e in examples]
        ),
    )
