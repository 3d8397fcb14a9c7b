"""A sequence of searches, each only for the records that the previous one left undecided."""

from dataclasses import replace

import numpy as np
import tensorflow as tf

from lpn_tf.samplers.beam_sampler import (
    BeamSampler,
    SearchInputs,
    SearchResults,
    gather_records,
    update_results,
)

_GREEDY, _BEAM, _FALLBACK = range(3)
_MIN_GREEDY_BATCH_SIZE = 4
_LEAD_STEPS = 4
"""With a length reward, an output must lead by the reward of this many steps."""
_MAX_GAP = 3.0
_FALLBACK_BEAM_RATIO = 3
"""A narrower fallback is faster, but more often returns a stub."""


def run_cascade(
    sampler: BeamSampler,
    inputs: SearchInputs,
    fallback_length: tf.Tensor | None = None,
    is_reranked: tf.Tensor | bool = False,
) -> SearchResults:
    """Return the results of `sampler`, with less work for easy records and more for failures.

    Each stage receives the records that have no valid output yet.

    1. Search greedily for an output that leads (see `BeamSampler.min_lead`). Stage 2 would return
       the same output, but in a large batch its beam is nearly always wide, so only a small batch
       skips this stage.
    2. Search with `sampler`, keeping only the hypotheses within `_MAX_GAP` of the best.
    3. Given the [batch] limit `fallback_length` and a beam above 1, search with a wider beam and
       `is_strict`. Only a valid result replaces that of stage 2.

    Stage 1 and that pruning apply only if one output is required and stage 3 can follow.
    If the results are to be reranked (`is_reranked`), stage 2 returns its whole beam, and an output
    must lead by `_MAX_GAP`. The stages share one loop, so the decoder is traced once.
    """
    has_beam, batch_size = tf.greater(sampler.beam_size, 1), tf.size(inputs.max_length)
    last_stage = tf.where(has_beam & (fallback_length is not None), _FALLBACK, _BEAM)
    is_pruned = tf.equal(last_stage, _FALLBACK) & tf.equal(sampler.n_best, 1)
    output_count = tf.maximum(sampler.n_best, tf.where(is_reranked, sampler.beam_size, 1))
    min_lead = tf.where(is_reranked, _MAX_GAP, _LEAD_STEPS * sampler.length_reward)
    min_lead = tf.where(is_pruned, min_lead, np.inf)
    max_gap = tf.where(is_pruned, _MAX_GAP, np.inf)
    wide_beam = tf.maximum(
        _FALLBACK_BEAM_RATIO * tf.minimum(sampler.beam_size, 10), sampler.beam_size
    )

    def run_stage(stage: tf.Tensor, indices: tf.Tensor, results: SearchResults) -> tuple:
        is_fallback = tf.equal(stage, _FALLBACK)
        stage_inputs = gather_records(inputs, indices)
        if fallback_length is not None:
            max_length = tf.minimum(stage_inputs.max_length, tf.gather(fallback_length, indices))
            max_length = tf.where(is_fallback, max_length, stage_inputs.max_length)
            stage_inputs = stage_inputs._replace(max_length=max_length)
        new_results = replace(
            sampler,
            beam_size=tf.gather([1, sampler.beam_size, wide_beam], stage),
            n_best=tf.where(tf.equal(stage, _BEAM), output_count, sampler.n_best),
            min_lead=tf.where(is_fallback, np.inf, min_lead),
            max_gap=tf.gather([0.0, max_gap, np.inf], stage),
            is_strict=is_fallback,
        )(stage_inputs)
        is_valid = new_results.is_valid[:, 0]
        kept = tf.where(is_valid | tf.equal(stage, _BEAM))[:, 0]
        results = update_results(
            results, tf.gather(indices, kept)[:, None], gather_records(new_results, kept)
        )
        return stage + 1, tf.gather(indices, tf.where(~is_valid)[:, 0]), results

    first_stage = tf.where(is_pruned & (batch_size >= _MIN_GREEDY_BATCH_SIZE), _GREEDY, _BEAM)
    initial = (
        first_stage,
        tf.range(batch_size),
        replace(sampler, n_best=output_count).allocate_results(inputs),
    )
    return tf.while_loop(
        lambda stage, indices, _: (stage <= last_stage) & (tf.size(indices) > 0),
        run_stage,
        initial,
        shape_invariants=tf.nest.map_structure(
            lambda x: tf.TensorShape([None] * x.shape.rank), initial
        ),
        parallel_iterations=1,
    )[2]
