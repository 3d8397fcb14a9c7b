"""One experiment: training a system on a dataset for a fixed budget, and scoring it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import lpn_tf
from lpn_tf import runtime
from lpn_tf.core import storage
from lpn_tf.core.presets import PRESETS

Result = dict[str, Any]
Results = Mapping[str, Result]
"""By the experiment's name."""

_SUBSTITUTE_SETTINGS = ({"length_reward": 0}, {"length_reward": 0, "first_context": False})
"""A run with these settings fills the cell of an experiment that has no result."""


@dataclass(frozen=True)
class Experiment:
    """A run of `train`, and the split to score it on. Its settings include its budget."""

    dataset: str
    config: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    split: str = "test"

    @property
    def name(self) -> str:
        """Its key among the results, and its directory. Tables that share a cell share its name."""
        settings = [f"{key}={value}" for key, value in sorted(self.settings.items())]
        return " ".join([self.dataset.replace("/", "-"), self.config, *settings])

    def find_result(self, results: Results) -> tuple[Result | None, str]:
        """Return its result and "", or else that of a run with `_SUBSTITUTE_SETTINGS` and "†"."""
        if self.name in results:
            return results[self.name], ""
        for settings in _SUBSTITUTE_SETTINGS:
            substitute = replace(self, settings={**self.settings, **settings})
            if substitute.name in results:
                return results[substitute.name], "†"
        return None, ""

    def run(self, directory: Path, manual_dir: Path | None) -> Result:
        """Train, or resume training, under `directory`, and return the scores and the costs."""
        output = directory / self.name.replace(" ", "_").replace(":", "-")
        model = lpn_tf.train(
            self.dataset, output, config=self.config, settings=self.settings, manual_dir=manual_dir
        )
        start_time = time.monotonic()
        evaluation = model.evaluate(self.dataset, self.split, manual_dir=manual_dir)
        return {
            "scores": evaluation.scores,
            "intervals": evaluation.intervals,
            "evaluation": {
                "examples": len(evaluation.outputs),
                "seconds": time.monotonic() - start_time,
            },
            "training": storage.read_json(output / storage.RUN_STATE_FILE)["results"],
            "cores": runtime.get_cpu_count(),
        }


@dataclass(frozen=True)
class CompressionExperiment:
    """An experiment that learns the first units of the paper's compression."""

    dataset: str
    count: int

    @property
    def name(self) -> str:
        """Its key among the results."""
        return f"{self.dataset} first {self.count} units"

    def run(self, directory: Path, manual_dir: Path | None) -> Result:
        """Return the mean size of the code, and each unit with the size after it."""
        from lpn_tf.data.datasets import load_dataset
        from lpn_tf.preprocessing.compression import learn_units

        codes = [example.code for example in load_dataset(self.dataset, manual_dir).splits["train"]]
        first_symbol = ord(max("".join(codes))) + 1
        units = learn_units(
            dict.fromkeys(codes, 1),
            first_symbol,
            target_reduction=float("inf"),
            max_length=PRESETS["lpn"].unit_length,
            min_count=2,
            max_units=self.count,
        )
        names = {first_symbol + index: f"⟨{index + 1}⟩" for index in range(len(units))}
        result: Result = {"size": sum(map(len, codes)) / len(codes), "units": []}
        for symbol, unit in enumerate(units, first_symbol):
            codes = [code.replace(unit, chr(symbol)) for code in codes]
            result["units"].append([unit.translate(names), sum(map(len, codes)) / len(codes)])
        return result
