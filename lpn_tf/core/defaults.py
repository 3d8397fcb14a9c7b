"""The values of the settings that are derived from the training data."""

import math
import re
from collections.abc import Sequence

from lpn_tf.core.config import RERANKING_SETTINGS, Config
from lpn_tf.core.errors import LpnError
from lpn_tf.core.schema import Example, subsample_examples

_WORD_REGEX = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_MAX_SAMPLE_CHARACTERS = 1_000_000
_MAX_SMALL_LANGUAGE_WORDS = 300
_CHARACTERS_PER_MINUTE = 3_600_000
"""The records and code that two cores train on. It is nominal, so that defaults are portable."""
_MIN_REVERSE_EPOCHS = 20
"""A neural reverse model takes 40% of each step, which a run with fewer epochs cannot spare."""


def resolve_defaults(
    config: Config, examples: Sequence[Example], base_has_reverse_model: bool = False
) -> Config:
    """Return a copy of `config` with a value for each setting that `examples` determine.

    `length_reward`, `reverse` and `lexical` stay None where the dev split is to select them.
    `base_has_reverse_model` is whether the model to fine-tune has a neural reverse model.
    """
    example_count = len(examples)
    code_length = sum(len(example.code) for example in examples) / example_count
    record_length = sum(len(value) for e in examples for value in e.values) / example_count
    tier = (example_count > 2_000) + (example_count > 50_000)
    minutes = config.minutes or (math.inf if config.steps else (5.0, 30.0, 60.0)[tier])
    # Long code makes slow steps, and a short run needs enough of them.
    batch_size = (32, 64, 96)[tier] if code_length <= 500 else 16 if minutes <= 15 else 32
    processed_example_count = min(
        minutes * _CHARACTERS_PER_MINUTE / (record_length + code_length + 1),
        (config.steps or math.inf) * (config.batch_size or batch_size),
    )
    is_transformer = config.system == "transformer"
    defaults = {
        "keywords": False,
        "unit_probability": 0.0,
        # A unit that spans several decisions does not generalize to new combinations.
        "min_symbols": min(round(code_length / 10), 20),
        "unit_count": (8, 16, 32)[tier],
        "word_count": (2, 3, 5)[tier],
        "width": (128, 128, 160)[tier],
        "dropout": (0.25, 0.1, 0.05)[tier],
        "input_dropout": (0.1, 0.0, 0.0)[tier],
        "weight_decay": (0.2, 0.1, 0.05)[tier],
        "average": 0.05,
        "batch_size": batch_size,
        "word_vectors": "",
        "reverse": None if base_has_reverse_model else 0.0,
        "lexical": None if is_transformer else 0.0,
        "minutes": None if config.steps else minutes,
    }
    if is_small_language(examples):
        defaults |= {
            "keywords": True,
            "unit_probability": 0.8,
            "min_symbols": 0,
            "word_count": (1, 2, 3)[tier],
            "width": 64 if example_count <= 8_000 else 96,
            "dropout": (0.25, 0.15, 0.05)[tier],
            "input_dropout": (0.2, 0.2, 0.1)[tier],
            "weight_decay": (0.3, 0.3, 0.1)[tier],
            "average": 0.2,
        }
        # On fewer examples, the neural reverse model adds nothing to the lexical one.
        epoch_count = processed_example_count / example_count
        if is_transformer and tier > 0 and epoch_count >= _MIN_REVERSE_EPOCHS:
            defaults["reverse"] = None
    width = config.width or int(defaults["width"] or 0)
    defaults |= {"hidden": 2 * width, "learning_rate": round(1.024 / max(width, 64), 4)}
    config = config.override({k: v for k, v in defaults.items() if getattr(config, k) is None})
    _validate_combination(config)
    return config


def is_small_language(examples: Sequence[Example]) -> bool:
    """Return whether there are few distinct words that some code has and its record does not.

    A query language or a template has tens of them, and a programming language has thousands.
    """
    words: set[str] = set()
    for values, code in subsample_examples(sorted(examples), _MAX_SAMPLE_CHARACTERS):
        record = " ".join(values).lower()
        words.update(word for word in _WORD_REGEX.findall(code) if word.lower() not in record)
    return len(words) <= _MAX_SMALL_LANGUAGE_WORDS


def resolve_prior_weights(config: Config, examples: Sequence[Example]) -> Config:
    """Give each reranking weight that the dev split is to select the value to expect of it."""
    weights = 0.6, 0.5 if is_small_language(examples) else 0.15
    pairs = zip(RERANKING_SETTINGS, weights, strict=True)
    return config.override({name: x for name, x in pairs if getattr(config, name) is None})


def _validate_combination(config: Config) -> None:
    if config.system in ("recurrent", "attention-copy") and config.symbols == "pieces":
        raise LpnError(f"the {config.system} system needs symbols=bytes or symbols=words")
    if config.symbols == "words" and not all(p.startswith("token:") for p in config.predictors):
        raise LpnError("symbols=words copies single tokens; set predictors=token:exact")
    if config.reverse and config.system != "transformer":
        raise LpnError("only the transformer system has a reverse model; set reverse=0")
    if config.word_vectors and config.system != "transformer":
        raise LpnError("only the transformer system reads word_vectors")
    if config.system == "transformer" and (config.width or 0) % config.heads:
        raise LpnError(f"width ({config.width}) must be a multiple of heads ({config.heads})")
