"""Training a network in a run directory: build, compile, `fit`, and calibrate."""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from lpn_tf import runtime
from lpn_tf.core import storage
from lpn_tf.core.defaults import resolve_prior_weights
from lpn_tf.core.errors import LpnError
from lpn_tf.models.code_generator import CodeGenerator, ModelSpec
from lpn_tf.preprocessing.batching import InputPipeline
from lpn_tf.preprocessing.features import ExampleFeatures
from lpn_tf.preprocessing.training_data import encode_for_training, prepare_training_data
from lpn_tf.training.callbacks import Checkpoint, ProgressLogger, TimeBudget, WeightAverage
from lpn_tf.training.dev_evaluation import DevEvaluation
from lpn_tf.training.optimizers import build_optimizer
from lpn_tf.training.run_directory import RunDirectory
from lpn_tf.training.schedule import Schedule, TrainingState, subsample_for_time_budget

_STEPS_PER_EPOCH = 20
"""The number of steps over which Keras averages the logged loss. The data is an infinite stream."""


def train_network(run: RunDirectory, callbacks: Sequence[keras.callbacks.Callback] = ()) -> None:
    """Train until the run's time or steps are used up, or the dev scores stop improving."""
    try:
        with runtime.disable_grappler():
            _fit_model(run, _find_strategy(), callbacks)
    except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
        raise LpnError("another worker has stopped; start them all again to resume") from error
    except tf.errors.ResourceExhaustedError as error:
        raise LpnError("out of memory or disk space; the same command resumes") from error


def build_model(run: RunDirectory) -> tuple[CodeGenerator, list[ExampleFeatures]]:
    """Return the run's model with its initial weights, and its encoded training examples."""
    config, schema, all_examples = run.config, run.corpus.schema, run.corpus.splits["train"]
    config = resolve_prior_weights(config, all_examples)
    examples = subsample_for_time_budget(all_examples, config)
    if len(examples) < len(all_examples):
        run.log_message(
            f"{config.minutes:g} minutes are too few to read every example, so a random "
            f"{len(examples):,} are used. Give more --minutes to use them all."
        )
    progress_bar = partial(tqdm, unit=" examples", delay=2, leave=False, disable=run.quiet or None)
    if (run.path / storage.CHECKPOINT_FILE).exists():
        path = run.path / storage.MODEL_CONFIG_FILE
        vocabulary = ModelSpec.from_dict(storage.read_json(path), path).vocabulary
        model = CodeGenerator(config, schema, vocabulary)
        features = encode_for_training(examples, model.preprocessor, config, progress_bar)
    else:
        base = run.base_model.generator if run.base_model else None
        vocabulary, features = prepare_training_data(
            examples, schema, config, base.vocabulary if base else None, progress_bar
        )
        keras.utils.set_random_seed(config.seed)
        model = CodeGenerator(config, schema, vocabulary)
        if base:
            model.load_weights_with_vocabulary_resize(base)
        else:
            model.load_word_vectors()
    run.write_model_config(model.get_spec().to_dict())

    parameter_count = sum(np.prod(weight.shape) for weight in model.trainable_weights)
    mean_bytes = np.mean([len(example.code.encode()) for example in examples])
    mean_symbols = np.mean([len(example.symbols) - 1 for example in features])
    run.log_message(
        f"{parameter_count:,} parameters; {len(vocabulary.symbols):,} symbols, which "
        f"compress the average output from {mean_bytes:.0f} bytes to {mean_symbols:.0f}"
    )
    return model, features


def _fit_model(
    run: RunDirectory,
    strategy: tf.distribute.Strategy | None,
    user_callbacks: Sequence[keras.callbacks.Callback],
) -> None:
    config, state = run.config, TrainingState()
    shard_indices = _get_shard_indices(strategy, config.shards)
    model, features = build_model(run)
    model.compile(build_optimizer(config), strategy=strategy)
    model.optimizer.build(model.trainable_weights)
    average_model = CodeGenerator(*model.get_spec())
    average_model.set_named_weights(model.get_named_weights())
    checkpoint_path = run.path / storage.CHECKPOINT_FILE
    checkpoint = Checkpoint(checkpoint_path, average_model, state, config.checkpoint_seconds)
    if checkpoint_path.exists():
        checkpoint.restore(model)
        run.log_message(f"Resuming from step {state.step:,}")

    schedule = Schedule(config, state, run.start_time)
    callbacks = [TimeBudget(schedule, strategy, run.is_chief), *user_callbacks]
    with ExitStack() as stack:
        if run.is_chief:
            logger = stack.enter_context(closing(ProgressLogger(run, schedule, len(features))))
            lengths = np.array([len(example.symbols) for example in features])
            evaluation = DevEvaluation(run, schedule, average_model, lengths, logger.write_scalars)
            callbacks += [
                WeightAverage(average_model, config.average or 0.0),
                logger,
                evaluation,
                checkpoint,
            ]
        if state.progress_fraction < 1:
            dataset = InputPipeline(features, config).create_stream(state.step, shard_indices)
            model.fit(
                dataset,
                epochs=sys.maxsize,
                steps_per_epoch=_STEPS_PER_EPOCH,
                callbacks=callbacks,
                shuffle=False,
                verbose=0,
            )
    if run.is_chief:
        evaluation.finish()


def _find_strategy() -> tf.distribute.Strategy | None:
    """Return a strategy for the workers of TF_CONFIG, or for several GPUs, or else None."""
    if os.environ.get("TF_CONFIG"):
        return tf.distribute.MultiWorkerMirroredStrategy()
    if len(tf.config.list_logical_devices("GPU")) > 1:
        return tf.distribute.MirroredStrategy()
    return None


def _get_shard_indices(strategy: tf.distribute.Strategy | None, shard_count: int) -> list[int]:
    """Return the shards of each step that this worker computes."""
    if not strategy:
        return list(range(shard_count))
    if shard_count % (replica_count := strategy.num_replicas_in_sync):
        raise LpnError(f"{replica_count} replicas need --set shards={replica_count}, or a multiple")
    replica_ids = strategy.experimental_local_results(
        strategy.experimental_distribute_values_from_function(lambda c: c.replica_id_in_sync_group)
    )
    return [index for index in range(shard_count) if index % replica_count in replica_ids]
