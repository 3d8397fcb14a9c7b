"""The encoder of section 4 of the LPN paper."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from lpn_tf.layers.recurrent import BiLSTM
from lpn_tf.layers.utils import Tensor, build_dense, register_serializable


@register_serializable
class FieldEncoder(keras.Layer):
    """Maps the tokens of every field into one space: the paper's f(x_ki).

        f(x_ki) = BiLSTM_k(x_k)[i] · W_k + b_k    in a text field
        f(x_ki) = x_ki · W_k + b_k                in a singular field

    Args:
        field_kinds: "singular" or "text", for each field.
        units: The size of each LSTM state, and of the output.

    Call arguments:
        inputs: [batch, tokens, input_dim]
        field_ids: [batch, tokens] int32: 1 + the index of each token's field, or 0 for padding.

    Returns:
        [batch, tokens, units], with zeros for padding.
    """

    def __init__(self, field_kinds: Sequence[str], units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.field_kinds, self.units = tuple(field_kinds), units
        self.supports_masking = True

    def build(self, inputs_shape: tuple) -> None:
        self.lstms, self.projections = {}, []
        for index, kind in enumerate(self.field_kinds):
            input_dim = inputs_shape[-1]
            if kind == "text":
                lstm = BiLSTM(self.units, dtype=self.dtype_policy, name=f"lstm_{index}")
                lstm.build((None, input_dim))
                self.lstms[str(index)], input_dim = lstm, 2 * self.units
            bias_initializer = keras.initializers.RandomNormal(0, 0.3)
            self.projections.append(
                build_dense(self, f"projection_{index}", input_dim, self.units, 1, bias_initializer)
            )

    def call(self, inputs: Tensor, field_ids: Tensor) -> Tensor:
        partitions, partition_count = ops.reshape(field_ids, (-1,)), len(self.field_kinds) + 1
        padding, *fields = tf.dynamic_partition(
            ops.reshape(inputs, (-1, inputs.shape[-1])), partitions, partition_count
        )
        outputs = [ops.zeros((ops.shape(padding)[0], self.units), self.compute_dtype)]
        for index, tokens in enumerate(fields):
            if str(index) in self.lstms:
                lengths = ops.count_nonzero(ops.equal(field_ids, index + 1), axis=1)
                tokens = self.lstms[str(index)](tokens, lengths)
            outputs.append(self.projections[index](tokens))
        indices = tf.dynamic_partition(tf.range(ops.size(partitions)), partitions, partition_count)
        return ops.reshape(tf.dynamic_stitch(indices, outputs), (*ops.shape(field_ids), self.units))

    def compute_output_shape(self, inputs_shape: tuple) -> tuple:
        return *inputs_shape[:-1], self.units
