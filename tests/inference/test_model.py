"""Trained models, through the Python API."""

import json
import shutil

import numpy as np
import pytest
from helpers import SMALL_SETTINGS, create_flag_rows

import lpn_tf
from lpn_tf import LpnError, Output
from lpn_tf.core import storage
from lpn_tf.core.schema import Example
from lpn_tf.models import CodeGenerator

UNSEEN_ROWS = create_flag_rows(30, seed=1)


@pytest.fixture(params=["transformer_model", "lstm_model"])
def model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def model_copy(transformer_model, tmp_path):
    return shutil.copytree(transformer_model.directory, tmp_path / "run")


def test_unseen_values_are_copied_exactly(transformer_model):
    outputs = transformer_model.generate(UNSEEN_ROWS)
    assert [output.code for output in outputs] == [row["code"] for row in UNSEEN_ROWS]
    assert min(output.confidence for output in outputs) > 0.5


@pytest.mark.parametrize("name", ["crème brûlée", "тихий дом", "名前"])
def test_characters_that_training_never_saw_are_copied(transformer_model, name):
    (output,) = transformer_model.generate([{"name": name, "limit": 5}])
    assert output.code == f'{name.replace(" ", "_")} = Flag("{name}", 5)\nassert(None)'


def test_spellings_of_a_record_change_only_the_copied_literal(transformer_model):
    plain = {"name": "dog's bed", "limit": "12", "note": "on by default"}
    typed = {"NAME": " dog’s\u00a0bed\r\n", "Limit": " 12.0", "note ": "on by default\n"}
    template = 'dogs_bed = Flag("{}", 12)\nassert(True)'
    expected = [template.format(name) for name in ("dog's bed", " dog’s\u00a0bed\\r\\n")]
    assert [output.code for output in transformer_model.generate([plain, typed])] == expected


def test_the_lstm_model_copies_a_singular_field(lstm_model):
    pairs = zip(UNSEEN_ROWS, lstm_model.generate(UNSEEN_ROWS), strict=True)
    assert sum(f", {row['limit']})" in output.code for row, output in pairs) >= 27


@pytest.mark.parametrize("preset", ["attention", "sequence"])
def test_the_first_symbol_depends_on_the_record(preset, tmp_path):
    rows = [{"answer": "yes", "code": "1"}, {"answer": "no", "code": "0"}]
    settings = {"steps": 300, "embedding": 16, "learning_rate": 0.02, "train_on_dev": True}
    settings |= SMALL_SETTINGS
    model = lpn_tf.train(rows * 10, tmp_path, config=preset, settings=settings, quiet=True)
    assert [output.code for output in model.generate(rows)] == ["1", "0"]


def test_an_output_does_not_depend_on_its_batch(model):
    long_record = {"name": "a b c d e f g", "limit": 1, "note": "'long' " * 20}
    records = [*UNSEEN_ROWS[:6], {}, long_record]
    for record, batched in zip(records, model.generate(records, n_best=2), strict=True):
        (single,) = model.generate([record], n_best=2)
        assert single.code == batched.code
        assert single.log_prob == pytest.approx(batched.log_prob, abs=1e-3)


def test_the_search_and_the_loss_agree(transformer_model):
    expected = [output.log_prob for output in transformer_model.generate(UNSEEN_ROWS)]
    assert transformer_model.score(UNSEEN_ROWS) == pytest.approx(expected, abs=1e-3)


def test_any_code_has_a_finite_score(model):
    examples = [Example(("", "", ""), ""), Example(("x", "", ""), "\0🙂 never seen")]
    assert all(-1e4 < score < -1 for score in model.stream_scores(examples))


def test_a_beam_of_a_thousand_gives_a_ranked_list(lstm_model):
    (best,) = lstm_model.generate(UNSEEN_ROWS[:1], beam=1000, n_best=20)
    outputs = [best, *best.alternatives]
    assert len({output.code for output in outputs}) == 20
    assert np.all(np.diff([output.log_prob for output in outputs]) <= 0)
    assert best.log_prob >= lstm_model.generate(UNSEEN_ROWS[:1], beam=1)[0].log_prob - 1e-4


def test_no_records_give_no_outputs(transformer_model):
    assert transformer_model.generate([]) == transformer_model.score([]) == []


def test_an_explanation_names_the_field_of_each_copy(transformer_model):
    record = {"name": "dark módé", "limit": 4711, "note": "on by default"}
    (explanation,) = transformer_model.explain([record])
    assert "".join(span.text for span in explanation.spans) == explanation.output.code
    copies = [(span.field, span.text) for span in explanation.spans if span.field]
    assert copies == [("name", "dark_módé"), ("name", "dark módé"), ("limit", "4711")]
    np.testing.assert_allclose(np.sum(explanation.attention, axis=1), 1, atol=0.01)


def test_an_improbable_span_is_marked(transformer_model):
    values = transformer_model.schema.values({"name": "zed", "limit": 7, "note": "on by default"})
    explanation = transformer_model.explainer(
        values, Output('zed = Flag("zed", 7)\nassert(False)', 0)
    )
    assert ["False" in span.text for span in explanation.spans if span.uncertain] == [True]


@pytest.mark.parametrize("name", ["model.json", "weights.npz"])
@pytest.mark.parametrize("damage", ["delete", "truncate", "flip"])
def test_a_damaged_file_is_named(model_copy, name, damage):
    path = model_copy / name
    data = path.read_bytes()
    path.unlink()
    if damage != "delete":
        path.write_bytes(data[:999] + (b"\xff\xfe" + data[1001:] if damage == "flip" else b""))
    with pytest.raises(LpnError, match=name):
        lpn_tf.load(model_copy).generate([{}])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"config": {', '"config": null, "x": {', "model.json is damaged"),
        ('"field:exact": [', '"field:dotted": [', "predictor that is not registered"),
        ('"field_profiles": [', '"field_profiles": [{}, ', "tables for 3 fields"),
    ],
)
def test_an_invalid_model_config_is_an_lpn_error(model_copy, old, new, message):
    path = model_copy / storage.MODEL_CONFIG_FILE
    path.write_text(json.dumps(json.loads(path.read_text())).replace(old, new))
    with pytest.raises(LpnError, match=message):
        lpn_tf.load(model_copy).generate([{}])


@pytest.mark.parametrize(
    ("array", "message"),
    [(np.array([{}], object), "damaged"), (np.float32([np.nan, 0]), "NaN"), (np.ones(3), "shape")],
)
def test_pickled_or_invalid_weights_are_refused(model_copy, array, message):
    path = model_copy / storage.WEIGHTS_FILE
    np.savez(path, **storage.read_arrays(path) | {"calibration": array})
    with pytest.raises(LpnError, match=message):
        lpn_tf.load(model_copy).generate([{}])


def test_an_internal_error_is_not_reported_as_a_damaged_file(
    transformer_model, monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # A cached graph needs no network.
    monkeypatch.setattr(CodeGenerator, "__init__", lambda self: None)
    with pytest.raises(TypeError):
        lpn_tf.load(transformer_model.directory).generate([{}])
