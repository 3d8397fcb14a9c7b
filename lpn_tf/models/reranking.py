"""Reranking the results of a search by the reverse models, in the graph."""

from collections.abc import Callable

import tensorflow as tf

from lpn_tf import runtime
from lpn_tf.core.constants import EOS_ID
from lpn_tf.preprocessing.features import SourceFeatures, TargetFeatures
from lpn_tf.samplers.beam_sampler import SearchResults, gather_records, trim_padding


def rerank_results(
    results: SearchResults,
    compute_reverse_log_probs: Callable[[SourceFeatures, TargetFeatures], tf.Tensor],
    weights: tf.Tensor,
    source: SourceFeatures,
    get_network_inputs: Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]],
    n_best: tf.Tensor,
) -> SearchResults:
    """Keep the `n_best` outputs by score + Σ weights · log P(record | output).

    The reverse models read only the complete outputs of the records that have several.
    `get_network_inputs` maps [batch, outputs, steps] extended ids to symbol ids and keys.
    """
    complete_counts = tf.math.count_nonzero(results.is_complete, 1, keepdims=True)
    is_scored = results.is_complete & (complete_counts > 1) & tf.reduce_any(weights > 0)
    indices = tf.where(is_scored)

    def add_reverse_scores() -> tf.Tensor:
        ids = trim_padding(tf.where(is_scored[..., None], results.ids, EOS_ID))
        mask = tf.cumsum(tf.cast(ids == EOS_ID, tf.int32), 2, exclusive=True) == 0
        target = (tf.gather_nd(x, indices) for x in (*get_network_inputs(ids), mask))
        log_probs = compute_reverse_log_probs(
            gather_records(source, indices[:, 0]), TargetFeatures(*target)
        )
        terms = tf.cast(tf.linalg.matvec(log_probs, weights), tf.float64)
        return tf.tensor_scatter_nd_add(results.score, indices, terms)

    score = runtime.run_if(tf.size(indices) > 0, add_reverse_scores, results.score)
    order = tf.math.top_k(score, n_best).indices
    return tf.nest.map_structure(lambda x: tf.gather(x, order, batch_dims=1), results)
