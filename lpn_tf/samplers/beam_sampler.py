"""Beam search in the graph, over batches from which finished records are removed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from lpn_tf import runtime
from lpn_tf.core.constants import EOS_ID, LOG_ZERO
from lpn_tf.samplers.constraints import Constraint, mask_repeated_ngrams
from lpn_tf.samplers.stopping import StoppingCriteria
from lpn_tf.samplers.top_k import BLOCK_SIZE, find_top_k

_TIER_SCORE = 1e7
_VIABILITY_INTERVAL = 3
"""The number of steps between two checks, in a strict search, that a prefix can become valid."""
_MIN_CLOSING_PROB, _CLOSING_DECAY = 0.01, 0.7
"""The probability from which a strict search forces a closing id, and its factor at each step."""


class Decoder(Protocol):
    """The distribution that is searched. `context` is a structure of [batch, ...] tensors."""

    def initialize(self, context: Any) -> Any:
        """Return the state of one empty hypothesis for each record, in [batch, 1, ...] tensors."""

    def predict(self, context: Any, state: Any, last_ids: tf.Tensor) -> tuple[tf.Tensor, Any]:
        """Return the next id's probabilities, [batch, beam, ids], and what `update` needs."""

    def update(self, context: Any, pending: Any, parents: tf.Tensor, ids: tf.Tensor) -> Any:
        """Return the state of hypotheses `parents` followed by `ids`. Both are [batch, beam]."""

    def inspect(self, context: Any, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Describe [batch, beam, steps] `ids`.

        Returns:
            An integer that equivalent outputs share, and whether each is valid. Both are
            [batch, beam].
        """

    def is_viable(self, context: Any, ids: tf.Tensor) -> tf.Tensor:
        """Return whether each of [batch, beam, steps] `ids` could start a valid output."""


class SearchInputs(NamedTuple):
    """The records of a search. Every tensor has shape [batch, ...].

    Attributes:
        context: What the decoder needs.
        max_length: The most ids that an output may have.
        source_length_budget: The length up to which repetition may come from the record.
    """

    context: Any
    max_length: tf.Tensor
    source_length_budget: tf.Tensor


class SearchResults(NamedTuple):
    """The best outputs, best first. Tensors have shape [batch, n_best].

    Attributes:
        ids: [batch, n_best, steps], padded with EOS_ID.
        log_prob: The log-probability, or -inf if the search found fewer than `n_best`.
        is_complete: False if the output was stopped at the length limit or by repetition.
        is_valid: Whether it is complete, and the decoder accepts it.
        is_strict: Whether a strict search found it.
        score: The float64 value by which they are sorted.
    """

    ids: tf.Tensor
    log_prob: tf.Tensor
    is_complete: tf.Tensor
    is_valid: tf.Tensor
    is_strict: tf.Tensor
    score: tf.Tensor


class Beam(NamedTuple):
    """The hypotheses of each record, best first. A finished one remains, and repeats EOS_ID."""

    log_prob: tf.Tensor  # [batch, beam]
    runner_up_log_prob: tf.Tensor  # [batch, 1]: the maximum, over steps, of the second best
    is_finished: tf.Tensor  # [batch, beam]
    last_ids: tf.Tensor  # [batch, beam]
    ids: tf.Tensor  # [batch, beam, steps, 1]
    constraint_state: Any
    decoder_state: Any


class _ActiveRecords(NamedTuple):
    """The records that are still being searched. Every tensor has shape [active, ...]."""

    indices: tf.Tensor
    required_count: tf.Tensor  # How many of the best hypotheses must finish before finalizing
    min_length: tf.Tensor  # The step before which finalizing is pointless
    inputs: SearchInputs
    beam: Beam


@dataclass(frozen=True)
class BeamSampler:
    """Finds the `n_best` outputs of each record.

    The beam is pruned by log-probability, and outputs are ranked by log_prob + length_reward ·
    length. Complete outputs come first, and among them the valid ones. A record leaves the batch
    as soon as its results are decided, so they depend on other records only through rounding.

    Attributes:
        decoder: The distribution.
        beam_size: The most hypotheses, which is raised to `n_best` if it is smaller. The beam is
            only as wide as the live hypotheses of some record require.
        n_best: The number of outputs.
        length_reward: The score that each id adds.
        min_eos_ratio: EOS_ID is allowed only where it is at least this many times as probable as
            the best id. Otherwise an empty output can beat every long and uncertain one.
        min_lead: The best hypothesis *leads* while its log-probability exceeds, by this much, the
            second best of every step so far. No other output can then be more probable, so the
            search ends if it finishes.
        max_gap: A hypothesis that does not lead is dropped once it is this far below the best.
        is_strict: Whether the search, at a cost, drops the hypotheses that cannot become valid,
            forbids repetition and invalid ends and, after half of `max_length`, closes brackets.
        no_repeat_ngram_size: In a strict search, no sequence of this many ids occurs twice.
        constraint: Masks the next id. It does not renormalize, so `log_prob` is the model's.
        stopping: The limits on unfinished hypotheses.
    """

    decoder: Decoder
    beam_size: tf.Tensor | int
    n_best: tf.Tensor | int = 1
    length_reward: tf.Tensor | float = 0.0
    min_eos_ratio: float = 0.0
    min_lead: tf.Tensor | float = np.inf
    max_gap: tf.Tensor | float = np.inf
    is_strict: tf.Tensor | bool = False
    no_repeat_ngram_size: int = 12
    constraint: Constraint | None = None
    stopping: StoppingCriteria = field(default_factory=StoppingCriteria)

    def __call__(self, inputs: SearchInputs) -> SearchResults:
        """Search until every record has its results."""
        ones, indices = tf.ones_like(inputs.max_length), tf.range(tf.size(inputs.max_length))
        active = _ActiveRecords(indices, ones, ones, inputs, self.initialize(inputs))
        results, _ = _run_while_loop(
            lambda _, active: tf.size(active.indices) > 0,
            self._decode_until_first_finished,
            (self.allocate_results(inputs), active),
        )
        return results

    def allocate_results(self, inputs: SearchInputs) -> SearchResults:
        """Return zeros of the shapes that the results of `inputs` have."""
        shape = [tf.size(inputs.max_length), self.n_best]
        max_length = tf.reduce_max(tf.pad(inputs.max_length, [[0, 1]]))
        return SearchResults(
            tf.zeros([*shape, max_length], tf.int32),
            *(
                tf.zeros(shape, dtype)
                for dtype in (tf.float32, tf.bool, tf.bool, tf.bool, tf.float64)
            ),
        )

    def initialize(self, inputs: SearchInputs) -> Beam:
        """Return a beam with one empty hypothesis for each record."""
        shape = [tf.size(inputs.max_length), 1]
        return Beam(
            log_prob=tf.zeros(shape),
            runner_up_log_prob=tf.fill(shape, LOG_ZERO),
            is_finished=tf.zeros(shape, tf.bool),
            last_ids=tf.fill(shape, EOS_ID),
            ids=tf.zeros([*shape, 0, 1], tf.int32),
            constraint_state=self.constraint.initialize(shape) if self.constraint else (),
            decoder_state=self.decoder.initialize(inputs.context),
        )

    def step(self, inputs: SearchInputs, beam: Beam) -> Beam:
        """Append one id to each hypothesis, and keep the best."""
        context = inputs.context
        probs, pending = self.decoder.predict(context, beam.decoder_state, beam.last_ids)
        if self.constraint:
            probs = self.constraint.apply(beam.constraint_state, probs)
        probs = runtime.run_if(
            self.is_strict, lambda: self._mask_strictly(inputs, beam, probs), probs
        )
        log_prob, parents, ids, second_log_prob = self._select_candidates(beam, probs)
        runner_up_log_prob = tf.maximum(beam.runner_up_log_prob, second_log_prob)
        # Only the best hypothesis can lead.
        is_leading = log_prob > runner_up_log_prob + self.min_lead
        has_ended = tf.reduce_any(is_leading & tf.equal(ids, EOS_ID), 1, keepdims=True)
        is_within_gap = log_prob > tf.reduce_max(log_prob, 1, keepdims=True) - self.max_gap
        is_live = is_leading | (is_within_gap & ~has_ended)
        is_used = tf.reduce_any(is_live, 0) | (tf.range(tf.shape(is_live)[1]) < 1)
        columns = tf.reshape(tf.where(is_used), [-1])
        log_prob, parents, ids, is_live = (
            tf.gather(x, columns, axis=1) for x in (log_prob, parents, ids, is_live)
        )
        prefixes, constraint_state = tf.nest.map_structure(
            lambda x: tf.gather(x, parents, batch_dims=1), (beam.ids, beam.constraint_state)
        )
        return Beam(
            log_prob=tf.where(is_live, log_prob, -np.inf),
            runner_up_log_prob=runner_up_log_prob,
            is_finished=tf.equal(ids, EOS_ID) | ~is_live,
            last_ids=ids,
            ids=tf.concat([prefixes, tf.expand_dims(tf.expand_dims(ids, 2), 3)], 2),
            constraint_state=self.constraint.update(constraint_state, ids)
            if self.constraint
            else (),
            decoder_state=self.decoder.update(context, pending, parents, ids),
        )

    def finalize(self, context: Any, beam: Beam) -> tuple[SearchResults, tf.Tensor, tf.Tensor]:
        """Merge equivalent hypotheses, and rank them.

        Returns:
            The results; for each record, whether duplicates or invalid outputs leave it with too
            few; and whether the length reward could still rank an unfinished hypothesis first.
        """
        ids, is_finished = beam.ids[..., 0], beam.is_finished
        output_ids, is_valid = self.decoder.inspect(context, ids)
        log_prob = _merge_duplicates(beam.log_prob, 2 * output_ids + tf.cast(is_finished, tf.int32))
        is_complete = (log_prob > -np.inf) & tf.equal(beam.last_ids, EOS_ID)
        is_valid &= is_complete
        precedes_unfinished = tf.equal(tf.cumsum(tf.cast(~is_finished, tf.int32), 1), 0)
        decided_count = tf.math.count_nonzero(is_valid & precedes_unfinished, 1, dtype=tf.int32)
        needs_more_results = (decided_count < self.n_best) & ~tf.reduce_all(is_finished, 1)

        lengths = tf.math.count_nonzero(ids != EOS_ID, axis=2, dtype=tf.float32)
        rewarded = log_prob + self.length_reward * lengths
        tiers = tf.cast(is_complete, tf.float64) + tf.cast(is_valid, tf.float64)
        score = tf.cast(rewarded, tf.float64) + _TIER_SCORE * tiers
        order = tf.math.top_k(score, tf.minimum(self.n_best, tf.shape(score)[1])).indices
        lookahead = self.length_reward * self.stopping.reward_lookahead_steps
        can_improve = rewarded + lookahead > tf.gather(rewarded, order[:, :1], batch_dims=1)
        rank_undecided = tf.reduce_any(can_improve & ~is_finished, 1) & (self.length_reward > 0)
        is_strict = is_valid & self.is_strict
        columns = (
            tf.gather(x, order, batch_dims=1)
            for x in (ids, log_prob, is_complete, is_valid, is_strict, score)
        )
        return SearchResults(*columns), needs_more_results, rank_undecided

    def _select_candidates(self, beam: Beam, probs: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Choose the best extensions of `beam`, given the [batch, beam, ids] `probs`.

        Candidates are compared by their probability relative to the best hypothesis, which saves a
        logarithm of each. One that is over 87 nats below it underflows, and is dropped.

        Returns:
            Their log-probabilities, parents and ids, each [batch, beam], and the [batch, 1]
            log-probability of the second best candidate.
        """
        batch_size, width, id_count = tf.unstack(tf.shape(probs), 3)
        beam_size = tf.maximum(self.beam_size, self.n_best)
        reference = tf.maximum(tf.reduce_max(beam.log_prob, 1, keepdims=True), LOG_ZERO)
        weights = tf.expand_dims(tf.exp(beam.log_prob - reference), 2)
        is_finished = tf.expand_dims(beam.is_finished, 2)
        eos_probs, other_probs = tf.split(probs, [1, -1], axis=2)  # EOS_ID is 0.
        is_masked = eos_probs < self.min_eos_ratio * tf.reduce_max(probs, 2, keepdims=True)
        end_weights = tf.where(is_finished, weights, weights * eos_probs)
        # There must be more blocks than `beam_size`.
        row_size = BLOCK_SIZE * (tf.maximum(id_count // BLOCK_SIZE, beam_size // width) + 1)
        parts = (
            tf.where(is_masked & ~is_finished, 0.0, end_weights),
            tf.where(is_finished, 0.0, weights) * other_probs,
            tf.zeros([batch_size, width, row_size - id_count]),
        )
        candidates = tf.reshape(tf.concat(parts, 2), [batch_size, -1, BLOCK_SIZE])
        values, choices = find_top_k(candidates, tf.maximum(beam_size, 2))
        log_probs, ranks = tf.math.log(values) + reference, tf.range(beam_size)
        log_prob, choices = (tf.gather(x, ranks, axis=1) for x in (log_probs, choices))
        # A candidate of probability 0 can be padding.
        parents, ids = choices // row_size, tf.minimum(choices % row_size, id_count - 1)

        # Reserve the last beam index for the best finished hypothesis: unfinished
        # log-probabilities can only decrease. A strict search counts any valid end, however
        # improbable, so that it has a result if it then fails to finish a longer output.
        end_weights = tf.squeeze(tf.where(is_finished | self.is_strict, end_weights, 0.0), 2)
        finished_log_probs = tf.math.log(end_weights) + reference
        finished_log_prob, finished_index = tf.math.top_k(finished_log_probs, 1)
        is_kept = tf.reduce_any(tf.equal(ids, EOS_ID) & (log_prob > -np.inf), 1, keepdims=True)
        is_evicted = (finished_log_prob > -np.inf) & ~is_kept
        is_reserved = is_evicted & tf.equal(ranks, beam_size - 1)
        return (
            tf.where(is_reserved, finished_log_prob, log_prob),
            tf.where(is_reserved, finished_index, parents),
            tf.where(is_reserved, EOS_ID, ids),
            tf.gather(log_probs, [1], axis=1),
        )

    def _mask_strictly(self, inputs: SearchInputs, beam: Beam, probs: tf.Tensor) -> tf.Tensor:
        ids, constraint = beam.ids[..., 0], self.constraint
        length = tf.shape(ids)[2]
        probs = mask_repeated_ngrams(probs, ids, self.no_repeat_ngram_size)
        if constraint:
            excess_steps = length - inputs.max_length[:, None, None] // 2

            def force_closing() -> tf.Tensor:
                min_prob = _MIN_CLOSING_PROB * _CLOSING_DECAY ** tf.cast(excess_steps, tf.float32)
                closing_probs = constraint.apply_closing(beam.constraint_state, probs, min_prob)
                return tf.where(excess_steps > 0, closing_probs, probs)

            probs = runtime.run_if(tf.reduce_any(excess_steps > 0), force_closing, probs)
        eos_probs, other_probs = tf.split(probs, [1, -1], axis=2)
        # Parsing dominates the step, so a hypothesis whose result is unused is read as empty.
        is_unfinished = ~beam.is_finished[..., None]
        can_end = is_unfinished & (eos_probs > 0)

        def mask_invalid_ends() -> tf.Tensor:
            ended_ids = tf.pad(tf.where(can_end, ids, EOS_ID), [[0, 0], [0, 0], [0, 1]])
            _, is_valid = self.decoder.inspect(inputs.context, ended_ids)
            return tf.where(is_valid[..., None], eos_probs, 0.0)

        def mask_nonviable() -> tf.Tensor:
            is_viable = self.decoder.is_viable(inputs.context, tf.where(is_unfinished, ids, EOS_ID))
            return probs * tf.cast(is_viable[..., None], probs.dtype)

        eos_probs = runtime.run_if(tf.reduce_any(can_end), mask_invalid_ends, eos_probs)
        probs = tf.concat([eos_probs, other_probs], 2)
        return runtime.run_if(tf.equal(length % _VIABILITY_INTERVAL, 0), mask_nonviable, probs)

    def _decode_until_first_finished(
        self, results: SearchResults, active: _ActiveRecords
    ) -> tuple[SearchResults, _ActiveRecords]:
        """Take steps until some record can be finalized, and remove it if it is decided."""
        stopping, inputs = self.stopping, active.inputs
        interval = stopping.repeat_check_interval
        start = tf.maximum(tf.shape(active.beam.ids)[2], tf.reduce_min(inputs.source_length_budget))
        next_repeat_check = (tf.maximum(start, stopping.repeat_window) // interval + 1) * interval
        stop_step = tf.minimum(tf.reduce_min(inputs.max_length), next_repeat_check)

        def is_pending(beam: Beam) -> tf.Tensor:
            is_required = tf.range(tf.shape(beam.ids)[1]) < active.required_count[:, None]
            is_too_short = tf.shape(beam.ids)[2] < active.min_length
            return tf.reduce_any(is_required & ~beam.is_finished, 1) | is_too_short

        (beam,) = _run_while_loop(
            lambda beam: tf.reduce_all(is_pending(beam)) & (tf.shape(beam.ids)[2] < stop_step),
            lambda beam: (self.step(inputs, beam),),
            (active.beam,),
        )
        length = tf.shape(beam.ids)[2]

        def find_repeating() -> tf.Tensor:
            best_unfinished = tf.argmax(~beam.is_finished, 1, tf.int32)
            ids = tf.gather(beam.ids[..., 0], best_unfinished, batch_dims=1)
            return stopping.is_repeating(ids) & (length > inputs.source_length_budget)

        is_check_due = tf.equal(length, next_repeat_check)
        is_repeating = runtime.run_if(is_check_due, find_repeating, active.indices < 0)
        is_expired = (length >= inputs.max_length) | is_repeating

        ready = tf.where(~is_pending(beam) | is_expired)
        new_results, *flags = self.finalize(
            *gather_records((inputs.context, beam._replace(decoder_state=())), ready[:, 0])
        )
        results = update_results(results, tf.gather(active.indices, ready), new_results)
        needs_more, undecided = (
            tf.scatter_nd(ready, tf.cast(flag, tf.int32), tf.shape(active.indices, tf.int64))
            for flag in flags
        )
        is_resumed = needs_more + undecided > 0
        next_check = (length // stopping.stop_check_interval + 1) * stopping.stop_check_interval
        relative_limit = stopping.max_length_ratio * length + stopping.max_length_offset
        max_length = tf.minimum(inputs.max_length, relative_limit)
        active = _ActiveRecords(
            active.indices,
            tf.maximum(active.required_count + needs_more, needs_more * self.n_best),
            tf.maximum(active.min_length, undecided * next_check),
            inputs._replace(max_length=tf.where(is_resumed, max_length, inputs.max_length)),
            beam,
        )
        active_indices = tf.where((is_pending(beam) | is_resumed) & ~is_expired)[:, 0]
        return results, gather_records(active, active_indices)


def gather_records[T](tensors: T, indices: tf.Tensor) -> T:
    """Return the rows `indices` of a structure of [batch, ...] tensors."""
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, indices), tensors)


def update_results(
    results: SearchResults, indices: tf.Tensor, rows: SearchResults
) -> SearchResults:
    """Replace the [n, 1] `indices` of `results` with `rows`, padded to the same shape."""

    def update(old: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
        is_padded = np.array([[0, 0], [0, 1], [0, 1]][: old.shape.rank], np.int32)
        padding = tf.expand_dims(tf.shape(old) - tf.shape(new), 1) * is_padded
        fill_value = -np.inf if old.dtype.is_floating else old.dtype.as_numpy_dtype(0)
        return tf.tensor_scatter_nd_update(
            old, indices, tf.pad(new, padding, "CONSTANT", fill_value)
        )

    return tf.nest.map_structure(update, results, rows)


def trim_padding(ids: tf.Tensor) -> tf.Tensor:
    """Shorten [batch, outputs, steps] `ids` to the longest output and one EOS_ID."""
    length = tf.reduce_max(tf.pad(tf.where(ids != EOS_ID)[:, 2] + 1, [[0, 1]]))
    return tf.pad(ids[..., :length], [[0, 0], [0, 0], [0, 1]], constant_values=EOS_ID)


def _merge_duplicates(log_prob: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    """Give each key's total probability to its first hypothesis. Both are [batch, beam]."""
    flat, indices = tf.reshape(log_prob, [-1]), tf.range(tf.size(log_prob))
    rows = tf.cast(indices // tf.shape(log_prob)[1], tf.int64)
    _, groups = tf.unique(rows * 2**32 + tf.cast(tf.reshape(keys, [-1]), tf.int64))
    firsts = tf.gather(tf.math.unsorted_segment_min(indices, groups, tf.size(indices)), groups)
    ratios = tf.where(flat > -np.inf, tf.exp(flat - tf.gather(flat, firsts)), 0.0)
    sums = tf.math.unsorted_segment_sum(ratios, firsts, tf.size(indices))
    return log_prob + tf.reshape(tf.math.log(sums), tf.shape(log_prob))


def _run_while_loop(condition: Callable, body: Callable, initial: tuple) -> tuple:
    """Run `tf.while_loop` with dynamic shapes, except for the last axis at rank 3 and above."""
    shapes = tf.nest.map_structure(
        lambda x: tf.TensorShape(
            [None] * (x.shape.rank - 1) + [x.shape[-1] if x.shape.rank > 2 else None]
        ),
        initial,
    )
    return tf.while_loop(condition, body, initial, shape_invariants=shapes, parallel_iterations=1)
