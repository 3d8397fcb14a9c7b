from itertools import product

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import create_flag_examples

import lpn_tf
from lpn_tf import Config, LpnError
from lpn_tf.core import storage
from lpn_tf.core.defaults import resolve_defaults
from lpn_tf.core.schema import Example
from lpn_tf.models import CodeGenerator
from lpn_tf.models.reverse import ReverseModel
from lpn_tf.preprocessing.features import SourceFeatures, TargetFeatures, collate


def compute_reverse_log_probs(model, examples):
    batch = tf.nest.map_structure(tf.constant, collate(model.preprocessor.encode(examples)))
    return model.reverse_model(batch.source, batch.target).numpy()


def test_the_probabilities_of_all_records_sum_to_one():
    keras.utils.set_random_seed(0)
    model = ReverseModel(3, 4, field_count=1, hidden_dim=32, intermediate_dim=32, num_heads=2)
    model.build()
    model.word_bias.assign([-1e9, 0, 0])  # No OOV words
    # The record then ends with probability 1/2 at each token, so the omitted mass is known.
    model.field_head.kernel.assign(np.zeros((32, 2)))
    # The code has both words, so each can be generated or copied. A word is its own key.
    code = TargetFeatures(*map(tf.constant, ([[2, 3, 2]], [[1, 2, 1]], [[True] * 3])))
    rows = [[*words, *[0] * (9 - n)] for n in range(10) for words in product((1, 2), repeat=n)]
    ids = tf.constant(rows)
    source = SourceFeatures(ids, ids, ids, tf.minimum(ids, 1), ids, ids)
    target = tf.nest.map_structure(lambda x: tf.tile(x, [len(rows), 1]), code)
    assert np.exp(model(source, target)).sum() == pytest.approx(1 - 2**-10, abs=1e-4)


def test_a_record_is_most_probable_under_its_own_code_with_any_padding(reranked_model):
    model, examples = reranked_model.generator, create_flag_examples(8, seed=5)
    batched = compute_reverse_log_probs(model, examples)
    single = [compute_reverse_log_probs(model, [example])[0] for example in examples]
    assert batched == pytest.approx(single, abs=1e-3)
    codes = [example.code for example in examples[1:] + examples[:1]]
    mismatched = [Example(e.values, code) for e, code in zip(examples, codes, strict=True)]
    assert (batched > compute_reverse_log_probs(model, mismatched)).all()


def test_outputs_are_ranked_by_both_models(reranked_model, monkeypatch):
    config, schema, vocabulary = reranked_model.generator.get_spec()
    model = CodeGenerator(
        config.override({"prefer_valid": False, "reverse": 10, "lexical": 0}), schema, vocabulary
    )
    model.set_named_weights(reranked_model.generator.get_named_weights())
    # The search may use other symbols than `encode` would, so the test reads the scores in use.
    reverse_log_probs, call = tf.Variable(tf.zeros([5])), model.reverse_model.call

    def record_call(*arguments, **kwargs):
        return reverse_log_probs.assign(call(*arguments, **kwargs))

    monkeypatch.setattr(model.reverse_model, "call", record_call)
    is_reordered = False
    for example in create_flag_examples(6, seed=6):
        (outputs,) = model.generate_candidates([example.values], beam=5, n_best=5)
        if len(outputs) == 5 and all(output.complete for output in outputs):
            forward_order = sorted(outputs, key=lambda output: -output.log_prob)
            scores = [o.log_prob for o in forward_order] + 10 * reverse_log_probs.numpy()
            assert outputs == [forward_order[index] for index in np.argsort(-scores)]
            is_reordered |= outputs != forward_order
        assert model.generate_candidates([example.values], beam=5, n_best=1) == [outputs[:1]]
    assert is_reordered


def test_an_incomplete_output_is_still_returned(reranked_model):
    values = create_flag_examples(1, seed=0)[0].values
    ((output,),) = reranked_model.generator.generate_candidates([values], 1, 1, max_length=2)
    assert output.code and not output.complete


def test_fine_tuning_keeps_the_reverse_model_but_not_its_weight(
    reranked_model, training_csv_path, tmp_path
):
    settings = {"steps": 1, "learning_rate": 1e-6, "train_on_dev": True}
    settings["optimizer"] = "sgd"
    base = reranked_model.directory
    tuned = lpn_tf.train(training_csv_path, tmp_path, base=base, settings=settings, quiet=True)
    assert storage.read_json(tmp_path / storage.RUN_STATE_FILE)["identity"]["reverse"] is None
    examples = create_flag_examples(3, seed=7)
    expected = compute_reverse_log_probs(reranked_model.generator, examples)
    assert compute_reverse_log_probs(tuned.generator, examples) == pytest.approx(expected, abs=0.5)


def test_only_a_transformer_has_a_reverse_model():
    with pytest.raises(LpnError, match="reverse=0"):
        resolve_defaults(
            Config(system="recurrent", symbols="bytes", reverse=1), create_flag_examples(1, seed=0)
        )
