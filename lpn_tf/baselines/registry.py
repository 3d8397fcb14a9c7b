"""The interface of the baselines, and their classes by name."""

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import Any, Protocol, Self

from lpn_tf.core.schema import Example, Schema, Values

BASELINES = {
    "retrieval": "lpn_tf.baselines.retrieval:Retrieval",
    "phrase": "lpn_tf.baselines.statistical.phrase:PhraseBased",
    "hierarchical": "lpn_tf.baselines.statistical.hierarchical:Hierarchical",
}


class Baseline(Protocol):
    """The methods that `train` and `Model` call."""

    @classmethod
    def fit(
        cls, train: list[Example], dev: list[Example], schema: Schema, *, minutes: float, seed: int
    ) -> Self:
        """Train on `train` and tune on `dev`, within about `minutes`."""

    def translate(self, records: Sequence[Values], n_best: int) -> list[list[tuple[str, float]]]:
        """Return 1 to `n_best` (code, score) pairs for each record, best first."""

    def get_state(self) -> dict[str, Any]:
        """Return the JSON-serializable argument of `from_state`."""

    @classmethod
    def from_state(cls, state: Mapping[str, Any], schema: Schema) -> Self:
        """Invert `get_state`."""


def get_baseline_class(system: str) -> type[Baseline]:
    """Import the baseline that the setting `system` names."""
    return resolve_name(BASELINES[system])
