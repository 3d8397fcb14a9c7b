"""Splitting a request, in the graph, into batches of records of similar size."""

from collections.abc import Callable

import tensorflow as tf

from lpn_tf.core.constants import MAX_BATCH_HYPOTHESES, MAX_BATCH_HYPOTHESIS_BYTES

_MAX_PADDING_BYTES = 3_000
"""The limit on the padding of one batch. A further batch costs about as much as this does."""


def map_batches_in_graph[T](
    function: Callable[[tf.Tensor], T], values: tf.Tensor, beam_size: tf.Tensor, initial: T
) -> T:
    """Apply `function` to batches of the rows of [records, fields] `values`, longest first.

    `initial` is a structure of [records, ...] tensors, whose rows the results replace.
    """
    record_count = tf.shape(values)[0]
    sizes, order = tf.math.top_k(tf.reduce_sum(tf.strings.length(values), 1) + 1, record_count)

    def run_batch(start: tf.Tensor, results: T) -> tuple[tf.Tensor, T]:
        max_size = sizes[start]
        max_count = (
            tf.minimum(MAX_BATCH_HYPOTHESES, MAX_BATCH_HYPOTHESIS_BYTES // max_size) // beam_size
        )
        paddings = tf.cumsum(max_size - sizes[start : start + tf.maximum(max_count, 1)])
        end = start + tf.math.count_nonzero(paddings <= _MAX_PADDING_BYTES, dtype=tf.int32)
        indices = order[start:end]
        return end, tf.nest.map_structure(
            lambda old, new: tf.tensor_scatter_nd_update(old, indices[:, None], new),
            results,
            function(tf.gather(values, indices)),
        )

    return tf.while_loop(
        lambda start, _: start < record_count, run_batch, (0, initial), parallel_iterations=1
    )[1]
