"""The graph from field values to code: preprocessor, network, sampler and postprocessor.

Python, the CLI and the export all run this one graph.
"""

from functools import partial
from typing import TYPE_CHECKING, Any

import keras
import tensorflow as tf

from lpn_tf import runtime
from lpn_tf.core.outputs import MISSING_LOG_PROB
from lpn_tf.core.schema import MAX_CODE_BYTES
from lpn_tf.models import lattice
from lpn_tf.models.frozen_weights import FrozenWeights
from lpn_tf.models.lattice_decoder import DecoderContext, LatticeDecoder
from lpn_tf.models.request_batching import map_batches_in_graph
from lpn_tf.models.reranking import rerank_results
from lpn_tf.preprocessing import diagnostics
from lpn_tf.preprocessing.features import SourceFeatures
from lpn_tf.preprocessing.grammar import matches_grammar
from lpn_tf.preprocessing.postprocessor import Postprocessor
from lpn_tf.preprocessing.record_tokenizer import TokenizedRecords
from lpn_tf.preprocessing.tokenizer import pad_ragged
from lpn_tf.preprocessing.vocabulary import STEP_OVERHEAD_TOKENS, STEPS_PER_TOKEN
from lpn_tf.samplers import BeamSampler, NestingConstraint, SearchInputs, run_cascade
from lpn_tf.samplers.beam_sampler import trim_padding

if TYPE_CHECKING:
    from lpn_tf.models.code_generator import CodeGenerator

_MIN_EOS_RATIO = 0.01
_FALLBACK_COST_RATIO = 6
"""The cost of a step of the fallback search, relative to an ordinary step."""
_WARNING_PENALTY = 0.5
"""The factor on the confidence of a record that is unlike the training data."""


def compute_log_odds(log_prob: tf.Tensor) -> tf.Tensor:
    """Return log(p / (1 - p)), within the range in which float32 distinguishes p from 0 and 1."""
    log_prob = tf.clip_by_value(log_prob, -30.0, -1e-5)
    return log_prob - tf.math.log(-tf.math.expm1(log_prob))


class GenerationGraph:
    """Generates code from strings without leaving TensorFlow.

    With `is_frozen`, the graph holds the weights that `model` has when it is traced, as constants.
    """

    def __init__(self, model: CodeGenerator, is_frozen: bool = False) -> None:
        self._model, self._vocabulary, self._is_frozen = model, model.vocabulary, is_frozen
        self._tokenizer = model.preprocessor.tokenizer
        self._postprocessor = Postprocessor(self._vocabulary, self._tokenizer.symbol_table)
        self._constraint = None
        vocabulary = self._vocabulary
        # A copied word of the `words` level can hide a bracket from the constraint.
        if model.config.prefer_valid and vocabulary.is_well_nested and vocabulary.level != "words":
            effects = self._postprocessor.effects
            self._constraint = NestingConstraint(effects, vocabulary.lexer.is_final)

    def __call__(
        self,
        values: tf.Tensor,
        beam_size: tf.Tensor | int,
        n_best: tf.Tensor | int,
        max_length: tf.Tensor | int = MAX_CODE_BYTES,
        reranking_weights: tf.Tensor | None = None,
    ) -> dict[str, tf.Tensor]:
        """Generate code for [batch, fields] `values`, in at most `max_length` symbols.

        `reranking_weights` overrides those of the config. No record makes this raise an exception.

        Returns:
            `code`, `log_prob`, `confidence` and `complete`, each [batch, n_best], and `warnings`
            (lines of text) and `error`, each [batch].
        """
        with self._bind_weights():
            function = runtime.make_single_threaded_function(self._generate_batches)
            return function(values, beam_size, n_best, max_length, reranking_weights)

    def generate_inline(
        self, values: tf.Tensor, beam_size: tf.Tensor, n_best: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        """Like `__call__`, for a graph that the single-threaded executor runs as a whole.

        Without the function call, the first run does not spend a second on optimizing the graph.
        """
        with self._bind_weights(), tf.experimental.function_executor_type(runtime.EXECUTOR_TYPE):
            return self._generate_batches(values, beam_size, n_best, tf.constant(MAX_CODE_BYTES))

    def _bind_weights(self) -> keras.StatelessScope:
        weights = self._model.weights
        if self._is_frozen:
            return FrozenWeights(weights)
        # Variables are read once, on whichever device holds them.
        return keras.StatelessScope([(x, tf.convert_to_tensor(x)) for x in weights])

    def _generate_batches(
        self,
        values: tf.Tensor,
        beam_size: tf.Tensor,
        n_best: tf.Tensor,
        max_length: tf.Tensor,
        reranking_weights: tf.Tensor | None = None,
    ) -> dict[str, tf.Tensor]:
        weights = reranking_weights
        if weights is None:
            weights = tf.constant(self._model.config.reranking_weights)
        shape = tf.stack([tf.shape(values)[0], n_best])
        initial = {
            "code": tf.fill(shape, ""),
            "log_prob": tf.zeros(shape),
            "confidence": tf.zeros(shape),
            "complete": tf.zeros(shape, tf.bool),
        } | dict.fromkeys(("warnings", "error"), tf.fill(shape[:1], ""))
        return map_batches_in_graph(
            lambda batch: self._generate(batch, beam_size, n_best, max_length, weights),
            values,
            tf.maximum(beam_size, n_best),
            initial,
        )

    def _generate(
        self,
        values: tf.Tensor,
        beam_size: tf.Tensor,
        n_best: tf.Tensor,
        max_length: tf.Tensor,
        reranking_weights: tf.Tensor,
    ) -> dict[str, tf.Tensor]:
        model, names = self._model, self._model.schema.names
        errors = diagnostics.get_size_errors(values, names)
        records = self._tokenizer(tf.where(errors[:, None] == "", values, ""))
        errors = diagnostics.add_missing_field_errors(errors, records.flags, names)
        inputs, required_fields = self._encode(records, tf.where(errors == "", max_length, 1))

        decoder = LatticeDecoder(
            model.network, self._compute_constants(), self._inspect, self._is_viable
        )
        sampler = BeamSampler(
            decoder,
            beam_size,
            n_best=n_best,
            length_reward=tf.convert_to_tensor(model.length_reward),
            min_eos_ratio=_MIN_EOS_RATIO if model.config.prefer_valid else 0.0,
            constraint=self._constraint,
        )
        fallback_length = self._get_length_for_cost(records.source) // _FALLBACK_COST_RATIO
        results = run_cascade(
            sampler,
            inputs,
            fallback_length if model.config.prefer_valid else None,
            is_reranked=tf.reduce_any(reranking_weights > 0),
        )
        if model.reverse_model or self._vocabulary.lexicon:
            results = rerank_results(
                results,
                model.compute_reverse_log_probs,
                reranking_weights,
                records.source,
                partial(decoder.get_network_inputs, inputs.context),
                n_best,
            )

        ids = trim_padding(results.ids)
        code, is_unsafe = self._postprocessor.decode(ids, inputs.context.extra_symbols)
        is_omitted = _find_omitted_ids(ids, inputs.context.required_ids)
        errors, warnings = diagnostics.describe_output(
            errors,
            records.flags,
            names,
            unsafe_fields=_get_source_fields(records, inputs.context, ids[:, 0], is_unsafe[:, 0]),
            omitted_fields=tf.where(
                is_omitted[:, 0] & results.is_complete[:, :1], required_fields, 0
            ),
            is_fallback=results.is_strict[:, 0],
            is_found=results.log_prob[:, 0] > MISSING_LOG_PROB,
        )
        is_returned = (results.log_prob > MISSING_LOG_PROB) & ~tf.reduce_any(is_unsafe, 2)
        is_returned &= errors[:, None] == ""
        log_prob = tf.where(is_returned, tf.minimum(results.log_prob, 0.0), MISSING_LOG_PROB)
        is_complete = results.is_complete & is_returned
        slope, intercept = tf.unstack(tf.convert_to_tensor(model.calibration))
        confidence = tf.sigmoid(slope * compute_log_odds(log_prob) + intercept)
        confidence *= tf.where(warnings[:, None] == "", 1.0, _WARNING_PENALTY)
        return {
            "code": tf.where(is_returned, code, ""),
            "log_prob": log_prob,
            "confidence": tf.where(is_complete & ~tf.reduce_any(is_omitted, 2), confidence, 0.0),
            "complete": is_complete,
            "warnings": warnings,
            "error": errors,
        }

    def _compute_constants(self) -> Any:
        """Return the network's constants. A frozen graph computes them now, not in every call."""
        if not self._is_frozen:
            return self._model.network.compute_constants()
        with tf.init_scope():
            constants = self._model.network.compute_constants()
        return tf.nest.map_structure(lambda x: x if x is None else x.numpy(), constants)

    def _encode(
        self, records: TokenizedRecords, max_length: tf.Tensor
    ) -> tuple[SearchInputs, tf.Tensor]:
        """Return the inputs of the search, and the field id of each of their `required_ids`."""
        (source, candidates, _), vocabulary = records, self._vocabulary
        batch_size, token_count = tf.unstack(tf.shape(source.word_id), 2)
        start_mask = lattice.compute_copy_start_mask(
            candidates, token_count, vocabulary.predictor_count
        )
        memory, prior = self._model.network.encode(source, start_mask)
        extended_ids, keys, extra_symbols = self._postprocessor.extend_vocabulary(candidates)
        cells = lattice.build_copy_search_inputs(candidates, extended_ids, prior)

        required = tf.where(candidates.is_required)
        field_ids = tf.gather(source.field_id, candidates.token, batch_dims=1)
        required_ids, required_fields = pad_ragged(
            [tf.gather_nd(x, required) for x in (extended_ids, field_ids)],
            tf.cast(required[:, 0], tf.int32),
            batch_size,
        )

        lengths = tf.minimum(source.field_id, 1)
        if vocabulary.level == "bytes":
            lengths = tf.maximum(tf.strings.length(source.text), lengths)
        budget = STEPS_PER_TOKEN * tf.reduce_sum(lengths, 1)
        max_length = tf.minimum(max_length, vocabulary.max_symbols - 1)
        max_length = tf.minimum(max_length, vocabulary.base_length + budget)
        max_length = tf.minimum(max_length, self._get_length_for_cost(source))
        context = DecoderContext(memory, cells, keys, extra_symbols, required_ids)
        return SearchInputs(context, max_length, budget), required_fields

    def _get_length_for_cost(self, source: SourceFeatures) -> tf.Tensor:
        """Return the [batch] number of steps that `max_decoding_cost` allows."""
        token_counts = tf.math.count_nonzero(source.field_id, 1, dtype=tf.int32)
        return (self._vocabulary.max_decoding_cost or 2**30) // (
            token_counts + STEP_OVERHEAD_TOKENS
        )

    def _inspect(self, context: DecoderContext, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Implement `Decoder.inspect`. Hypotheses are equivalent if they have the same text."""
        code, _ = self._postprocessor.decode(ids, context.extra_symbols)
        is_valid = tf.ones_like(code, tf.bool)
        if self._model.config.prefer_valid:
            is_valid = ~tf.reduce_any(_find_omitted_ids(ids, context.required_ids), 2)
        if self._model.config.prefer_valid and self._vocabulary.follows_grammar:
            is_valid &= matches_grammar(code, self._vocabulary.syntax)
        return tf.reshape(tf.unique(tf.reshape(code, [-1])).idx, tf.shape(code)), is_valid

    def _is_viable(self, context: DecoderContext, ids: tf.Tensor) -> tf.Tensor:
        """Implement `Decoder.is_viable`."""
        if not self._vocabulary.follows_grammar:
            return tf.ones(tf.shape(ids)[:2], tf.bool)
        code = self._postprocessor.decode_outline(ids, context.extra_symbols)
        return matches_grammar(code, self._vocabulary.syntax, is_prefix=True)


def _find_omitted_ids(ids: tf.Tensor, required_ids: tf.Tensor) -> tf.Tensor:
    """Return [batch, outputs, n]: whether each output lacks each of [batch, n] `required_ids`."""
    return ~tf.reduce_any(ids[:, :, None] == required_ids[:, None, :, None], 3)


def _get_source_fields(
    records: TokenizedRecords, context: DecoderContext, ids: tf.Tensor, mask: tf.Tensor
) -> tf.Tensor:
    """Return [batch, cells]: the field id of each cell whose symbol is among the masked `ids`."""
    batch_size, id_count = tf.unstack(tf.shape(context.keys), 2)
    indices = tf.range(batch_size)[:, None] * id_count + ids
    counts = tf.math.unsorted_segment_sum(tf.cast(mask, tf.int32), indices, batch_size * id_count)
    counts = tf.gather(
        tf.reshape(counts, [batch_size, id_count]), context.cells.extended_id[:, 0], batch_dims=1
    )
    return tf.where(
        counts > 0, tf.gather(records.source.field_id, context.cells.token, batch_dims=1), 0
    )
