"""Files that commit 2ad799f wrote, in formats 4 and 8.

`released_formats.tar.xz` has a tiny run of each network, both finished and at step 10 of 20, their
scores, an export, and the `model.json` that `hearthstone` had. `hearthstone-format4.*` are the
weights and recorded outputs of that model. Never regenerate them.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import lpn_tf
from lpn_tf import LpnError, LpnWarning
from lpn_tf.core import storage
from lpn_tf.serving.server import load_servable

RUN_NAMES = ["transformer", "lpn", "sequence", "history-gates"]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(Path(__file__).with_name("released_formats.tar.xz"), path)
    return path


def read_expected(directory, name):
    return json.loads((directory / "expected.json").read_text())[name]


def resume(directory, name, run_name):
    expected = read_expected(directory, name)
    options = {"config": expected["config"], "settings": expected["settings"]}
    return lpn_tf.train(directory / "rows.jsonl", directory / run_name, **options)


@pytest.mark.parametrize("name", RUN_NAMES)
def test_a_finished_run_of_format_8_gives_its_scores(directory, name, capsys):
    model = resume(directory, name, name)
    assert "already finished" in capsys.readouterr().err
    stored = storage.read_arrays(model.directory / storage.WEIGHTS_FILE)
    assert model.generator.get_named_weights().keys() == stored.keys()
    rows = list(map(json.loads, (directory / "rows.jsonl").read_text().splitlines()))
    assert model.score(rows[:4]) == pytest.approx(
        read_expected(directory, name)["scores"], abs=1e-3
    )


@pytest.mark.parametrize("name", RUN_NAMES[:3])
def test_a_checkpoint_of_format_8_resumes_to_the_same_weights(directory, name, capsys):
    with pytest.warns(LpnWarning, match="has not finished"):
        lpn_tf.load(directory / f"{name}-unfinished")
    model = resume(directory, name, f"{name}-unfinished")
    assert "Resuming from step 10" in capsys.readouterr().err
    expected = storage.read_arrays(directory / name / storage.WEIGHTS_FILE)
    for path, weight in storage.read_arrays(model.directory / storage.WEIGHTS_FILE).items():
        if path != "calibration":
            np.testing.assert_allclose(weight, expected[path], atol=1e-3, err_msg=path)


def test_an_export_of_format_8_is_served_and_explained(directory):
    servable = load_servable(directory / "export")
    values = servable.schema.values({"name": "dark mode", "limit": 3})
    # The best output of this barely trained model is empty.
    (prediction,) = servable.predict([values], "n_best")
    second = {key: x[1:] if isinstance(x, list) else x for key, x in prediction.items()}
    explanation = servable.explain(values, second)
    assert "".join(span.text for span in explanation.spans) == explanation.output.code != ""


def test_a_model_of_format_4_gives_its_outputs(directory, tmp_path):
    stem = Path(__file__).with_name("hearthstone-format4")
    shutil.copy(directory / "hearthstone-format4.json", tmp_path / storage.MODEL_CONFIG_FILE)
    shutil.copy(stem.with_suffix(".npz"), tmp_path / storage.WEIGHTS_FILE)
    rows = list(map(json.loads, stem.with_suffix(".jsonl").read_bytes().splitlines()))
    model = lpn_tf.load(tmp_path)
    assert (model.config.blanks, model.config.retype) == (0, 0)
    assert [output.code for output in model.generate(rows)] == [row["code"] for row in rows]


def test_a_recurrent_run_of_format_4_has_no_initial_context(directory, tmp_path):
    state = json.loads((directory / "lpn" / storage.RUN_STATE_FILE).read_text()) | {"format": 4}
    del state["identity"]["first_context"]
    (tmp_path / storage.RUN_STATE_FILE).write_text(json.dumps(state))
    assert (
        storage.read_json(tmp_path / storage.RUN_STATE_FILE)["identity"]["first_context"] is False
    )


@pytest.mark.parametrize(("version", "message"), [(99, "upgrade lpn-tf"), (6, "never released")])
def test_other_formats_are_refused(tmp_path, version, message):
    (tmp_path / storage.MODEL_CONFIG_FILE).write_text(json.dumps({"format": version}))
    with pytest.raises(LpnError, match=message):
        lpn_tf.load(tmp_path)


def test_an_export_of_format_8_without_its_variables_is_an_error(directory, tmp_path):
    version_directory = shutil.copytree(directory / "export" / "1", tmp_path / "1")
    shutil.rmtree(version_directory / "variables")
    with pytest.raises(LpnError, match="variables"):
        load_servable(version_directory)
