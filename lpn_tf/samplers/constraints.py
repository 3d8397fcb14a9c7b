"""Constraints, which mask the next symbol of each hypothesis."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from lpn_tf.core.constants import EOS_ID, TARGET_OOV_ID

_MAX_POP_BITS = 30
_STATE_RADIX = 2**16


class Constraint(Protocol):
    """An automaton whose state is a structure of [batch, beam, ...] tensors."""

    def initialize(self, shape: list[tf.Tensor]) -> Any:
        """Return the state of empty hypotheses. `shape` is [batch, beam]."""

    def apply(self, state: Any, probs: tf.Tensor) -> tf.Tensor:
        """Return [batch, beam, ids] `probs` with zeros for the ids that may not follow."""

    def apply_closing(self, state: Any, probs: tf.Tensor, min_prob: tf.Tensor) -> tf.Tensor:
        """Mask `probs` further, so that each hypothesis soon reaches a state where it can end.

        An id that moves toward such a state is forced if its probability is above `min_prob`.
        """

    def update(self, state: Any, ids: tf.Tensor) -> Any:
        """Return the state after [batch, beam] `ids`."""


class NestingState(NamedTuple):
    """The lexer's state, int32, and the stack of open brackets, int64. Both are [batch, beam]."""

    lexer_state: tf.Tensor
    stack: tf.Tensor


class NestingConstraint:
    """Keeps literals and brackets well nested, by a table of each symbol's effect in each state.

    A symbol requires a *pattern*: a lexer state, and the brackets that it closes on top of the
    stack. The patterns that a hypothesis matches are all suffixes of the longest one, which thus
    selects the row of allowed symbols.

    Args:
        effects: The [states, symbols] arrays of `lpn_tf.preprocessing.lexer.Effects`. An id
            outside them has the effect of TARGET_OOV_ID.
        is_final: [states], whether an output may end in the state.
    """

    def __init__(self, effects: Any, is_final: np.ndarray) -> None:
        is_valid = effects.is_valid & (effects.pop_bits <= _MAX_POP_BITS)
        # A hypothesis matches a pattern if (stack · _STATE_RADIX + state) & mask == value.
        masks = (_STATE_RADIX << np.where(is_valid, effects.pop_bits, 0)) - 1
        states = np.arange(len(is_valid))[:, None]
        values = np.where(is_valid, effects.pop_value, 0) * _STATE_RADIX + states
        is_valid[:, EOS_ID], masks[:, EOS_ID] = is_final, (_STATE_RADIX << _MAX_POP_BITS) - 1
        patterns = np.unique(np.stack([masks, values], 2).reshape(-1, 2), axis=0)[::-1]
        self._pattern_masks, self._pattern_values = patterns.T
        self._is_allowed = np.array(
            [
                is_valid[state] & (masks[state] <= mask) & (value & masks[state] == values[state])
                for mask, value, state in zip(
                    *patterns.T, patterns[:, 1] % _STATE_RADIX, strict=True
                )
            ]
        )
        columns = effects.next_state, effects.pop_bits, effects.push_bits, effects.push_value
        rows = np.stack(columns, -1).reshape(-1, len(columns))
        self._updates, update_ids = np.unique(rows, axis=0, return_inverse=True)
        self._update_ids = update_ids.reshape(is_valid.shape).astype(np.int16)

    def initialize(self, shape: list[tf.Tensor]) -> NestingState:
        return NestingState(tf.zeros(shape, tf.int32), tf.zeros(shape, tf.int64))

    def apply(self, state: NestingState, probs: tf.Tensor) -> tf.Tensor:
        key = tf.expand_dims(state.stack * _STATE_RADIX + tf.cast(state.lexer_state, tf.int64), 2)
        matches = tf.equal(tf.bitwise.bitwise_and(key, self._pattern_masks), self._pattern_values)
        return _mask_listed(probs, tf.gather(self._is_allowed, tf.argmax(matches, 2)))

    def apply_closing(
        self, state: NestingState, probs: tf.Tensor, min_prob: tf.Tensor
    ) -> tf.Tensor:
        _, pop_bits, push_bits, _ = self._updates.T
        update_ids = tf.gather(self._update_ids, state.lexer_state)
        is_closing = tf.gather(push_bits < pop_bits, update_ids)
        closing_probs = probs[..., : is_closing.shape[2]] * tf.cast(is_closing, probs.dtype)
        must_close = tf.reduce_max(closing_probs, 2, keepdims=True) > min_prob
        is_neutral = tf.gather(push_bits == pop_bits, update_ids)
        return _mask_listed(probs, is_closing | (is_neutral & ~must_close))

    def update(self, state: NestingState, ids: tf.Tensor) -> NestingState:
        ids = tf.where(ids < self._update_ids.shape[1], ids, TARGET_OOV_ID)
        update_ids = tf.gather_nd(self._update_ids, tf.stack([state.lexer_state, ids], 2))
        updates = tf.gather(self._updates, update_ids)
        lexer_state, pop_bits, push_bits, push_value = tf.unstack(updates, axis=2)
        stack = tf.bitwise.left_shift(tf.bitwise.right_shift(state.stack, pop_bits), push_bits)
        return NestingState(tf.cast(lexer_state, tf.int32), stack + push_value)


def _mask_listed(probs: tf.Tensor, is_allowed: tf.Tensor) -> tf.Tensor:
    """Apply the mask `is_allowed` to the vocabulary's ids, and keep the extra ones after them."""
    listed, extra = tf.split(probs, [is_allowed.shape[2], -1], axis=2)
    return tf.concat([listed * tf.cast(is_allowed, probs.dtype), extra], 2)


def mask_repeated_ngrams(probs: tf.Tensor, ids: tf.Tensor, size: tf.Tensor | int) -> tf.Tensor:
    """Zero the [batch, beam, n] `probs` that repeat `size` ids of [batch, beam, steps] `ids`."""
    padded = tf.pad(ids, [[0, 0], [0, 0], [size - 1, 0]], constant_values=-1)
    positions = tf.range(tf.shape(ids)[2] + 1)[:, None] + tf.range(size - 1)
    prefixes = tf.gather(padded, positions, axis=2)
    matches = tf.cast(
        tf.where(tf.reduce_all(prefixes[:, :, :-1] == prefixes[:, :, -1:], 3)), tf.int32
    )
    indices = tf.concat([matches[:, :2], tf.gather_nd(ids, matches)[:, None]], 1)
    return tf.tensor_scatter_nd_update(probs, indices, tf.zeros(tf.shape(indices)[:1]))
