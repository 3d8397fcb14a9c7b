"""The division of a run's time or steps between training and evaluation, and its learning rate."""

import math
import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate

import numpy as np

from lpn_tf.core.config import Config
from lpn_tf.core.schema import Example

_CHARACTERS_PER_MINUTE = 3_000_000
"""Preparing this much code takes about 15 seconds, and one epoch on it the other 45."""
_OVERHEAD_MINUTES = 0.75
"""The time that a run with that much code spends on tracing graphs and on evaluation."""
_FIRST_EVALUATION_STEP = 100
"""Before this step a model tends to repeat itself, which makes evaluation slow."""
_LAST_EVALUATION_FRACTION = 0.95
_MAX_EVALUATION_TIME_FRACTION = 0.07
_MAX_RESERVED_TIME_FRACTION = 0.05
_WARM_UP_FRACTION = 0.03


def subsample_for_time_budget(examples: Sequence[Example], config: Config) -> Sequence[Example]:
    """Return `examples` or, if the run is too short for one epoch, a sample that fits."""
    max_characters = _CHARACTERS_PER_MINUTE * max(config.time_limit - _OVERHEAD_MINUTES, 0.5)
    if sum(len(example.code) for example in examples) <= max_characters:
        return examples
    shuffled = random.Random(config.seed).sample(sorted(examples), len(examples))
    totals = accumulate(len(example.code) for example in shuffled)
    return shuffled[: sum(total <= max_characters for total in totals)]


@dataclass
class TrainingState:
    """What a checkpoint stores besides the variables."""

    step: int = 0
    example_count: int = 0
    elapsed_seconds: float = 0.0
    progress_fraction: float = 0.0
    evaluation_count: int = 0
    evaluations_without_improvement: int = 0
    best_score: float = -1.0
    best_step: int = 0
    best_loss: float = 1e30
    total_evaluation_seconds: float = 0.0
    last_evaluation_seconds: float = 0.0

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the fields by name."""
        return {f"progress/{name}": np.array(value) for name, value in asdict(self).items()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Set the fields from the result of `to_arrays`."""
        for name, value in asdict(self).items():
            setattr(self, name, type(value)(arrays[f"progress/{name}"]))


class Schedule:
    """Updates a run's `TrainingState`, and determines what is due.

    Attributes:
        state: The state.
        start_time: When the run would have started, by `time.monotonic`, without interruptions.
        deadline: When it must end.
    """

    def __init__(self, config: Config, state: TrainingState, start_time: float) -> None:
        self._config, self.state = config, state
        # Preparation is counted once, so that a resumed run trains for as long as any other.
        self.start_time = time.monotonic() - state.elapsed_seconds if state.step else start_time
        self.deadline = self.start_time + 60 * config.time_limit

    @property
    def learning_rate(self) -> float:
        """A linear warm-up over the first 3% of the run, and then a linear decay to zero."""
        fraction = self.state.progress_fraction
        warm_up = min(fraction / _WARM_UP_FRACTION + 0.01, (self.state.step + 1) / 10, 1.0)
        assert self._config.learning_rate is not None
        return self._config.learning_rate * warm_up * (1 - fraction if self._config.decay else 1)

    @property
    def is_last_step(self) -> bool:
        """Whether the next step is the last."""
        config, state = self._config, self.state
        return (
            state.step + 1 >= (config.steps or math.inf)
            or self._get_training_seconds() <= 0
            or 0 < config.patience <= state.evaluations_without_improvement
        )

    @property
    def is_evaluation_due(self) -> bool:
        """Whether to evaluate now. In a timed run, evaluation may take only a little time."""
        config, state = self._config, self.state
        is_affordable = (
            state.step >= _FIRST_EVALUATION_STEP
            and state.progress_fraction < _LAST_EVALUATION_FRACTION
            and state.total_evaluation_seconds
            <= _MAX_EVALUATION_TIME_FRACTION * state.elapsed_seconds
        )
        is_reached = state.progress_fraction * config.evaluations >= state.evaluation_count + 1
        return is_reached and (is_affordable or state.progress_fraction == 1 or bool(config.steps))

    @property
    def remaining_seconds(self) -> float:
        """An estimate of the time until the run ends."""
        state = self.state
        extrapolated = state.elapsed_seconds * (1 / max(state.progress_fraction, 1e-6) - 1)
        return max(min(self.deadline - time.monotonic(), extrapolated), 0)

    def record_step(self, example_count: int, is_last: bool) -> None:
        """Update the state after a step."""
        state, available = self.state, self._get_training_seconds()
        duration = time.monotonic() - self.start_time - state.elapsed_seconds
        state.step += 1
        state.example_count += example_count
        state.elapsed_seconds += duration
        # A step consumes its fraction of the remaining schedule. The first mostly traces the graph.
        by_time = state.progress_fraction
        by_time += (1 - by_time) * duration / max(available, duration) if state.step > 1 else 0.0
        by_steps = state.step / (self._config.steps or math.inf)
        state.progress_fraction = 1.0 if is_last else min(max(by_time, by_steps), 1 - 1e-6)

    def _get_training_seconds(self) -> float:
        """Return the training seconds remaining, after reserving time for the final evaluation."""
        config, state = self._config, self.state
        pass_count = 2 + config.beam * (8 if config.length_reward is None else 1)
        max_reserved = _MAX_RESERVED_TIME_FRACTION * 60 * (config.minutes or 0)
        reserved = min(pass_count * state.last_evaluation_seconds or math.inf, max_reserved)
        return self.deadline - self.start_time - state.elapsed_seconds - reserved
