"""Swapping and masking copied values, with no knowledge of the dataset.

A *value* is a word that an example's code shares with its record. Two values are interchangeable
if, in their own examples, they occur in the same fields and between the same symbols of the code.
Replacing one with the other on both sides gives a new valid example, unless the value also
determines other code, as `Island` determines `BlueMana`.

Replacing a word does not change the alignment, so this works on encoded examples.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from lpn_tf.core.constants import SOURCE_OOV_ID, TARGET_OOV_ID
from lpn_tf.preprocessing.alignment import is_word
from lpn_tf.preprocessing.features import ID_COLUMN, KEY_COLUMN, ExampleFeatures

# Columns of `ExampleFeatures.source` and `copies`.
_FIELD_ID = 2
_STEP, _OFFSET, _STOP_RULE = 0, 1, 5
_MAX_EXAMPLES = 20_000
_MIN_LOG_LIKELIHOOD_RATIO = 12.0
"""The association above which a value is taken to determine a symbol."""


class _Value(NamedTuple):
    """A value, and the `tokens` and `steps` at which it occurs.

    Values with the same `context` are interchangeable. Those with the same `role` only occur in
    the same fields, and first occur after the same symbol.
    """

    context: int
    role: int
    key: int
    tokens: list[int]
    steps: list[int]


class ValueAugmenter:
    """Swaps values between examples, and masks values so that they can only be copied."""

    def __init__(
        self, examples: Sequence[ExampleFeatures], swap_rate: float, mask_rate: float
    ) -> None:
        self._swap_rate, self._mask_rate = swap_rate, mask_rate
        sample = examples[:: len(examples) // _MAX_EXAMPLES + 1] if swap_rate or mask_rate else ()
        all_values = [list(_find_values(example)) for example in sample]
        generated_keys = list(map(_get_generated_keys, sample))
        self._dependent_symbols = _find_dependent_symbols(all_values, generated_keys)
        self._replacement_pool: dict[int, list[tuple[int, list, list]]] = defaultdict(list)
        for example, values, keys in zip(sample, all_values, generated_keys, strict=True):
            for context, _, key, tokens, steps in self._filter_independent(values, keys):
                word_ids, symbol_ids = (
                    example.source[tokens, ID_COLUMN],
                    example.target[steps, ID_COLUMN],
                )
                self._replacement_pool[context].append(
                    (key, word_ids.tolist(), symbol_ids.tolist())
                )

    def __call__(self, example: ExampleFeatures, rng: np.random.Generator) -> ExampleFeatures:
        """Return a random variant of `example`."""
        if not (self._swap_rate or self._mask_rate):
            return example
        source, target = example.source.copy(), example.target.copy()
        used_keys = set(source[:, KEY_COLUMN].tolist())
        values = self._filter_independent(_find_values(example), _get_generated_keys(example))
        for context, _, _, tokens, steps in values:
            sample, pool_position = rng.random(2)
            pool = self._replacement_pool.get(context)
            if sample < self._mask_rate:
                source[tokens, ID_COLUMN], target[steps, ID_COLUMN] = SOURCE_OOV_ID, TARGET_OOV_ID
            elif sample < self._mask_rate + self._swap_rate and pool:
                key, word_ids, symbol_ids = pool[int(pool_position * len(pool))]
                if key not in used_keys:
                    used_keys.add(key)
                    source[tokens, ID_COLUMN], target[steps, ID_COLUMN] = word_ids, symbol_ids
        return example._replace(source=source, target=target)

    def _filter_independent(self, values: Iterable[_Value], keys: set[int]) -> list[_Value]:
        """Return the values that determine none of their example's generated `keys`."""
        dependent = self._dependent_symbols
        return [v for v in values if keys.isdisjoint(dependent.get((v.role, v.key), ()))]


def _get_generated_keys(example: ExampleFeatures) -> set[int]:
    """Return the keys of the symbols that the record does not have."""
    return set(example.target[:, KEY_COLUMN].tolist()) - set(example.source[:, KEY_COLUMN].tolist())


def _find_dependent_symbols(
    all_values: Sequence[list[_Value]], generated_keys: Sequence[set[int]]
) -> dict[tuple[int, int], set[int]]:
    """Return, by (role, key), the symbols that occur with that value more than with others."""
    roles: dict[int, dict[int, list[set[int]]]] = defaultdict(lambda: defaultdict(list))
    for values, keys in zip(all_values, generated_keys, strict=True):
        for value in values:
            roles[value.role][value.key].append(keys)
    dependent: dict[tuple[int, int], set[int]] = defaultdict(set)
    for role, outputs_by_key in roles.items():
        total = sum(map(len, outputs_by_key.values()))
        frequent = {k: outputs for k, outputs in outputs_by_key.items() if 3 < len(outputs) < total}
        role_counts = Counter(chain(*chain(*outputs_by_key.values())) if frequent else ())
        for key, outputs in frequent.items():
            for symbol, count in Counter(chain(*outputs)).items():
                if count <= 3 or count * total <= role_counts[symbol] * len(outputs):
                    continue
                log_ratio = (
                    _compute_log_likelihood(count, len(outputs))
                    + _compute_log_likelihood(role_counts[symbol] - count, total - len(outputs))
                    - _compute_log_likelihood(role_counts[symbol], total)
                )
                if log_ratio > _MIN_LOG_LIKELIHOOD_RATIO:
                    dependent[role, key].add(symbol)
    return dict(dependent)


def _compute_log_likelihood(successes: int, trials: int) -> float:
    """Return the maximum Bernoulli log-likelihood of `successes` in `trials`."""
    return sum(n * math.log(n / trials) for n in (successes, trials - successes) if n)


def _find_values(example: ExampleFeatures) -> Iterator[_Value]:
    tokens_by_key, steps_by_key = defaultdict(list), defaultdict(list)
    for index, key in enumerate(example.source[:, KEY_COLUMN].tolist()):
        tokens_by_key[key].append(index)
    keys = example.target[:, KEY_COLUMN].tolist()
    for step, key in enumerate(keys):
        if key in tokens_by_key and is_word(example.symbols[step]):
            steps_by_key[key].append(step)
    # Each occurrence of a value must be copyable as one symbol.
    first_symbols = example.copies[example.copies[:, _OFFSET] == 0]
    copyable_steps = set(first_symbols[first_symbols[:, _STOP_RULE] > 0, _STEP].tolist())

    def get_context_key(step: int) -> int:
        return 0 if keys[step] in steps_by_key else keys[step]

    field_ids = example.source[:, _FIELD_ID].tolist()
    for key, steps in steps_by_key.items():
        if copyable_steps.issuperset(steps):
            tokens = tokens_by_key[key]
            context = (
                tuple((field_ids[i], example.tokens[i].isdigit()) for i in tokens),
                tuple((example.symbols[s].islower(), example.symbols[s].isupper()) for s in steps),
                tuple((get_context_key(s - 1), get_context_key(s + 1)) for s in steps),
            )
            role = (frozenset(field_ids[i] for i in tokens), get_context_key(steps[0] - 1))
            yield _Value(hash(context), hash(role), key, tokens, steps)
