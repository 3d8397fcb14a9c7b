"""The training, tuning and serialization that both statistical baselines share."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from lpn_tf import metrics
from lpn_tf.baselines.statistical import rules, tuning, words
from lpn_tf.baselines.statistical.alignment import align_words
from lpn_tf.baselines.statistical.derivations import Item, ScoredRule, Scorer
from lpn_tf.baselines.statistical.language_model import LanguageModel
from lpn_tf.baselines.statistical.rules import Rule, RuleSide
from lpn_tf.baselines.statistical.words import Words
from lpn_tf.core.schema import Example, Schema, Values

_TABLE_LIMIT = 8
"""The maximum number of rules that the search tries for a source side."""
_TUNING_WORDS = 6_000
"""The total number of source words in the dev records that tuning decodes."""
_ITERATIONS = 12
_TUNING_CANDIDATES = 60


class Translator(ABC):
    """A log-linear model over derivations: rules, a language model, and weights."""

    max_phrase_length: ClassVar[int]
    """The maximum number of source words in a phrase."""
    max_gaps: ClassVar[int]

    def __init__(
        self,
        schema: Schema,
        table: Mapping[RuleSide, list[Rule]],
        codes: Sequence[str],
        weights: Sequence[float],
    ) -> None:
        self.schema, self.table, self.codes = schema, table, list(codes)
        self._model = LanguageModel([words.tokenize_code(code) for code in codes])
        self._spaces = words.learn_spaces(codes)
        self._set_weights(weights)

    @abstractmethod
    def search(self, source: Words) -> list[Item]:
        """Return translations of the whole source, each starting with `scorer.start`."""

    @classmethod
    def fit(
        cls, train: list[Example], dev: list[Example], schema: Schema, *, minutes: float, seed: int
    ) -> Self:
        """Align `train`, extract its rules, and tune on `dev` until `minutes` have passed."""
        deadline = time.monotonic() + 60 * minutes
        pairs = [(words.tokenize_record(v, schema), words.tokenize_code(code)) for v, code in train]
        table = rules.extract_rules(align_words(pairs), cls.max_phrase_length, cls.max_gaps)
        translator = cls(schema, table, [e.code for e in train], list(rules.FEATURES.values()))
        size = np.mean([len(source) for source, _ in pairs])
        if dev := dev[: int(_TUNING_WORDS / size) + 1]:
            translator._tune_weights(dev, deadline, np.random.default_rng(seed))
        return translator

    def translate(self, records: Sequence[Values], n_best: int) -> list[list[tuple[str, float]]]:
        """Return up to `n_best` distinct codes per record with their scores, best first."""
        candidates = (self._decode_record(values, n_best) for values in records)
        return [[(code, item.score) for code, item in row.items()] for row in candidates]

    def get_state(self) -> dict[str, Any]:
        """Return the JSON-serializable argument of `from_state`."""
        weights = dict(zip(rules.FEATURES, self.scorer.weights, strict=True))
        return {"weights": weights, "rules": list(self.table.items()), "codes": self.codes}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], schema: Schema) -> Self:
        """Invert `get_state`."""
        table = {
            tuple(source): [Rule(tuple(target), tuple(features)) for target, features in candidates]
            for source, candidates in state["rules"]
        }
        return cls(schema, table, state["codes"], [state["weights"][n] for n in rules.FEATURES])

    def _set_weights(self, weights: Sequence[float]) -> None:
        self.scorer = Scorer(self._model, [float(weight) for weight in weights])
        self.get_scored_rules = lru_cache(2**16)(self._get_scored_rules)

    def _get_scored_rules(self, source: RuleSide) -> list[ScoredRule]:
        """Return the best rules for a source side. A single word always has one."""
        candidates = list(self.table.get(source, ()))
        if len(source) == 1 and isinstance(source[0], str):
            candidates += rules.create_fallback_rules(source[0])
        return sorted(map(self.scorer.score_rule, candidates), key=lambda o: -o.score)[
            :_TABLE_LIMIT
        ]

    def _decode_record(self, values: Values, count: int) -> dict[str, Item]:
        items = self.search(words.tokenize_record(values, self.schema))
        candidates: dict[str, Item] = {}
        # Many derivations give the same words.
        for item in self.scorer.finalize_items(items, 1 if count == 1 else 5 * count):
            if len(candidates) < count:
                candidates.setdefault(words.detokenize(item.get_words(), self._spaces), item)
        return candidates

    def _tune_weights(self, dev: list[Example], deadline: float, rng: np.random.Generator) -> None:
        """Alternate decoding and MERT, and keep the weights whose own outputs were best."""
        pools: list[dict[str, tuple]] = [{} for _ in dev]
        trials = []
        for _ in range(_ITERATIONS):
            start_time, best_statistics = time.monotonic(), []
            for pool, (values, reference) in zip(pools, dev, strict=True):
                candidates = self._decode_record(values, _TUNING_CANDIDATES)
                new_codes = [code for code in candidates if code not in pool]
                counts = metrics.compute_sufficient_statistics(
                    new_codes, [reference] * len(new_codes), "text"
                )
                for code, row in zip(new_codes, counts, strict=True):
                    pool[code] = self.scorer.compute_features(candidates[code]), row
                best_statistics.append(pool[next(iter(candidates))][1])
            trials.append((tuning.compute_bleu(np.array(best_statistics)), self.scorer.weights))
            if 2 * time.monotonic() - start_time > deadline:
                break
            arrays: list = [list(map(np.array, zip(*p.values(), strict=True))) for p in pools]
            self._set_weights(tuning.tune_weights(arrays, np.array(max(trials)[1]), rng).tolist())
        self._set_weights(max(trials)[1])
