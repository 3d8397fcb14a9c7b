"""Dropout of activations and of token ids, with seeds that a training step can supply."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import count
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from lpn_tf.layers.utils import Tensor, register_serializable

_POOL_SIZE = 65_537  # A prime, so that the rows of a tensor get different masks.
_scoped_seeds: ContextVar[Iterator[Tensor] | None] = ContextVar("scoped_seeds", default=None)


@contextmanager
def use_stateless_seed(seed: Tensor) -> Iterator[None]:
    """Derive the dropout of all layers from `seed`, int32 [2], instead of their seed generators.

    Shards run concurrently and on any worker. Stateless seeds keep their results reproducible.
    """
    with _scoped_seeds.set(seed ^ np.int32(index) for index in count(1)):
        yield


class _RandomLayer(keras.Layer):
    def __init__(self, rate: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate = rate
        self.seed_generator = keras.random.SeedGenerator()
        self.supports_masking = True
        self.built = True

    def _draw_uniform(self, shape: tuple) -> Tensor:
        seeds = _scoped_seeds.get()
        # `keras.random` does not accept a tensor as its seed.
        seed = self.seed_generator.next() if seeds is None else next(seeds)
        return tf.random.stateless_uniform(shape, ops.cast(seed, "int32"))

    def compute_output_shape(self, inputs_shape: tuple) -> tuple:
        return inputs_shape


@register_serializable
class PooledDropout(_RandomLayer):
    """Dropout whose mask is a slice, at a random offset, of a fixed pool of random numbers.

    On a CPU, drawing one number per activation costs more than the matrix product before it.

    Args:
        rate: The fraction of activations to drop.
    """

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training or not self.rate:
            return inputs
        size = ops.size(inputs)
        offset = ops.cast(self._draw_uniform(()) * _POOL_SIZE, "int32")
        pool = ops.cast(_create_mask_pool(self.rate), inputs.dtype)
        mask = ops.slice(ops.tile(pool, [(offset + size) // _POOL_SIZE + 1]), [offset], [size])
        return inputs * ops.reshape(mask, ops.shape(inputs))


@register_serializable
class TokenDropout(_RandomLayer):
    """Replaces each id with `replacement_id` with probability `rate`, in training.

    Call arguments:
        inputs: Integer ids of any shape.
    """

    def __init__(self, rate: float, replacement_id: int = 0, **kwargs: Any) -> None:
        super().__init__(rate, **kwargs)
        self.replacement_id = replacement_id

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training or not self.rate:
            return inputs
        is_dropped = self._draw_uniform(ops.shape(inputs)) < self.rate
        return ops.where(is_dropped, self.replacement_id, inputs)

    def compute_output_spec(self, inputs: Tensor, training: bool = False) -> Tensor:
        return keras.KerasTensor(inputs.shape, inputs.dtype)


@cache
def _create_mask_pool(rate: float) -> np.ndarray:
    is_kept = np.random.default_rng(0).permutation(_POOL_SIZE) >= rate * _POOL_SIZE
    return (is_kept / (1 - rate)).astype(np.float32)
