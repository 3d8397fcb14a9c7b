"""Optimizers. With batches this small, the update is a large fraction of each step."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, override

import keras
import tensorflow as tf

from lpn_tf.core.config import Config

_MAX_GRADIENT_NORM = 5.0


@keras.saving.register_keras_serializable("lpn_tf")
class FusedAdam(keras.optimizers.Adam):
    """Keras's Adam, with one kernel for each weight instead of a dozen."""

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)
        slots = self._momentums[index], self._velocities[index]
        _apply_adam(self, variable, gradient, learning_rate, slots, (self.beta_1, self.beta_2))


@keras.saving.register_keras_serializable("lpn_tf")
class BatchedMuon(keras.optimizers.Muon):
    """Keras's Muon, which orthogonalizes the updates of all matrices of one shape together.

    It requires dense gradients.
    """

    @override
    def _backend_update_step(
        self, grads: Sequence[tf.Tensor], trainable_variables: Sequence[Any], learning_rate: Any
    ) -> None:
        groups = defaultdict(list)
        for gradient, variable in zip(grads, trainable_variables, strict=True):
            index = self._get_variable_index(variable)
            momentum, velocity = self.momentums[index], self.adam_velocities[index]
            if velocity is None:
                average = momentum.value.assign(self.momentum * momentum.value + gradient)
                direction = gradient + self.momentum * average if self.nesterov else average
                groups[tuple(variable.shape)].append((variable, direction))
            else:
                betas, rate = (self.adam_beta_1, self.adam_beta_2), self.adam_lr_ratio
                slots = momentum, velocity
                _apply_adam(self, variable, gradient, learning_rate * rate, slots, betas)
        for shape, group in groups.items():
            variables, directions = zip(*group, strict=True)
            updates = self.zeropower_via_newtonschulz5(tf.stack(directions), self.ns_steps)
            scale = 1.0 if self.rms_rate is None else self.rms_rate * max(shape) ** 0.5
            for variable, update in zip(variables, tf.unstack(updates), strict=True):
                tf.raw_ops.ResourceApplyGradientDescent(
                    var=variable.handle, alpha=learning_rate * scale, delta=update
                )


def _apply_adam(
    optimizer: keras.optimizers.Optimizer,
    variable: Any,
    gradient: tf.Tensor,
    learning_rate: Any,
    slots: tuple[Any, Any],
    betas: tuple[float, float],
) -> None:
    step = tf.cast(optimizer.iterations + 1, tf.float32)
    tf.raw_ops.ResourceApplyAdam(
        var=variable.handle,
        m=slots[0].handle,
        v=slots[1].handle,
        beta1_power=betas[0] ** step,
        beta2_power=betas[1] ** step,
        lr=learning_rate,
        beta1=betas[0],
        beta2=betas[1],
        epsilon=optimizer.epsilon,
        grad=gradient,
    )


def build_optimizer(config: Config) -> keras.optimizers.Optimizer:
    """Return the optimizer that `config` names."""
    arguments = {
        "learning_rate": config.learning_rate,
        "weight_decay": config.weight_decay or None,
        "global_clipnorm": _MAX_GRADIENT_NORM,
    }
    match config.optimizer:
        case "muon":
            return BatchedMuon(
                **arguments,
                adam_beta_2=0.98,
                adam_weight_decay=arguments["weight_decay"],
                momentum=0.9,
                ns_steps=4,
                exclude_layers=["depthwise"],
            )
        case "adam":
            return FusedAdam(**arguments, beta_2=0.98)
        case "adadelta":
            return keras.optimizers.Adadelta(**arguments, epsilon=1e-6)
        case "sgd":
            return keras.optimizers.SGD(**arguments)
