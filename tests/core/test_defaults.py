from itertools import product

import pytest
from helpers import create_flag_examples

from lpn_tf import Config
from lpn_tf.core.defaults import is_small_language, resolve_defaults, resolve_prior_weights
from lpn_tf.core.presets import PRESETS
from lpn_tf.core.schema import Example

WORDS = ["".join(letters) for letters in product("bcdfghjkmnpqrs", repeat=3)]
LIBRARY_CALLS = [Example((f"task {i}",), f"call_{word}()") for i, word in enumerate(WORDS)]


def test_copied_words_do_not_make_a_language_large():
    assert is_small_language(create_flag_examples(1000, seed=0))
    assert not is_small_language(LIBRARY_CALLS)


def test_a_small_language_gets_a_narrow_network_and_keywords():
    small, large = (
        resolve_defaults(Config(), x) for x in (create_flag_examples(99, seed=0), LIBRARY_CALLS)
    )
    assert (small.width, small.keywords, small.learning_rate) == (64, True, 0.016)
    assert (large.width, large.keywords, large.reverse) == (128, False, 0)


def test_given_settings_are_kept():
    given = Config(width=256, keywords=False, reverse=1, lexical=0)
    examples = create_flag_examples(9, seed=0)
    config = resolve_prior_weights(resolve_defaults(given, examples), examples)
    assert (config.width, config.hidden, config.learning_rate) == (256, 512, 0.004)
    assert (config.keywords, config.reverse, config.lexical) == (False, 1, 0)


@pytest.mark.parametrize(
    ("example_count", "steps", "reverse"), [(2500, 2000, None), (2500, 200, 0), (500, 2000, 0)]
)
def test_a_neural_reverse_model_needs_examples_and_epochs(example_count, steps, reverse):
    config = resolve_defaults(Config(steps=steps), create_flag_examples(example_count, seed=0))
    assert (config.reverse, config.lexical) == (reverse, None)


@pytest.mark.parametrize("preset", ["lpn", "attention", "history-gates"])
def test_the_data_does_not_change_the_systems_of_the_papers(preset):
    small, large = (
        resolve_defaults(PRESETS[preset], x)
        for x in (create_flag_examples(999, seed=0), LIBRARY_CALLS[:999])
    )
    assert small == large
    assert (small.reverse, small.lexical) == (0, 0)
