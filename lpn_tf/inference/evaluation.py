"""Compares a model's outputs with the references."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from lpn_tf import metrics
from lpn_tf.core import storage
from lpn_tf.core.errors import LpnError
from lpn_tf.core.outputs import Output
from lpn_tf.core.schema import Example, Language, Schema, normalize_name
from lpn_tf.core.syntax import guess_language
from lpn_tf.core.value_formatting import format_code
from lpn_tf.data.readers.files import read_file_rows
from lpn_tf.data.readers.text import get_source_name

_CONFIDENCE_THRESHOLDS = (0.99, 0.95, 0.9, 0.8, 0.5, 0.0)


@dataclass(frozen=True)
class Evaluation:
    """One output for each example. An output with an `error` counts as wrong."""

    schema: Schema
    examples: Sequence[Example]
    outputs: Sequence[Output]

    @cached_property
    def scores(self) -> dict[str, float]:
        """Each metric, from 0 to 100, with `pass_rate` if the outputs were checked."""
        return self._reduce_statistics(self._statistics.sum(axis=0))

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The 95% bootstrap interval of each of `scores`."""
        return metrics.bootstrap_statistics(self._statistics, self._reduce_statistics)

    @cached_property
    def exact(self) -> list[bool]:
        """Whether each output is an exact match."""
        return metrics.exact_matches(*self._metric_arguments)

    @cached_property
    def per_example_scores(self) -> np.ndarray:
        """Exact match plus sentence BLEU, for each output."""
        rows = map(self._reduce_statistics, self._statistics)
        return np.array([scores["exact_match"] + scores["sentence_bleu"] for scores in rows])

    @property
    def coverage(self) -> list[dict[str, float]]:
        """For each confidence threshold, the percentage of outputs above it and their accuracy."""
        rows = []
        for threshold in _CONFIDENCE_THRESHOLDS:
            matches = [
                is_exact
                for is_exact, output in zip(self.exact, self.outputs, strict=True)
                if output.confidence is not None and output.confidence >= threshold
            ]
            if matches:
                rows.append(
                    {
                        "confidence": threshold,
                        "coverage": 100 * len(matches) / len(self.exact),
                        "exact_match": 100 * sum(matches) / len(matches),
                    }
                )
        return rows

    def write_predictions(self, path: str | Path) -> None:
        """Write each output as a JSON line, with its `record`, `reference` and `exact_match`."""
        rows = zip(self.examples, self.outputs, self.exact, strict=True)
        with storage.open_atomic(Path(path)) as file:
            for (values, reference), output, is_exact in rows:
                record = dict(zip(self.schema.names, values, strict=True))
                details = {"record": record, "reference": reference, "exact_match": is_exact}
                file.write(json.dumps(output.to_dict() | details).encode() + b"\n")

    @property
    def _metric_arguments(self) -> tuple[list[str], list[str], Language]:
        predictions = [output.code for output in self.outputs]
        return predictions, [example.code for example in self.examples], self.schema.language

    @cached_property
    def _statistics(self) -> np.ndarray:
        """The sufficient statistics of each output, then whether it was checked and passed."""
        checks = [[bool(o.check), bool(o.check and o.check.passed)] for o in self.outputs]
        statistics = metrics.compute_sufficient_statistics(*self._metric_arguments)
        return np.hstack([statistics, np.reshape(checks, (-1, 2))])

    def _reduce_statistics(self, totals: np.ndarray) -> dict[str, float]:
        scores = metrics.reduce_statistics(totals[:-2], self.schema.language)
        checked_count, passed_count = totals[-2:].tolist()
        return scores | ({"pass_rate": 100 * passed_count / checked_count} if checked_count else {})


def compare_files(
    predictions_path: str | Path,
    references_path: str | Path,
    language: Language | None = None,
    encoding: str | None = None,
) -> dict[str, float]:
    """Score the `code` of one file against that of another, row by row."""
    predictions = _read_codes(predictions_path, encoding)
    references = _read_codes(references_path, encoding)
    if len(predictions) != len(references) or not references:
        raise LpnError(
            f"{get_source_name(predictions_path)} has {len(predictions):,} rows, "
            f"and {get_source_name(references_path)} has {len(references):,}"
        )
    return metrics.score(predictions, references, language or guess_language(references))


def _read_codes(path: str | Path, encoding: str | None) -> list[str]:
    codes = []
    for row in read_file_rows(path, ["code"], encoding=encoding):
        record = {normalize_name(name): value for name, value in row.get_record().items()}
        if record and record.get("code") is None:
            raise LpnError(f"{row.location}: there is no 'code' value")
        codes.append(format_code(record.get("code"), row.location))
    return codes
