import numpy as np
import pytest
import tensorflow as tf
from helpers import build_test_vocabulary, create_single_field_task

from lpn_tf.core.constants import SOURCE_OOV_ID, TARGET_OOV_ID
from lpn_tf.preprocessing.batching import InputPipeline
from lpn_tf.preprocessing.preprocessor import Preprocessor
from lpn_tf.preprocessing.value_augmentation import ValueAugmenter

PETS = ("cat", "dog", "eel")


def encode_pairs(pairs):
    schema, examples = create_single_field_task(pairs)
    config, vocabulary = build_test_vocabulary("lpn-plus", schema, examples)
    return config, vocabulary, Preprocessor(schema, vocabulary).encode(examples)


@pytest.fixture(scope="module")
def pet_task():
    pairs = [(f"feed the {pet}", f"give({pet}, food)") for pet in PETS] * 8
    return encode_pairs([*pairs, *[("call the vet", "vet.come()")] * 3])


def test_a_swap_changes_both_sides_and_only_within_one_context(pet_task):
    _, vocabulary, features = pet_task
    augment, variants = ValueAugmenter(features, swap_rate=1.0, mask_rate=0.0), set()
    for seed in range(30):
        variant = augment(features[0], np.random.default_rng(seed))
        record = " ".join(vocabulary.words[word_id - 1] for word_id in variant.source[:, 0])
        variants.add(
            (record, b"".join(vocabulary.symbols[s] for s in variant.target[:, 0]).decode())
        )
    assert variants == {(f"feed the {pet}", f"give({pet}, food)") for pet in PETS}


def test_a_value_that_determines_other_code_is_not_swapped():
    actions = {"cat": "purr", "dog": "eat", "eel": "eat", "hen": "eat", "ox": "eat", "yak": "eat"}
    pairs = [(f"feed the {pet}", f"give({pet}, {action})") for pet, action in actions.items()]
    _, vocabulary, features = encode_pairs(pairs * 10)
    augment = ValueAugmenter(features, swap_rate=1.0, mask_rate=0.0)

    def get_replacements(example):
        variants = (augment(example, np.random.default_rng(seed)) for seed in range(40))
        return {vocabulary.words[variant.source[2, 0] - 1] for variant in variants}

    assert get_replacements(features[0]) == {"cat"}
    assert get_replacements(features[1]) == actions.keys() - {"cat"}


def test_a_masked_value_can_only_be_copied(pet_task):
    *_, features = pet_task
    variant = ValueAugmenter(features, 0.0, mask_rate=1.0)(features[0], np.random.default_rng(0))
    assert (variant.source[:, 0] == SOURCE_OOV_ID).tolist() == [False, False, True]
    steps = np.flatnonzero(variant.target[:, 0] == TARGET_OOV_ID)
    assert [variant.symbols[step] for step in steps] == [b"cat"]


def test_a_shard_depends_only_on_the_seed_the_step_and_its_index(pet_task):
    config, _, features = pet_task
    pipeline = InputPipeline(features, config)
    _, expected = next(pipeline.create_stream(0, [0, 1]).skip(7).as_numpy_iterator())
    (resumed,) = next(pipeline.create_stream(7, [1]).as_numpy_iterator())
    tf.nest.map_structure(np.testing.assert_array_equal, resumed, expected)
