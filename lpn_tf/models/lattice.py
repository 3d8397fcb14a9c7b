"""The lattice of predictors: from a network's outputs to probabilities of symbol sequences.

A segment is one generated symbol, or a copy. A copy by predictor p that starts at token i on step
t has the log-probability

    pointer_log_probs[t, i] + predictor_logits[t, p] + prior[i, p]

plus, wherever it may stop after token j on step u, log σ(±stop_logits[u + 1, j]) for stopping or
continuing.

`build_segment_table` gathers the segments of a known output, for the loss.
`compute_next_symbol_probs` and `update_forward_state` sum over the same segments one symbol at a
time, for the search.
"""

from typing import NamedTuple

import tensorflow as tf

from lpn_tf.core.constants import LOG_ZERO
from lpn_tf.preprocessing.copy_candidates import CopyCandidates, StopRule
from lpn_tf.preprocessing.features import Batch

_FORBIDDEN, _OPTIONAL = StopRule.FORBIDDEN.value, StopRule.OPTIONAL.value


class Scores(NamedTuple):
    """Float32 decoder outputs. Axis 1 is the target position in training, and the beam index in
    decoding. The probabilities of generating each symbol and of starting each copy sum to one.

    Attributes:
        vocab_log_probs: [batch, T, symbols], of generating each symbol, history included.
        pointer_log_probs: [batch, T, tokens]
        predictor_logits: [batch, T, predictors]
        stop_logits: [batch, T, tokens]
        attention: [batch, T, tokens]. Only explanations use it.
        history_log_probs: [batch, T, symbols], history's part of `vocab_log_probs`, or None. Only
            explanations use it.
    """

    vocab_log_probs: tf.Tensor
    pointer_log_probs: tf.Tensor
    predictor_logits: tf.Tensor
    stop_logits: tf.Tensor
    attention: tf.Tensor
    history_log_probs: tf.Tensor | None = None


def gather_segment_log_probs(
    scores: Scores, prior: tf.Tensor, batch: Batch
) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the log-probabilities of generating each symbol, [batch, steps], and of each copy."""
    symbol_ids, copies = batch.target.symbol_id, batch.copies
    batch_size, step_count = tf.unstack(tf.shape(symbol_ids), 2)
    positions = tf.reshape(tf.range(batch_size * step_count), [batch_size, step_count])
    generated = _gather_flat(scores.vocab_log_probs, positions, symbol_ids)

    positions = copies.row * step_count + copies.step
    start_log_probs = (
        _gather_flat(scores.pointer_log_probs, positions, copies.first_token)
        + _gather_flat(scores.predictor_logits, positions, copies.predictor)
        + _gather_flat(
            prior, copies.row * tf.shape(prior)[1] + copies.first_token, copies.predictor
        )
    )
    stop_logits = _gather_flat(scores.stop_logits, positions + copies.offset + 1, copies.token)
    is_optional = tf.cast(copies.stop_rule == _OPTIONAL, tf.float32)
    # A float64 cumulative sum over all copies, minus its value where each copy starts.
    continue_log_probs = tf.cast(-tf.nn.softplus(stop_logits) * is_optional, tf.float64)
    sums = tf.cumsum(continue_log_probs, exclusive=True)
    sums -= _gather_flat(sums, 0, tf.range(tf.size(stop_logits)) - copies.offset)
    copied = (
        start_log_probs + tf.cast(sums, tf.float32) - tf.nn.softplus(-stop_logits) * is_optional
    )
    return generated, tf.where(copies.stop_rule != _FORBIDDEN, copied, LOG_ZERO)


def build_segment_table(generated: tf.Tensor, copied: tf.Tensor, batch: Batch) -> tf.Tensor:
    """Sum the segments that cover the same symbols: [batch, steps, max_segment_length]."""
    batch_size, step_count = tf.unstack(tf.shape(generated), 2)
    copies = batch.copies
    max_length = tf.maximum(tf.reduce_max(copies.offset), 0) + 1
    log_probs = tf.concat([tf.reshape(generated, [-1]), copied], 0)
    copy_indices = (copies.row * step_count + copies.step) * max_length + copies.offset
    indices = tf.concat([tf.range(batch_size * step_count) * max_length, copy_indices], 0)
    distinct, groups = tf.unique(indices)
    maxima = tf.stop_gradient(tf.math.unsorted_segment_max(log_probs, groups, tf.size(distinct)))
    scaled = tf.exp(log_probs - tf.gather(maxima, groups))
    sums = maxima + tf.math.log(tf.math.unsorted_segment_sum(scaled, groups, tf.size(distinct)))
    table = tf.fill([batch_size * step_count * max_length], LOG_ZERO)
    table = tf.tensor_scatter_nd_update(table, distinct[:, None], sums)
    return tf.reshape(table, [batch_size, step_count, max_length])


def _gather_flat(values: tf.Tensor, rows: tf.Tensor | int, columns: tf.Tensor) -> tf.Tensor:
    """Return values[rows, columns], where `rows` indexes all axes but the last, flattened."""
    indices = rows * tf.shape(values)[-1] + columns
    return tf.gather_nd(tf.reshape(values, [-1]), indices[..., None])


class CopySearchInputs(NamedTuple):
    """Copy candidates as the search reads them.

    Attributes:
        token: [batch, cells], the token of each cell.
        predictor: [batch, cells], its predictor.
        extended_id: [batch, 1, cells], the symbol that it produces.
        start_prior: [batch, 1, cells], the prior of starting there, or LOG_ZERO.
        stop_bias: [batch, 1, cells], 0 where stopping is optional, and otherwise ∓∞.
    """

    token: tf.Tensor
    predictor: tf.Tensor
    extended_id: tf.Tensor
    start_prior: tf.Tensor
    stop_bias: tf.Tensor


class ForwardState(NamedTuple):
    """The posterior of how the last symbol of each hypothesis was produced.

    Attributes:
        generated: [batch, beam, 1], the probability that it was generated.
        copied: [batch, beam, cells], that it was copied from each cell.
    """

    generated: tf.Tensor
    copied: tf.Tensor


class NextSymbolProbs(NamedTuple):
    """The probability of each way to produce the next symbol of each hypothesis.

    Attributes:
        generated: [batch, beam, extended ids], by generating each symbol.
        copied: [batch, beam, cells], by copying each cell.
        total: [batch, beam, extended ids], by any predictor.
    """

    generated: tf.Tensor
    copied: tf.Tensor
    total: tf.Tensor


def compute_copy_start_mask(
    candidates: CopyCandidates, token_count: tf.Tensor, predictor_count: int
) -> tf.Tensor:
    """Return whether each predictor can start at each token: [batch, tokens, predictors]."""
    batch_size = tf.shape(candidates.token)[0]
    tokens = tf.range(batch_size)[:, None] * token_count + candidates.token
    indices = tf.where(candidates.can_start, tokens * predictor_count + candidates.predictor, -1)
    size = batch_size * token_count * predictor_count
    counts = tf.math.unsorted_segment_sum(tf.ones_like(indices), indices, size)
    return tf.reshape(counts > 0, [batch_size, token_count, predictor_count])


def build_copy_search_inputs(
    candidates: CopyCandidates, extended_ids: tf.Tensor, prior: tf.Tensor
) -> CopySearchInputs:
    """Combine `candidates`, their [batch, cells] `extended_ids`, and the network's `prior`."""
    rows = tf.range(tf.shape(prior)[0])[:, None] * tf.shape(prior)[1]
    start_prior = _gather_flat(prior, rows + candidates.token, candidates.predictor)
    start_prior = tf.where(candidates.can_start, start_prior, LOG_ZERO)
    stop_bias = tf.gather([LOG_ZERO, 0.0, -LOG_ZERO], candidates.stop_rule)
    broadcast = (tf.expand_dims(x, 1) for x in (extended_ids, start_prior, stop_bias))
    return CopySearchInputs(candidates.token, candidates.predictor, *broadcast)


def compute_next_symbol_probs(
    state: ForwardState, scores: Scores, cells: CopySearchInputs, id_count: tf.Tensor
) -> NextSymbolProbs:
    """Return the distribution of the next symbol over `id_count` extended ids.

    With m = state.copied, and α the probability that the last segment has ended:

        α = state.generated + Σ_j m[j] · P(stop after j)
        copied[j] = α · P(start at j) + m[j - 1] · P(continue after j - 1)
        total[s] = α · P(generate s) + Σ_j copied[j] · [cell j produces s]
    """

    def gather_cells(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
        return tf.gather(values, indices, axis=2, batch_dims=1)

    stop_logits = gather_cells(scores.stop_logits, cells.token) + cells.stop_bias
    continue_probs = state.copied * tf.sigmoid(-stop_logits)
    boundary_prob = state.generated + tf.reduce_sum(state.copied - continue_probs, 2, keepdims=True)
    start_log_probs = gather_cells(scores.pointer_log_probs, cells.token) + cells.start_prior
    start_log_probs += gather_cells(scores.predictor_logits, cells.predictor)
    continued = tf.pad(continue_probs, [[0, 0], [0, 0], [1, 0]])[:, :, :-1]
    copied = boundary_prob * tf.exp(start_log_probs) + continued
    padding = [[0, 0], [0, 0], [0, id_count - scores.vocab_log_probs.shape[-1]]]
    generated = tf.pad(boundary_prob * tf.exp(scores.vocab_log_probs), padding)
    shape = tf.shape(generated)
    offsets = tf.reshape(tf.range(shape[0] * shape[1]) * id_count, [shape[0], -1, 1])
    sums = tf.math.unsorted_segment_sum(copied, offsets + cells.extended_id, tf.size(generated))
    return NextSymbolProbs(generated, copied, generated + tf.reshape(sums, shape))


def update_forward_state(
    probs: NextSymbolProbs, cells: CopySearchInputs, parents: tf.Tensor, ids: tf.Tensor
) -> ForwardState:
    """Return the state of hypotheses `parents` followed by `ids`. Both are [batch, beam]."""
    batch_size, _, id_count = tf.unstack(tf.shape(probs.total), 3)
    indices = tf.expand_dims(parents * id_count + ids, 2)
    generated, total = (
        tf.gather(tf.reshape(values, [batch_size, -1]), indices, batch_dims=1)
        for values in (probs.generated, probs.total)
    )
    total = tf.maximum(total, 1e-37)
    matches = tf.cast(tf.equal(cells.extended_id, tf.expand_dims(ids, 2)), total.dtype)
    copied = tf.gather(probs.copied, parents, batch_dims=1) * matches
    return ForwardState(generated / total, copied / total)
