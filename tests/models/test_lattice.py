"""The loss and the search, against enumeration, through real networks with random weights."""

import itertools
from collections import defaultdict
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import build_test_vocabulary, build_untrained_model, create_single_field_task

from lpn_tf import runtime
from lpn_tf.core.constants import EOS_ID, TARGET_OOV_ID
from lpn_tf.core.schema import Example, Field, Schema
from lpn_tf.losses import MarginalLikelihood
from lpn_tf.models import CodeGenerator
from lpn_tf.preprocessing.copy_candidates import StopRule
from lpn_tf.preprocessing.features import TargetFeatures, collate, get_batch_spec
from lpn_tf.preprocessing.field_profile import FieldProfile
from lpn_tf.preprocessing.record_tokenizer import hash_casefolded
from lpn_tf.preprocessing.vocabulary import STEPS_PER_TOKEN

SCHEMA = Schema((Field("name"), Field("size", "singular"), Field("note")))
EXAMPLES = [
    Example(("ab ab", "7", "say 'x y'"), "AbAb(7,'x y')"),
    Example(("", "", ""), "none"),
    Example(("é_b", "12", "12 é_b 12"), "é_b=12 é"),
    Example(("ab", "ab", ""), ""),
    Example(("ab ab", "", "ab"), "ab  say ab"),
]


def enumerate_paths(symbols, ids, scores, prior, cells, step=0):
    """Return the probability of each sequence of predictors that produces one example's symbols."""
    if step == len(symbols):
        return [1.0]

    def extend(probability, step):
        return [probability * p for p in enumerate_paths(symbols, ids, scores, prior, cells, step)]

    paths = []
    if (generated := np.exp(scores.vocab_log_probs[step, ids[step]], dtype=np.float64)) > 0:
        paths += extend(generated, step + 1)
    for cell in np.flatnonzero(cells.can_start):
        token, predictor, end = cells.token[cell], cells.predictor[cell], step
        log_prob = scores.pointer_log_probs[step, token] + scores.predictor_logits[step, predictor]
        probability = np.exp(log_prob + prior[token, predictor], dtype=np.float64)
        while symbols[end] == cells.text[cell]:
            end += 1
            if cells.stop_rule[cell] == StopRule.REQUIRED:
                paths += extend(probability, end)
                break
            if cells.stop_rule[cell] == StopRule.OPTIONAL:
                stop = 1 / (
                    1 + np.exp(-scores.stop_logits[end, cells.token[cell]], dtype=np.float64)
                )
                paths += extend(probability * stop, end)
                probability *= 1 - stop
            cell += 1
    return paths


def get_row(tensors, row):
    return tf.nest.map_structure(lambda x: None if x is None else np.asarray(x)[row], tensors)


def decode_with_teacher_forcing(network, batch):
    batch = tf.nest.map_structure(tf.constant, batch)
    memory, prior = network.encode(batch.source, batch.start_mask)
    symbol_ids, keys = (tf.pad(x[:, :-1], [[0, 0], [1, 0]]) for x in batch.target[:2])
    return network.decode(memory, symbol_ids, keys, symbol_ids >= 0), prior.numpy()


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("lpn-plus", {}),
        ("lpn-plus", {"history": "f1", "word_count": 1}),
        ("lpn", {"history": "f6"}),
        ("lpn", {"c2w": False, "attention": False}),
        ("attention", {}),
        ("history-gates", {}),
    ],
)
def test_the_loss_sums_every_path_and_each_step_sums_to_one(preset, settings):
    model = build_untrained_model(preset, SCHEMA, EXAMPLES, **settings)
    features, tokenized = model.preprocessor.encode(EXAMPLES), model.preprocessor.tokenize(EXAMPLES)
    all_scores, priors = decode_with_teacher_forcing(model.network, collate(features))
    path_counts = []
    for row, (log_prob, example) in enumerate(
        zip(model.runner.score(features), tokenized, strict=True)
    ):
        scores, symbols, ids = (
            get_row(all_scores, row),
            features[row].symbols,
            features[row].target[:, 0],
        )
        paths = enumerate_paths(symbols, ids, scores, priors[row], example.candidates)
        assert log_prob == pytest.approx(np.log(sum(paths)), abs=1e-3)
        assert model.runner.score([features[row]]) == pytest.approx([log_prob], abs=1e-3)
        starts = (
            scores.pointer_log_probs[:, :, None] + scores.predictor_logits[:, None] + priors[row]
        )
        totals = np.exp(scores.vocab_log_probs).sum(1) + np.exp(starts).sum((1, 2))
        np.testing.assert_allclose(totals, 1, 1e-4)
        path_counts.append(len(paths))
    assert (max(path_counts) > 10) == model.config.copy


def get_symbol_bias(model):
    network = model.network
    return (
        network.generate.logits.bias if model.vocabulary.level == "bytes" else network.symbol_bias
    )


@pytest.fixture(scope="module", params=["lpn-plus", "lpn"])
def tiny_model(request):
    """A model that can generate only a, b and EOS, with outputs of under four symbols."""
    schema, examples = create_single_field_task([("ab a", "a ab")])
    settings = {"word_count": 9, "prefer_valid": False}
    config, vocabulary = build_test_vocabulary(request.param, schema, examples, **settings)
    source_length = 3 if vocabulary.level == "bytes" else 2
    base_length = 4 - source_length * STEPS_PER_TOKEN
    vocabulary = replace(vocabulary, base_length=base_length, field_profiles=[FieldProfile()])
    keras.utils.set_random_seed(1)
    model = CodeGenerator(config, schema, vocabulary)
    bias = np.full(len(vocabulary.symbols), -1e30, np.float32)
    bias[[EOS_ID, vocabulary.symbol_ids[b"a"], vocabulary.symbol_ids[b"b"]]] = 0
    get_symbol_bias(model).assign(bias)
    return model, examples[0]


def search_exhaustively(model, example):
    """Return the log-probability of every text of under four symbols."""
    cells = next(model.preprocessor.tokenize([example])).candidates
    alphabet = sorted({b"a", b"b", *cells.text})
    outputs = [(*s, b"") for n in range(4) for s in itertools.product(alphabet, repeat=n)]
    padded = np.array([[*symbols, b"", b"", b""][:4] for symbols in outputs], object)
    symbol_ids = model.vocabulary.symbol_ids
    ids = np.int32([[symbol_ids.get(symbol, TARGET_OOV_ID) for symbol in row] for row in padded])
    batch = collate(model.preprocessor.encode([example._replace(code="")]) * len(outputs))
    target = TargetFeatures(ids, hash_casefolded(tf.constant(padded)), np.ones(ids.shape, bool))
    scores, priors = decode_with_teacher_forcing(model.network, batch._replace(target=target))
    probabilities = defaultdict(float)
    for row, symbols in enumerate(outputs):
        paths = enumerate_paths(symbols, ids[row], get_row(scores, row), priors[row], cells)
        probabilities[b"".join(symbols).decode()] += sum(paths)
    return {text: np.log(probability) for text, probability in probabilities.items() if probability}


def test_an_unpruned_beam_equals_exhaustive_search(tiny_model):
    model, example = tiny_model
    expected = search_exhaustively(model, example)
    (outputs,) = model.generate_candidates([example.values], 1000, 1000)
    complete = [output for output in outputs if output.complete]
    assert {o.code: o.log_prob for o in complete} == pytest.approx(expected, abs=1e-3)
    assert len(complete) == len(expected) >= 15
    assert [output.code for output in complete] == sorted(expected, key=expected.get, reverse=True)
    # Outputs that reach the limit are flagged, rank last, and have the remaining probability.
    assert outputs[: len(complete)] == complete
    assert sum(np.exp(output.log_prob) for output in outputs) == pytest.approx(1, abs=1e-3)


def test_n_best_may_exceed_the_beam(tiny_model):
    model, example = tiny_model
    (outputs,) = model.generate_candidates([example.values], 1, 4)
    assert len({output.code for output in outputs}) == len(outputs) >= 3


def test_an_output_that_never_ends_is_returned_and_flagged(tiny_model):
    model, example = tiny_model
    bias = get_symbol_bias(model)
    original = bias.numpy()
    bias.assign(np.where(np.arange(len(original)) == EOS_ID, -1e30, original))
    ((output,),) = model.generate_candidates([example.values], 3, 1)
    bias.assign(original)
    assert len(output.code) >= 4 and not output.complete and output.confidence == 0


@pytest.mark.parametrize("preset", ["lpn", "lpn-plus", "history-gates"])
def test_the_gradient_of_every_weight_equals_a_finite_difference(preset):
    model = build_untrained_model(preset, SCHEMA, EXAMPLES, width=8, hidden=8)
    weights = model.trainable_weights

    @tf.function(
        input_signature=[get_batch_spec(model.vocabulary.predictor_count)], autograph=False
    )
    def compute_loss_and_gradients(batch):
        with tf.GradientTape() as tape:
            loss = MarginalLikelihood(reduction="sum")(batch.target.mask, model(batch))
        gradients = tape.gradient(loss, weights, unconnected_gradients="zero")
        return loss, list(map(tf.convert_to_tensor, gradients))

    batch = collate(model.preprocessor.encode(EXAMPLES))
    with runtime.disable_grappler():
        _, gradients = compute_loss_and_gradients(batch)
        for weight, gradient in zip(weights, gradients, strict=True):
            original, norm, losses = weight.numpy(), np.linalg.norm(gradient), []
            for step in (0.005, -0.005):
                weight.assign(original + step * gradient / max(norm, 1e-9))
                losses.append(compute_loss_and_gradients(batch)[0].numpy())
            weight.assign(original)
            slope = (losses[0] - losses[1]) / 0.01
            assert slope == pytest.approx(norm, rel=0.03, abs=0.01), weight.path
