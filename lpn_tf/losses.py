"""The exact marginal likelihood of a Latent Predictor Network."""

from collections.abc import Callable

import keras
import tensorflow as tf

from lpn_tf.core.constants import LOG_ZERO


@keras.saving.register_keras_serializable("lpn_tf")
class MarginalLikelihood(keras.losses.Loss):
    """-log P(y | x), summed over all segmentations of y.

    Args:
        y_true: [batch, steps], non-zero where y has a symbol and zero for padding.
        y_pred: [batch, steps, max_segment_length]. Entry [b, t, l] is the log-probability that,
            after t symbols, the next segment is the l + 1 symbols that follow, by any predictor.
    """

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        lengths = tf.math.count_nonzero(y_true, axis=1, dtype=tf.int32)
        return -compute_log_partition(y_pred, lengths)


def compute_log_partition(segments: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Return log P(y | x), [batch], by the semi-Markov forward-backward algorithm.

    With s[t, l] the probability of a segment, and n the row's length:

        α[0] = 1,  α[t] = Σ_l α[t - l - 1] · s[t - l - 1, l]
        β[n] = 1,  β[t] = Σ_l s[t, l] · β[t + l + 1]
        P(y | x) = α[n],  ∂ log P / ∂ log s[t, l] = α[t] · s[t, l] · β[t + l + 1] / α[n]

    The gradient is thus each segment's posterior. β is α of the reversed sequence, so one
    `tf.while_loop` computes both, and nothing is differentiated through the loop.

    Args:
        segments: [batch, steps, max_segment_length] log-probabilities, which may be -inf.
        lengths: [batch] int32.
    """

    @tf.custom_gradient
    def compute_with_gradient(segments: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        _, step_count, max_length = tf.unstack(tf.shape(segments), 3)
        segment_ends = tf.range(step_count)[:, None] + tf.range(max_length) + 1
        remaining = lengths[:, None, None] - segment_ends
        scores = tf.maximum(tf.cast(segments, tf.float64), LOG_ZERO)
        scores = tf.where(remaining >= 0, scores, LOG_ZERO)

        reversed_scores = tf.reverse_sequence(scores, lengths, seq_axis=1)
        both_directions = tf.concat([_index_by_end(scores), reversed_scores], 0)
        log_alpha, log_beta = tf.split(_run_forward_algorithm(both_directions), 2)
        log_partition = tf.gather(log_alpha, lengths, batch_dims=1)

        def compute_gradient(upstream: tf.Tensor) -> tf.Tensor:
            suffix = tf.gather(log_beta, tf.maximum(remaining, 0), batch_dims=1)
            normalizer = tf.maximum(log_partition, LOG_ZERO / 2)[:, None, None]
            posterior = tf.exp(log_alpha[:, :-1, None] + scores + suffix - normalizer)
            return upstream[:, None, None] * tf.cast(posterior, segments.dtype)

        return tf.cast(log_partition, segments.dtype), compute_gradient

    return compute_with_gradient(segments)


def compute_log_alpha(segments: tf.Tensor) -> tf.Tensor:
    """Return log α, [batch, steps + 1]: the probability of the paths that end after each prefix."""
    scores = tf.maximum(tf.cast(segments, tf.float64), LOG_ZERO)
    return _run_forward_algorithm(_index_by_end(scores))


def _index_by_end(segments: tf.Tensor) -> tf.Tensor:
    """Index segments by their last step instead of their first."""
    batch_size, step_count, max_length = tf.unstack(tf.shape(segments), 3)
    offsets = tf.range(max_length)
    starts = tf.maximum(tf.range(step_count)[:, None] - offsets, 0)
    return tf.gather(tf.reshape(segments, [batch_size, -1]), starts * max_length + offsets, axis=1)


def _run_forward_algorithm(segments_by_end: tf.Tensor) -> tf.Tensor:
    """Return log α, [rows, steps + 1], for segments of shape [rows, steps, max_segment_length]."""
    row_count, step_count, max_length = tf.unstack(tf.shape(segments_by_end), 3)
    time_major = tf.transpose(segments_by_end, [1, 0, 2])

    def run_step(step: tf.Tensor, window: tf.Tensor, log_alpha: tf.TensorArray) -> tuple:
        paths = window + tf.gather(time_major, step)
        maximum = tf.reduce_max(paths, 1, keepdims=True)
        total = maximum + tf.math.log(tf.reduce_sum(tf.exp(paths - maximum), 1, keepdims=True))
        return step + 1, tf.concat([total, window[:, :-1]], 1), log_alpha.write(step, total)

    window = tf.one_hot(tf.zeros([row_count], tf.int32), max_length, 0.0, LOG_ZERO)
    _, _, log_alpha = tf.while_loop(
        lambda step, *_: step < step_count,
        run_step,
        (0, tf.cast(window, tf.float64), tf.TensorArray(tf.float64, step_count)),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, None]), None),
    )
    return tf.pad(tf.transpose(log_alpha.stack()[:, :, 0]), [[0, 0], [1, 0]])
