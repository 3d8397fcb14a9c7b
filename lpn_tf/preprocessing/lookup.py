"""A table from strings to ids that consists of constants."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf


class ConstantTable:
    """Looks keys up by binary search on their hashes.

    Unlike `tf.lookup.StaticHashTable`, it is not a resource, so a graph that uses it can be stored
    and run with no initialization.
    """

    def __init__(self, entries: Mapping[str, int] | Mapping[bytes, int], default_id: int) -> None:
        keys = np.array(["", *entries], object)
        with tf.init_scope():
            hashes = _hash_strings(tf.constant(keys, tf.string)).numpy()
        # The first entry is a sentinel: it sorts last, so every lower bound is a valid index.
        hashes[0] = np.iinfo(np.int64).max
        order = np.argsort(hashes)
        self._hashes, self._keys, self._default_id = hashes[order], keys[order], default_id
        self._ids = np.array([default_id, *entries.values()], np.int32)[order]

    def lookup(self, keys: tf.Tensor) -> tf.Tensor:
        """Return the int32 id of each of `keys`, which may have any shape."""
        hashes = tf.reshape(_hash_strings(keys), [1, -1])
        indices = tf.raw_ops.LowerBound(sorted_inputs=self._hashes[None], values=hashes)
        indices = tf.reshape(indices, tf.shape(keys))
        is_found = tf.equal(tf.gather(self._keys, indices), keys)
        return tf.where(is_found, tf.gather(self._ids, indices), self._default_id)


def _hash_strings(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(texts, np.iinfo(np.int64).max)
