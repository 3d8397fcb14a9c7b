"""A Keras scope in which a model's weights are constants of the graph."""

from collections.abc import Sequence
from typing import override

import keras
import tensorflow as tf


class FrozenWeights(keras.StatelessScope):
    """Replaces each of `weights` with a constant in the function or loop body that reads it.

    A graph that is traced in this scope captures nothing, so it can be stored by itself.
    """

    def __init__(self, weights: Sequence[keras.Variable]) -> None:
        super().__init__()
        with tf.init_scope():
            self._arrays = {id(weight): weight.numpy() for weight in weights}
        self._constants: dict[tuple[tf.Graph, int], tf.Tensor] = {}

    @override
    def get_current_value(self, variable: keras.Variable) -> tf.Tensor:
        array = self._arrays[id(variable)]
        if tf.executing_eagerly():
            return tf.constant(array)
        key = tf.compat.v1.get_default_graph(), id(variable)
        if key not in self._constants:
            self._constants[key] = tf.constant(array)
        return self._constants[key]
