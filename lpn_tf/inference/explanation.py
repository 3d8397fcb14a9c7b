"""The provenance of each span of an output, from the lattice's posteriors."""

import codecs
from collections import defaultdict
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from lpn_tf.core.outputs import HISTORY, WRITE, Explanation, Output, Span
from lpn_tf.core.schema import Example, Values
from lpn_tf.losses import compute_log_alpha, compute_log_partition
from lpn_tf.models import CodeGenerator, lattice
from lpn_tf.preprocessing.features import Batch, ExampleFeatures, collate, get_batch_spec


class _StepSource(NamedTuple):
    """The most probable source of one symbol. Symbols of one span have the same `segment`."""

    segment: tuple
    field: str | None
    predictor: str
    posterior: float


class Explainer:
    """Explains the outputs of one model."""

    def __init__(self, model: CodeGenerator) -> None:
        self._model = model
        signature = [get_batch_spec(model.vocabulary.predictor_count)]
        self._run_graph = tf.function(self._compute_posteriors, signature, autograph=False)

    def __call__(self, values: Values, output: Output) -> Explanation:
        """Explain `output`, which may be any code for the record `values`."""
        (example,) = self._model.preprocessor.encode([Example(values, output.code)])
        *posteriors, log_alpha, attention = (x.numpy() for x in self._run_graph(collate([example])))
        names = self._model.schema.names
        token_fields = [names[field_id - 1] for field_id in example.source[:, 2]]
        # A multi-byte character belongs to the symbol that completes it.
        decoder = codecs.getincrementaldecoder("utf-8")()
        symbols = [decoder.decode(symbol) for symbol in example.symbols[:-1]]
        if symbols:
            symbols[-1] = symbols[-1].removesuffix(self._model.vocabulary.suffix)

        spans: list[Span] = []
        sources = self._find_sources(example, token_fields, *posteriors)
        for _, group in groupby(range(len(symbols)), lambda step: sources[step].segment):
            steps = list(group)
            # The probability of EOS belongs to the last span.
            end = steps[-1] + 1 + (steps[-1] + 1 == len(symbols))
            span = Span(
                "".join(symbols[step] for step in steps),
                sources[steps[0]].field,
                sources[steps[0]].predictor,
                share=min(float(np.mean([sources[step].posterior for step in steps])), 1.0),
                probability=float(np.exp(min(log_alpha[end] - log_alpha[steps[0]], 0))),
            )
            spans[-1:] = _merge_spans(spans[-1], span) if spans else [span]
        tokens = tuple(zip(token_fields, (token.decode() for token in example.tokens), strict=True))
        weights = attention[:-1].astype(float).round(4).tolist()
        record = dict(zip(names, values, strict=True))
        return Explanation(record, output, tuple(spans), tokens, tuple(symbols), weights)

    def _compute_posteriors(self, batch: Batch) -> tuple[tf.Tensor, ...]:
        scores, generated, copied = self._model.network.score_segments(batch)
        segments = lattice.build_segment_table(generated, copied, batch)
        log_partition = compute_log_partition(segments, tf.shape(segments)[1:2])
        generated_posterior, copied_posterior = tf.gradients(log_partition, [generated, copied])
        history_fraction = tf.zeros_like(generated)
        if scores.history_log_probs is not None:
            history = tf.gather(scores.history_log_probs, batch.target.symbol_id, batch_dims=2)
            history_fraction = tf.exp(history - generated)
        return (
            *(generated_posterior[0], copied_posterior, history_fraction[0]),
            *(compute_log_alpha(segments)[0], scores.attention[0]),
        )

    def _find_sources(
        self,
        example: ExampleFeatures,
        token_fields: list[str],
        generated_posterior: np.ndarray,
        copied_posterior: np.ndarray,
        history_fraction: np.ndarray,
    ) -> list[_StepSource]:
        """Return each step's most probable field, and the most probable segment from that field."""
        predictors = list(self._model.vocabulary.predictor_field_mask)
        field_posteriors: list[dict] = [defaultdict(float, {None: p}) for p in generated_posterior]
        best_segments: list[dict] = [
            {None: (0.0, (step,), HISTORY if fraction > 0.5 else WRITE)}
            for step, fraction in enumerate(history_fraction)
        ]
        for index in np.flatnonzero(copied_posterior > 1e-6):
            start, offset, predictor, first_token = example.copies[index, :4].tolist()
            field, posterior = token_fields[first_token], copied_posterior[index]
            segment = (posterior, (start, field, predictor), predictors[predictor])
            for step in range(start, start + offset + 1):
                field_posteriors[step][field] += posterior
                best_segments[step][field] = max(best_segments[step].get(field, segment), segment)
        sources = []
        for posteriors, segments in zip(field_posteriors, best_segments, strict=True):
            field = max(posteriors, key=posteriors.__getitem__)
            sources.append(
                _StepSource(segments[field][1], field, segments[field][2], posteriors[field])
            )
        return sources


def _merge_spans(left: Span, right: Span) -> list[Span]:
    """Merge two generated spans, unless that would hide which of them is uncertain."""
    merged = replace(
        right,
        text=left.text + right.text,
        share=min(left.share, right.share),
        probability=left.probability * right.probability,
    )
    are_generated = left.predictor == right.predictor == WRITE
    is_uniform = left.uncertain == right.uncertain == merged.uncertain
    return [merged] if (are_generated and is_uniform) or not left.text else [left, right]
