"""The input pipeline. The data of each training step is a pure function of the seed and step."""

from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from lpn_tf.core.config import Config
from lpn_tf.preprocessing.features import Batch, ExampleFeatures, collate, get_batch_spec
from lpn_tf.preprocessing.value_augmentation import ValueAugmenter

_SHARDS_PER_POOL = 64
"""The number of shards whose examples are sorted by length together."""


class Shard(NamedTuple):
    """A part of one step's batch, and the int32 [2] seed of its dropout."""

    batch: Batch
    seed: tf.Tensor


def get_shard_spec(predictor_count: int) -> Shard:
    """Return the dtypes and shapes of a `Shard`."""
    return Shard(get_batch_spec(predictor_count), tf.TensorSpec([2], tf.int32))


def bucket_by_length(
    examples: Sequence[ExampleFeatures], indices: Sequence[int], size: int
) -> list[list[int]]:
    """Group `indices` by length, about `size` to a group if they are of average length.

    Groups have about equal padded sizes, so that they take equal time and memory.
    """
    lengths = {i: (len(examples[i].tokens), len(examples[i].symbols)) for i in indices}
    budget = 1.2 * size * np.mean([sum(pair) for pair in lengths.values()])
    # Sort by target length into bands, and each band by source length in alternating directions.
    order = sorted(indices, key=lambda i: lengths[i][1])
    deviations = np.std(list(lengths.values()), axis=0) + 1
    band_size = max(size, int(np.sqrt(len(order) * size * deviations[0] / deviations[1] / 3)))
    groups: list[list[int]] = [[]]
    max_tokens = max_steps = 0
    for band, start in enumerate(range(0, len(order), band_size)):
        members = order[start : start + band_size]
        for i in sorted(members, key=lengths.__getitem__, reverse=band % 2 == 1):
            max_tokens, max_steps = max(max_tokens, lengths[i][0]), max(max_steps, lengths[i][1])
            if groups[-1] and (len(groups[-1]) + 1) * (max_tokens + max_steps) > budget:
                groups.append([])
                max_tokens, max_steps = lengths[i]
            groups[-1].append(i)
    return groups


class InputPipeline:
    """Shuffles, buckets and augments encoded examples.

    An element of each dataset is a tuple of `Shard`s, which `CodeGenerator.train_step` runs
    concurrently.
    """

    def __init__(self, examples: Sequence[ExampleFeatures], config: Config) -> None:
        assert config.batch_size
        self._examples, self._config = examples, config
        self._shard_size = max(config.batch_size // config.shards, 1)
        self._shard_spec = get_shard_spec(examples[0].predictor_count)

    def create_stream(self, first_step: int, shard_indices: Sequence[int]) -> tf.data.Dataset:
        """Return the infinite sequence of steps from `first_step`, with only `shard_indices`."""
        augmenter = ValueAugmenter(self._examples, self._config.swap, self._config.word_dropout)

        def generate() -> Iterator[tuple[Shard, ...]]:
            return self._generate_steps([self._config.seed], augmenter, shard_indices, first_step)

        return self._create_dataset(generate, len(shard_indices)).prefetch(2)

    def create_epochs(self) -> tf.data.Dataset:
        """Return a dataset of one epoch, which is shuffled and augmented anew in each iteration."""
        config, epochs = self._config, count()
        augmenter = ValueAugmenter(self._examples, config.swap, config.word_dropout)
        step_count = sum(1 for _ in self._plan_epoch(np.random.default_rng(config.seed)))

        def generate() -> Iterator[tuple[Shard, ...]]:
            seed = [config.seed, 2 + next(epochs)]
            return islice(self._generate_steps(seed, augmenter, range(config.shards)), step_count)

        dataset = self._create_dataset(generate, config.shards)
        return dataset.apply(tf.data.experimental.assert_cardinality(step_count)).prefetch(2)

    def create_evaluation_dataset(self) -> tf.data.Dataset:
        """Return a dataset that has each example once, unchanged."""
        groups = bucket_by_length(self._examples, range(len(self._examples)), self._shard_size)

        def generate() -> Iterator[tuple[Shard, ...]]:
            for group in groups:
                yield (Shard(collate([self._examples[i] for i in group]), np.zeros(2, np.int32)),)

        dataset = self._create_dataset(generate, 1)
        return dataset.apply(tf.data.experimental.assert_cardinality(len(groups)))

    def _create_dataset(self, generate: object, shard_count: int) -> tf.data.Dataset:
        signature = (self._shard_spec,) * shard_count
        return tf.data.Dataset.from_generator(generate, output_signature=signature)

    def _generate_steps(
        self,
        seed: list[int],
        augmenter: ValueAugmenter,
        shard_indices: Sequence[int],
        first_step: int = 0,
    ) -> Iterator[tuple[Shard, ...]]:
        def create_shard(group: list[int], number: int) -> Shard:
            rng = np.random.default_rng([*seed, 1, number])
            batch = collate([augmenter(self._examples[i], rng) for i in group])
            return Shard(batch, rng.integers(2**31, size=2, dtype=np.int32))

        epochs = (self._plan_epoch(np.random.default_rng([*seed, 0, epoch])) for epoch in count())
        steps = enumerate(groups for epoch in epochs for groups in epoch)
        for step, groups in islice(steps, first_step, None):
            yield tuple(create_shard(groups[i], step * len(groups) + i) for i in shard_indices)

    def _plan_epoch(self, rng: np.random.Generator) -> Iterator[list[list[int]]]:
        """Yield the example indices of each shard, for each step of one epoch."""
        examples, size, shard_count = self._examples, self._shard_size, self._config.shards
        # Small data needs at least two pools, or every epoch would form the same groups.
        min_pool_count = 2 if len(examples) >= 8 * size else 1
        pool_count = max(len(examples) // (_SHARDS_PER_POOL * size), min_pool_count)
        for pool in np.array_split(rng.permutation(len(examples)), pool_count):
            groups = bucket_by_length(examples, pool.tolist(), size)
            groups += [
                groups[i] for i in rng.integers(len(groups), size=-len(groups) % shard_count)
            ]
            # A step takes as long as its slowest shard, so shards of similar cost are combined.
            costs = [_estimate_cost([examples[i] for i in group]) for group in groups]
            steps = np.argsort(costs * rng.uniform(0.9, 1.1, len(groups))).reshape(-1, shard_count)
            yield from ([groups[i] for i in step] for step in rng.permutation(steps))


def _estimate_cost(group: Sequence[ExampleFeatures]) -> float:
    """A token costs about half of a symbol, and attention doubles both near a length of 500."""
    max_tokens, max_steps = np.max([(len(e.tokens), len(e.symbols)) for e in group], axis=0)
    return len(group) * (max_tokens / 2 + max_steps) * (1 + max(max_tokens, max_steps) / 500)
