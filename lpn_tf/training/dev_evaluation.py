"""The callback that scores the averaged weights on the dev split, and keeps the best."""

import math
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from tqdm import tqdm

from lpn_tf.core import storage
from lpn_tf.core.config import RERANKING_SETTINGS
from lpn_tf.core.schema import Example
from lpn_tf.inference.evaluation import Evaluation
from lpn_tf.models import CodeGenerator
from lpn_tf.training.calibration import fit_calibration, select_length_reward
from lpn_tf.training.reranking import fit_reranking_weights, score_beams
from lpn_tf.training.run_directory import RunDirectory
from lpn_tf.training.schedule import Schedule

_MAX_SAMPLE_SYMBOLS, _SAMPLE_SYMBOLS_PER_MINUTE, _MAX_SAMPLE_SIZE = 20_000, 4_000, 1_000
_MAX_OVERRUN_FRACTION = 0.03
_MIN_LOSS_DECREASE = 0.02
"""The relative decrease of the dev loss, at the last evaluation, that suggests more training."""


class DevEvaluation(keras.callbacks.Callback):
    """Decodes a fixed sample of the dev split greedily, and saves weights that improve on it.

    Args:
        run: The run, whose `weights.npz` is written.
        schedule: Determines when to evaluate.
        average_model: The model to evaluate.
        lengths: The number of symbols of each training example.
        write_scalars: Logs values by name.
    """

    def __init__(
        self,
        run: RunDirectory,
        schedule: Schedule,
        average_model: CodeGenerator,
        lengths: np.ndarray,
        write_scalars: Callable[..., None],
    ) -> None:
        super().__init__()
        self._run, self._schedule, self._average_model = run, schedule, average_model
        self._write_scalars, self._weights_path = write_scalars, run.path / storage.WEIGHTS_FILE
        self._examples = sorted(run.corpus.splits["dev"])
        random.Random(0).shuffle(self._examples)
        symbol_count = _SAMPLE_SYMBOLS_PER_MINUTE * max(run.config.time_limit, 1)
        size = min(round(min(symbol_count, _MAX_SAMPLE_SYMBOLS) / lengths.mean()), _MAX_SAMPLE_SIZE)
        self._sample = average_model.preprocessor.encode(self._examples[:size])
        # A partly trained model repeats itself, and would spend the run reaching the length limit.
        self._max_length = int(1.5 * np.percentile(lengths, 98)) + 8
        self._is_weight_free = [getattr(run.config, name) is None for name in RERANKING_SETTINGS]
        self._is_loss_decreasing = False

    def on_train_begin(self, logs: Any = None) -> None:
        # Tracing takes seconds, which must not come after the training time is used up.
        if self._sample:
            self._average_model.generate_candidates([self._examples[0].values], 1, 1, 1)
            self._average_model.runner.score(self._sample[:1])
            if any(self._is_weight_free):
                self._average_model.runner.score_reverse(self._sample[:1])

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if not self._schedule.is_evaluation_due:
            return
        state = self._schedule.state
        state.evaluation_count = int(state.progress_fraction * self._run.config.evaluations)
        score, standard_error, loss = self._evaluate_sample() if self._sample else (0.0, 0.0, 0.0)
        # Later weights tend to be better, so only a decrease beyond the score's noise counts.
        if score >= state.best_score - standard_error or loss < state.best_loss:
            state.best_score, state.best_step = max(score, state.best_score), state.step
            state.best_loss = min(loss, state.best_loss)
            storage.write_arrays(self._weights_path, self._average_model.get_named_weights())

    def finish(self) -> None:
        """Fit the ranking and the calibration of the best weights, and record the results."""
        run, state, model = self._run, self._schedule.state, self._average_model
        results: dict[str, Any] = {"steps": state.step, "best_step": state.best_step}
        summary = f"Kept step {state.best_step:,} of {state.step:,}"
        if self._sample:
            model.set_named_weights(storage.read_arrays(self._weights_path), self._weights_path)
            examples = self._examples[: self._get_final_dev_size()]
            if any(self._is_weight_free):
                settings = self._select_reranking_weights(examples)
                summary += "".join(f", {name}={x:g}" for name, x in settings.items() if x)
            dev = self._evaluate_with_best_reward(examples)
            # An output with confidence 0 is known to be wrong, whatever its probability.
            scored = [i for i, output in enumerate(dev.outputs) if output.confidence]
            log_probs = [dev.outputs[i].log_prob for i in scored]
            model.calibration.assign(fit_calibration(log_probs, [dev.exact[i] for i in scored]))
            lexicon = model.vocabulary.lexicon if model.config.lexical else ()
            spec = model.get_spec()._replace(vocabulary=replace(model.vocabulary, lexicon=lexicon))
            run.write_model_config(spec.to_dict())
            storage.write_arrays(self._weights_path, model.get_named_weights())
            results |= {"dev": dev.scores, "dev_examples": len(dev.examples)}
            summary += (
                f": dev exact match {dev.scores['exact_match']:.1f}, "
                f"sentence BLEU {dev.scores['sentence_bleu']:.1f}"
            )
            if self._is_loss_decreasing and not all(dev.exact):
                summary += (
                    "\nThe dev loss was still decreasing. To go on, repeat the command with "
                    f"--from {run.path} and a new --output, or start again with more --minutes."
                )
        seconds = time.monotonic() - self._schedule.start_time
        run.finish(results | {"examples": state.example_count, "seconds": seconds})
        # An unfinished run needs the reverse model to resume, so it is deleted last.
        if model.reverse_model and not model.config.reverse:
            weights = model.get_named_weights()
            kept = {path: x for path, x in weights.items() if not path.startswith("reverse/")}
            storage.write_arrays(self._weights_path, kept)
        run.log_message(summary)

    def _evaluate_sample(self) -> tuple[float, float, float]:
        """Return exact match plus sentence BLEU, its standard error, and the loss per symbol."""
        state, start_time = self._schedule.state, time.monotonic()
        evaluation = self._evaluate(self._examples[: len(self._sample)], beam_size=1)
        scores = evaluation.scores
        symbol_count = sum(len(example.symbols) for example in self._sample)
        loss = -sum(self._average_model.runner.score(self._sample)) / symbol_count
        state.last_evaluation_seconds = time.monotonic() - start_time
        state.total_evaluation_seconds += state.last_evaluation_seconds
        self._write_scalars(dev_loss=loss, **{f"dev_{name}": x for name, x in scores.items()})
        self._run.log_message(
            f"step {state.step:,} at {tqdm.format_interval(state.elapsed_seconds)}: "
            f"dev loss {loss:.3f}, exact match {scores['exact_match']:.1f}, "
            f"BLEU {scores['corpus_bleu']:.1f} (corpus) {scores['sentence_bleu']:.1f} (sentence)"
        )
        score = scores["exact_match"] + scores["sentence_bleu"]
        is_improved = score > state.best_score or loss < state.best_loss - 1e-3
        state.evaluations_without_improvement = (
            0 if is_improved else state.evaluations_without_improvement + 1
        )
        self._is_loss_decreasing = loss < (1 - _MIN_LOSS_DECREASE) * state.best_loss
        return score, evaluation.per_example_scores.std() / len(self._sample) ** 0.5, loss

    def _evaluate(self, examples: Sequence[Example], beam_size: int) -> Evaluation:
        records = [example.values for example in examples]
        rows = self._average_model.generate_candidates(records, beam_size, 1, self._max_length)
        return Evaluation(self._run.corpus.schema, examples, [row[0] for row in rows])

    def _get_final_dev_size(self) -> int:
        """Return how many dev examples the full beam can decode in the remaining time."""
        config = self._run.config
        overrun = _MAX_OVERRUN_FRACTION * 60 * min(max(config.time_limit, 1), 5)
        seconds = (
            math.inf if config.steps else max(self._schedule.deadline - time.monotonic(), overrun)
        )
        sample_seconds = max(self._schedule.state.last_evaluation_seconds * config.beam / 2, 1e-3)
        return math.ceil(min(seconds / sample_seconds, 2) * len(self._sample))

    def _select_reranking_weights(self, examples: Sequence[Example]) -> dict[str, float]:
        """Fit the weights that the run's config leaves open, and set them in the model's."""
        model = self._average_model
        beams = score_beams(model, examples, self._max_length)
        weights = fit_reranking_weights(
            *beams, model.config.reranking_weights, self._is_weight_free
        )
        settings = dict(zip(RERANKING_SETTINGS, weights, strict=True))
        model.config = model.config.override(settings)
        return settings

    def _evaluate_with_best_reward(self, examples: Sequence[Example]) -> Evaluation:
        """Decode with the full beam, and select the length reward unless the config sets it."""
        config, variable = self._run.config, self._average_model.length_reward
        pass_seconds = 0.0

        def evaluate(reward: float) -> Evaluation:
            nonlocal pass_seconds
            start_time = time.monotonic()
            variable.assign(reward)
            evaluation = self._evaluate(examples, config.beam)
            pass_seconds = time.monotonic() - start_time
            return evaluation

        if config.length_reward is not None:
            return evaluate(config.length_reward)
        reward, evaluation = select_length_reward(
            evaluate, lambda: time.monotonic() + pass_seconds < self._schedule.deadline
        )
        variable.assign(reward)
        return evaluation
