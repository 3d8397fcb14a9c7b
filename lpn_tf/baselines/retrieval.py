"""The retrieval baseline, which outputs the code of the nearest training record."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from lpn_tf.core.schema import Example, Schema, Values

_MAX_PAIRS = 4_000_000  # The number of distances in memory at a time.


class Retrieval:
    """Nearest neighbours by the sum, over fields, of the raw values' Levenshtein distances."""

    def __init__(self, examples: Sequence[Example], schema: Schema) -> None:
        self.examples = list(examples)
        self._columns = [
            _deduplicate([example.values[index] for example in examples])
            for index in range(len(schema.fields))
        ]

    @classmethod
    def fit(
        cls, train: list[Example], dev: list[Example], schema: Schema, *, minutes: float, seed: int
    ) -> Retrieval:
        """Store `train`. There is nothing to tune, so `dev`, `minutes` and `seed` are unused."""
        return cls(train, schema)

    def translate(self, records: Sequence[Values], n_best: int) -> list[list[tuple[str, float]]]:
        """Return up to `n_best` distinct codes per record with negated distances, best first.

        The earlier training example wins a tie.
        """
        chunk_size = _MAX_PAIRS // (len(self.examples) + 1) + 1
        return [
            self._find_nearest(distances, n_best)
            for start in range(0, len(records), chunk_size)
            for distances in self._compute_distances(records[start : start + chunk_size])
        ]

    def get_state(self) -> dict[str, Any]:
        """Return the JSON-serializable argument of `from_state`."""
        return {"examples": [[list(values), code] for values, code in self.examples]}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], schema: Schema) -> Retrieval:
        """Invert `get_state`."""
        return cls([Example(tuple(values), code) for values, code in state["examples"]], schema)

    def _compute_distances(self, records: Sequence[Values]) -> np.ndarray:
        """Return shape [records, examples]. Each pair of distinct values is compared once."""
        total = np.zeros((len(records), len(self.examples)), np.int32)
        for index, (choices, columns) in enumerate(self._columns):
            queries, rows = _deduplicate([record[index] for record in records])
            table = cdist(queries, choices, scorer=Levenshtein.distance, dtype=np.int32, workers=-1)
            total += table.take(columns, axis=1)[rows]
        return total

    def _find_nearest(self, distances: np.ndarray, n_best: int) -> list[tuple[str, float]]:
        best: dict[str, float] = {}
        for index in np.argsort(distances, kind="stable"):
            if len(best) >= n_best:
                break
            best.setdefault(self.examples[index].code, float(-distances[index]))
        return list(best.items())


def _deduplicate(values: list[str]) -> tuple[list[str], np.ndarray]:
    """Return the distinct values, and the index among them of each of `values`."""
    index_by_value: dict[str, int] = {}
    indices = [index_by_value.setdefault(value, len(index_by_value)) for value in values]
    return list(index_by_value), np.array(indices, np.intp)
