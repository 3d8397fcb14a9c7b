"""History as a predictor, and the poster's word-level network."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import (
    SMALL_SETTINGS,
    build_test_vocabulary,
    build_untrained_model,
    create_single_field_task,
)
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import lpn_tf
from lpn_tf.preprocessing.preprocessor import Preprocessor
from lpn_tf.serving.safety import ALLOWED_OPS

PAIRS = [("how many rivers", "count ( river )"), ("number of lakes", "count ( lake )")] * 2
SCHEMA, EXAMPLES = create_single_field_task(PAIRS)
CITIES = ["oslo", "lima", "rome", "bern", "kyiv", "doha", "riga", "suva", "baku", "male"]


@pytest.mark.parametrize("preset", ["history-gates", "lpn", "lpn-plus"])
def test_history_produces_a_word_that_neither_the_record_nor_any_code_has(preset, monkeypatch):
    model = build_untrained_model(preset, SCHEMA, EXAMPLES, history="f1", prefer_valid=False)
    vocabulary, network = model.vocabulary, model.network
    symbol_id = vocabulary.symbol_ids[f"number{vocabulary.suffix}".encode()]
    assert symbol_id in vocabulary.suppressed_symbol_ids
    logits = 50 * np.float32([word == "number" for word in vocabulary.words])
    monkeypatch.setattr(
        network.history_gates, "call", lambda state, *_: 0 * state[..., :1] + logits
    )
    if preset == "lpn":
        network.select.logits.bias.assign([0, 50, 0])
    outputs = model.runner.graph(tf.constant([["how many rivers"]]), 1, 1, 3)
    assert outputs["code"][0, 0].numpy().startswith(b"number")


def test_without_history_the_source_vocabulary_has_no_symbols():
    _, vocabulary = build_test_vocabulary("attention-copy", SCHEMA, EXAMPLES)
    assert b"number " not in vocabulary.symbol_ids


def test_no_unit_contains_an_input_word():
    pairs = [("number of lakes", "a b c"), ("lakes", "a b number c d")] * 3
    _, vocabulary = build_test_vocabulary("history-gates", *create_single_field_task(pairs))
    assert vocabulary.compress(["a b number c d "]) == [[b"a b ", b"number ", b"c d "]]


def test_the_word_level_encodes_any_code():
    codes = ["", " ", "a  b\n\tc ", "count ( 名前 )", "lakes number"]
    _, vocabulary = build_test_vocabulary("history-gates", SCHEMA, EXAMPLES)
    _, examples = create_single_field_task(("lakes", code) for code in codes)
    for code, features in zip(
        codes, Preprocessor(SCHEMA, vocabulary).encode(examples), strict=True
    ):
        assert b"".join(features.symbols).decode() == code + " "


@pytest.fixture(scope="module")
def history_model(tmp_path_factory):
    names = CITIES + [f"{city}{n}" for city in CITIES for n in range(5)]
    rows = [{"text": f"flights to {name}", "code": f"( go {name} )"} for name in names]
    rows += [{"text": f"hotels near {name} today", "code": f"( stay {name} )"} for name in CITIES]
    settings = SMALL_SETTINGS | {"embedding": 16, "steps": 120, "learning_rate": 0.02}
    settings["train_on_dev"] = True
    directory = tmp_path_factory.mktemp("history")
    return lpn_tf.train(rows, directory, config="history-gates", settings=settings, quiet=True)


def test_the_word_level_model_copies_explains_and_exports(history_model, tmp_path):
    (explanation,) = history_model.explain([{"text": "flights to tórshavn"}])
    assert explanation.output.code == "( go tórshavn )"
    assert "".join(span.text for span in explanation.spans) == explanation.output.code
    assert [span.text for span in explanation.spans if span.field] == ["tórshavn "]

    version = history_model.export(tmp_path)
    (meta_graph,) = SavedModel.FromString((version / "saved_model.pb").read_bytes()).meta_graphs
    functions = meta_graph.graph_def.library.function
    assert {node.op for function in functions for node in function.node_def} <= ALLOWED_OPS
    signature = tf.saved_model.load(version).signatures["serving_default"]
    assert signature(text=tf.constant(["flights to x"]))["code"].numpy().tolist() == [b"( go x )"]


def test_an_explanation_attributes_a_word_to_history(history_model):
    spans = history_model.explainer(("flights to oslo",), lpn_tf.Output("( go today )", 0)).spans
    assert [span.text for span in spans if span.origin == "history"] == ["today "]
