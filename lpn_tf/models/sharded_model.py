"""The training step of a model whose batches consist of shards that run concurrently."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from lpn_tf import runtime
from lpn_tf.core.errors import LpnError
from lpn_tf.layers.dropout import use_stateless_seed
from lpn_tf.losses import MarginalLikelihood
from lpn_tf.preprocessing.batching import Shard


class ShardedModel(keras.Model):
    """A model that `fit` trains on tuples of `Shard`s, on any number of cores, GPUs or workers.

    Each shard holds examples of similar length, and its own dropout seed. A replica runs its
    shards concurrently, and all gradients are summed, so the update does not depend on the number
    of replicas. Each worker applies it to its own copy of the weights.

    The logs are `loss`, the mean over examples, `symbol_loss`, the mean over target symbols, and
    `examples`, their number.
    """

    train_function: Callable | None
    test_function: Callable | None

    def __init__(self, shard_spec: Shard, **kwargs: Any) -> None:
        if tf.distribute.has_strategy():
            raise LpnError(
                "create the model outside `strategy.scope()`, and pass `strategy` to `compile`"
            )
        super().__init__(**kwargs)
        # A closure keeps Keras from wrapping the named tuples in its tracked containers.
        self._get_shard_spec = lambda: shard_spec
        self._strategy: tf.distribute.Strategy | None = None
        self._symbol_loss = keras.metrics.Mean(name="symbol_loss")
        self._example_count = keras.metrics.Sum(name="examples")

    def compile(
        self,
        optimizer: Any = "adam",
        loss: Any = None,
        *,
        strategy: tf.distribute.Strategy | None = None,
        **kwargs: Any,
    ) -> None:
        """Configure training as in Keras.

        Args:
            optimizer: A Keras optimizer, or its name.
            loss: The default is `MarginalLikelihood`.
            strategy: Distributes each step's shards over the strategy's local replicas, and sums
                the gradients of all replicas.
            **kwargs: Other arguments of `keras.Model.compile`. XLA is off, as shapes vary.
        """
        if kwargs.get("jit_compile") is True or kwargs.get("steps_per_execution", 1) != 1:
            raise LpnError("`jit_compile=True` and `steps_per_execution` are not supported")
        if kwargs.get("metrics") or kwargs.get("weighted_metrics"):
            raise LpnError("`metrics` is not supported; score `generate`'s outputs in a callback")
        kwargs["jit_compile"] = False
        super().compile(optimizer, loss or MarginalLikelihood(), **kwargs)
        self._strategy = strategy

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Restore the optimizer and loss. Keras skips that for a model that overrides `compile`."""
        self.compile(**keras.saving.deserialize_keras_object(config))
        self.optimizer.build(self.trainable_weights)

    def make_train_function(self, force: bool = False) -> None:
        if force or self.train_function is None:
            self.train_function = self._make_step_function(self.train_step)

    def make_test_function(self, force: bool = False) -> None:
        if force or self.test_function is None:
            self.test_function = self._make_step_function(self.test_step)

    def train_step(self, data: Sequence[Shard]) -> dict[str, tf.Tensor]:
        """Apply the gradient of the mean loss over the examples of all shards."""
        compute = self._make_shard_function(self._compute_gradients)

        def sum_shards(shards: Sequence[Shard]) -> list[tf.Tensor]:
            return list(map(tf.add_n, zip(*map(compute, shards), strict=True)))

        if strategy := self._strategy:
            count = len(strategy.extended.worker_devices)
            local_shards = strategy.experimental_distribute_values_from_function(
                lambda context: tuple(data[context.replica_id_in_sync_group % count :: count])
            )
            sums = strategy.run(
                lambda shards: tf.distribute.get_replica_context().all_reduce(
                    "SUM", sum_shards(shards)
                ),
                (local_shards,),
            )
            totals, *gradients = strategy.experimental_local_results(sums)[0]
        else:
            totals, *gradients = sum_shards(data)
        self.optimizer.apply([g / totals[2] for g in gradients], self.trainable_weights)
        return self._update_metrics(totals)

    def test_step(self, data: Sequence[Shard]) -> dict[str, tf.Tensor]:
        """Update the metrics, with no dropout."""
        compute = self._make_shard_function(partial(self._compute_totals, training=False))
        return self._update_metrics(tf.add_n([compute(shard)[0] for shard in data]))

    def predict_step(self, data: Any) -> None:
        raise LpnError("`predict` is not supported; call `generate` for code, or `score_examples`")

    def _make_step_function(self, step: Callable) -> Callable:
        """Trace `step` once. Keras's own function would trace it for several static shapes."""

        def run_step(iterator: Iterator) -> dict[str, tf.Tensor]:
            return step(next(iterator))

        function = run_step if self.run_eagerly else tf.function(run_step, autograph=False)

        def call(iterator: Iterator) -> dict[str, tf.Tensor]:
            with runtime.disable_grappler():
                return function(iterator)

        return call

    def _make_shard_function(self, function: Callable) -> Callable:
        if self.run_eagerly:
            return function
        signature = (self._get_shard_spec(),)
        if tf.config.list_logical_devices("GPU"):
            return tf.function(function, signature, autograph=False)
        return runtime.make_single_threaded_function(function, signature)

    def _compute_totals(self, shard: Shard, training: bool) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the shard's [summed loss, symbol count, example count], and its objective."""
        mask = tf.cast(shard.batch.target.mask, tf.float32)
        example_count = tf.reduce_sum(mask[:, 0])
        with use_stateless_seed(shard.seed):
            segments = self(shard.batch, training=training)
        mean_loss = self.compute_loss(shard.batch, mask, segments, training=training)
        # `compute_loss` divides by the number of replicas, and `train_step` by that of examples.
        objective = mean_loss * example_count * tf.distribute.get_strategy().num_replicas_in_sync
        # Losses from `add_loss`, such as the reverse model's, are optimized but not reported.
        loss = objective - example_count * sum(self.losses)
        return tf.stack([loss, tf.reduce_sum(mask), example_count]), objective

    def _compute_gradients(self, shard: Shard) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            totals, objective = self._compute_totals(shard, training=True)
            objective = self.optimizer.scale_loss(objective)
        gradients = tape.gradient(objective, self.trainable_weights, unconnected_gradients="zero")
        return [totals, *map(tf.convert_to_tensor, gradients)]

    def _update_metrics(self, totals: tf.Tensor) -> dict[str, tf.Tensor]:
        loss, symbol_count, example_count = tf.unstack(totals)
        loss_metric = next(metric for metric in self.metrics if metric.name == "loss")
        loss_metric.update_state(loss / example_count, example_count)
        self._symbol_loss.update_state(loss / symbol_count, symbol_count)
        self._example_count.update_state(example_count)
        return self.get_metrics_result()
