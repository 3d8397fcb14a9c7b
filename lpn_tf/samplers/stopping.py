"""When a search stops extending a record's unfinished hypotheses."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf


@dataclass(frozen=True)
class StoppingCriteria:
    """Limits that apply before a record's `max_length`.

    Attributes:
        max_length_ratio: Once the best hypothesis has finished at length n, the others may reach
            max_length_ratio · n + max_length_offset.
        max_length_offset: See `max_length_ratio`.
        reward_lookahead_steps: With a length reward, a hypothesis is extended while this many
            more symbols at no cost would rank it first.
        stop_check_interval: The number of steps between two checks of that condition.
        repeat_check_interval: The number of steps between two checks for repetition.
        repeat_window: The number of final ids that the check examines.
        repeat_ngram_size: An id is a repeat if it ends a sequence of this length that occurred
            before.
        max_repeat_fraction: The fraction of repeats in the window above which the search stops.
    """

    max_length_ratio: int = 5
    max_length_offset: int = 32
    reward_lookahead_steps: int = 32
    stop_check_interval: int = 8
    repeat_check_interval: int = 32
    repeat_window: int = 72
    repeat_ngram_size: int = 4
    max_repeat_fraction: float = 0.9

    def is_repeating(self, ids: tf.Tensor) -> tf.Tensor:
        """Return whether each row of [batch, steps] `ids` ends in a repetition loop."""
        starts = tf.range(tf.shape(ids)[1] - self.repeat_ngram_size + 1)[:, None]
        ngrams = tf.gather(
            tf.cast(ids, tf.int64), starts + tf.range(self.repeat_ngram_size), axis=1
        )
        hashes = tf.reduce_sum(ngrams * 32_771 ** np.arange(self.repeat_ngram_size), 2)
        positions = tf.range(tf.shape(hashes)[1])
        is_earlier = positions < positions[-self.repeat_window :, None]
        is_equal = tf.equal(hashes[:, -self.repeat_window :, None], hashes[:, None])
        repeat_counts = tf.math.count_nonzero(tf.reduce_any(is_equal & is_earlier, 2), 1)
        return repeat_counts > int(self.max_repeat_fraction * self.repeat_window)
