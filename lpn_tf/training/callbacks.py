"""The Keras callbacks that turn `fit` into a resumable run with a time budget."""

import math
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from lpn_tf.core import migrations, storage
from lpn_tf.core.errors import LpnError
from lpn_tf.models import CodeGenerator
from lpn_tf.models.code_generator import assign_variables
from lpn_tf.training.run_directory import RunDirectory
from lpn_tf.training.schedule import Schedule, TrainingState

_AVERAGE_INTERVAL = 8
_LOG_LINE_SECONDS = 30


class TimeBudget(keras.callbacks.Callback):
    """Sets each step's learning rate, and stops training, as `schedule` determines.

    With a `strategy` over several workers, all of them follow the chief's clock.
    """

    def __init__(
        self,
        schedule: Schedule,
        strategy: tf.distribute.Strategy | None = None,
        is_chief: bool = True,
    ) -> None:
        super().__init__()
        self._schedule, self._strategy, self._is_chief = schedule, strategy, is_chief
        self._is_last_step, self._epoch_example_count = False, 0
        self._broadcast = tf.function(self._sum_over_workers, autograph=False)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch_example_count = 0

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        control = np.array([self._schedule.learning_rate, self._schedule.is_last_step], np.float32)
        if self._strategy:
            control = self._broadcast(tf.constant(control * self._is_chief)).numpy()
        self.model.optimizer.learning_rate, self._is_last_step = control[0], bool(control[1])

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if not math.isfinite(logs["loss"]):
            raise LpnError(
                f"the loss is not finite at step {self._schedule.state.step + 1:,}; the last "
                "checkpoint is intact. Try a lower learning_rate, with a new --output"
            )
        example_count = round(logs["examples"])
        self._schedule.record_step(example_count - self._epoch_example_count, self._is_last_step)
        self._epoch_example_count = example_count
        self.model.stop_training |= self._is_last_step

    def _sum_over_workers(self, values: tf.Tensor) -> tf.Tensor:
        assert self._strategy
        total = self._strategy.reduce("SUM", self._strategy.run(lambda: tf.identity(values)), None)
        return total / len(self._strategy.extended.worker_devices)


class WeightAverage(keras.callbacks.Callback):
    """Keeps in `average_model` a moving average over the last `fraction` of the steps so far."""

    def __init__(self, average_model: CodeGenerator, fraction: float) -> None:
        super().__init__()
        self._average_model, self._fraction = average_model, fraction
        self._update = tf.function(self._move_average, autograph=False)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        step = int(self.model.optimizer.iterations.numpy())
        window = self._fraction * step
        # A long window needs only a sample of its steps.
        interval = 1 if window < 2 * _AVERAGE_INTERVAL else _AVERAGE_INTERVAL
        if step % interval == 0:
            self._update(tf.constant(interval / max(window, 1.0)))

    def _move_average(self, rate: tf.Tensor) -> None:
        pairs = zip(
            self._average_model.trainable_weights, self.model.trainable_weights, strict=True
        )
        for average, weight in pairs:
            average.value.assign_add(rate * (weight.value - average.value))


class Checkpoint(keras.callbacks.Callback):
    """Saves all that the next step depends on, periodically and after each dev evaluation.

    Keras's `BackupAndRestore` would restore neither the step nor the weight average.
    """

    def __init__(
        self,
        path: Path,
        average_model: CodeGenerator,
        state: TrainingState,
        interval_seconds: float,
    ) -> None:
        super().__init__()
        self._path, self._average_model, self._state = path, average_model, state
        self._interval_seconds = interval_seconds

    def restore(self, model: CodeGenerator) -> None:
        """Load the checkpoint into `model`, its optimizer, the average and the state."""
        arrays = storage.read_arrays(self._path)
        with storage.wrap_read_errors(self._path):
            migrations.upgrade_optimizer_state(arrays, model.config.optimizer)
            self._state.restore(arrays)
        assign_variables(self._get_variables(model), arrays, self._path)
        frozen_weights = self._average_model.network.non_trainable_weights
        assign_variables({weight.path: weight for weight in frozen_weights}, arrays, self._path)

    def on_train_begin(self, logs: Any = None) -> None:
        self._save_time, self._evaluation_count = time.monotonic(), self._state.evaluation_count

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        is_evaluated = self._state.evaluation_count != self._evaluation_count
        if is_evaluated or time.monotonic() - self._save_time >= self._interval_seconds:
            arrays = {name: x.numpy() for name, x in self._get_variables(self.model).items()}
            storage.write_arrays(self._path, arrays | self._state.to_arrays())
            self.on_train_begin()

    def _get_variables(self, model: CodeGenerator) -> dict[str, keras.Variable]:
        return (
            {weight.path: weight for weight in model.get_persistent_weights()}
            | {f"average/{x.path}": x for x in self._average_model.trainable_weights}
            | {f"optimizer/{variable.name}": variable for variable in model.optimizer.variables}
        )


class ProgressLogger(keras.callbacks.Callback):
    """Shows a progress bar, or periodic lines without a terminal, and writes TensorBoard events."""

    def __init__(self, run: RunDirectory, schedule: Schedule, example_count: int) -> None:
        super().__init__()
        self._run, self._schedule, self._example_count = run, schedule, example_count
        self._writer = tf.summary.create_file_writer(str(run.path / "logs"))
        self._bar = tqdm(
            total=1.0,
            initial=schedule.state.progress_fraction,
            disable=run.quiet or None,
            bar_format="{percentage:3.0f}% |{bar:20}| {desc}",
            mininterval=0.5,
            miniters=0,
        )
        self._last_report = schedule.state.elapsed_seconds, schedule.state.example_count

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        state, (last_seconds, last_count) = self._schedule.state, self._last_report
        if (seconds := state.elapsed_seconds - last_seconds) >= 1:
            speed, loss = (state.example_count - last_count) / seconds, logs["symbol_loss"]
            learning_rate = self._schedule.learning_rate
            self.write_scalars(
                train_loss=loss, examples_per_second=speed, learning_rate=learning_rate
            )
            report = (
                f"{tqdm.format_interval(self._schedule.remaining_seconds)} left, epoch "
                f"{state.example_count / self._example_count:.1f}, loss {loss:.3f}, "
                f"{speed:.0f} examples/s"
            )
            self._bar.set_description_str(report, refresh=False)
            is_line_due = (
                state.elapsed_seconds // _LOG_LINE_SECONDS > last_seconds // _LOG_LINE_SECONDS
            )
            if self._bar.disable and is_line_due:
                self._run.log_message(f"{state.progress_fraction:.0%}: {report}")
            self._last_report = state.elapsed_seconds, state.example_count
        self._bar.update(state.progress_fraction - self._bar.n)

    def write_scalars(self, **values: float) -> None:
        """Write TensorBoard scalars at the current step."""
        with self._writer.as_default(step=self._schedule.state.step):
            for name, value in values.items():
                tf.summary.scalar(name, value)

    def close(self) -> None:
        """Close the progress bar and the event file."""
        self._bar.close()
        self._writer.close()
