"""A model's inference functions, which read its current weights."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from lpn_tf.batch_inference import generate_in_batches, map_batches
from lpn_tf.core.outputs import Output
from lpn_tf.core.schema import Values
from lpn_tf.losses import MarginalLikelihood
from lpn_tf.models.generation import GenerationGraph
from lpn_tf.preprocessing.batching import bucket_by_length
from lpn_tf.preprocessing.features import Batch, ExampleFeatures, collate, get_batch_spec

if TYPE_CHECKING:
    from lpn_tf.models.code_generator import CodeGenerator

_SCORING_BATCH_SIZE = 16


class BatchRunner:
    """Holds a model's inference functions, each of which is traced on first use."""

    def __init__(self, model: CodeGenerator) -> None:
        self._model = model

    @cached_property
    def graph(self) -> GenerationGraph:
        """The graph from strings to code."""
        return GenerationGraph(self._model)

    def generate(
        self, records: Sequence[Values], beam_size: int, n_best: int, max_length: int
    ) -> list[list[Output]]:
        """Return from 1 to `n_best` outputs for each record, best first."""
        function, language = self._generate, self._model.schema.language
        sizes = [tf.constant(size) for size in (beam_size, n_best, max_length)]
        weights = tf.constant(self._model.config.reranking_weights)

        def run_graph(values: np.ndarray) -> dict[str, np.ndarray]:
            outputs = function(tf.constant(values), *sizes, weights)
            return {name: tensor.numpy() for name, tensor in outputs.items()}

        return generate_in_batches(run_graph, records, max(beam_size, n_best), language)

    def score(self, examples: Sequence[ExampleFeatures]) -> list[float]:
        """Return log P(code | record) of each example."""
        return _score_in_batches(self._score, examples) if examples else []

    def score_reverse(self, examples: Sequence[ExampleFeatures]) -> list[list[float]]:
        """Return log P(record | code) of each example, by each of the two reverse models."""
        return _score_in_batches(self._score_reverse, examples) if examples else []

    @cached_property
    def _generate(self) -> Callable:
        values = tf.TensorSpec([None, len(self._model.schema.fields)], tf.string)
        function = tf.function(self.graph.__call__, autograph=False)
        sizes = [tf.TensorSpec([], tf.int32)] * 3
        return function.get_concrete_function(values, *sizes, tf.TensorSpec([2], tf.float32))

    @cached_property
    def _score(self) -> Callable:
        def compute_log_probs(batch: Batch) -> tf.Tensor:
            segments = self._model.network(batch)
            return -MarginalLikelihood(reduction=None)(batch.target.mask, segments)

        return self._trace(compute_log_probs)

    @cached_property
    def _score_reverse(self) -> Callable:
        return self._trace(lambda x: self._model.compute_reverse_log_probs(x.source, x.target))

    def _trace(self, compute_log_probs: Callable[[Batch], tf.Tensor]) -> Callable:
        signature = [get_batch_spec(self._model.vocabulary.predictor_count)]
        function = tf.function(compute_log_probs, signature, autograph=False)
        function.get_concrete_function()
        return function


def _score_in_batches(function: Callable, examples: Sequence[ExampleFeatures]) -> list:
    def run_batch(indices: list[int]) -> list:
        return np.minimum(function(collate([examples[i] for i in indices])), 0).tolist()

    batches = bucket_by_length(examples, range(len(examples)), _SCORING_BATCH_SIZE)
    return map_batches(run_batch, batches)
