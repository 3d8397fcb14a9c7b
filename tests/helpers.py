"""Synthetic tasks, and small untrained models."""

import random

from lpn_tf.core.defaults import resolve_defaults
from lpn_tf.core.presets import PRESETS
from lpn_tf.core.schema import Example, Field, Schema

SMALL_SETTINGS = {
    "width": 32,
    "hidden": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "heads": 2,
    "batch_size": 16,
    "dropout": 0.05,
    "evaluations": 1,
}

FLAG_SCHEMA = Schema((Field("name"), Field("limit", "singular"), Field("note")), "python")
_NOTES = {"on by default": "True", "off by default": "False", "": "None"}


def create_flag_rows(count, seed):
    """Return rows of feature flags, with names that no other seed has."""
    rng = random.Random(seed)

    def create_word():
        return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(3))

    rows = []
    for _ in range(count):
        words = [create_word() for _ in range(rng.randint(1, 3))]
        name, limit, note = " ".join(words), rng.randrange(10_000), rng.choice(list(_NOTES))
        code = f'{"_".join(words)} = Flag("{name}", {limit})\nassert({_NOTES[note]})'
        rows.append({"name": name, "limit": str(limit), "note": note, "code": code})
    return rows


def create_flag_examples(count, seed):
    return [FLAG_SCHEMA.example(row) for row in create_flag_rows(count, seed)]


def create_single_field_task(pairs):
    return Schema((Field("text"),)), [Example((text,), code) for text, code in pairs]


def build_test_vocabulary(preset, schema, examples, **settings):
    """Return a small config of `preset`, and the vocabulary that it learns."""
    from lpn_tf.preprocessing.vocabulary_builder import build_vocabulary

    config = PRESETS[preset].override(SMALL_SETTINGS | {"embedding": 8} | settings)
    config = resolve_defaults(config, examples)
    return config, build_vocabulary(examples, schema, config)


def build_untrained_model(preset, schema, examples, **settings):
    import keras

    from lpn_tf.models import CodeGenerator

    config, vocabulary = build_test_vocabulary(preset, schema, examples, **settings)
    keras.utils.set_random_seed(1)
    return CodeGenerator(config, schema, vocabulary)
