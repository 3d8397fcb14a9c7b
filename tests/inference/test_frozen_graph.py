"""The cache of traced graphs. test_model.py tests their outputs."""

import shutil

import pytest
from helpers import create_flag_rows
from tensorflow.core.framework.graph_pb2 import GraphDef

import lpn_tf
from lpn_tf.core import storage
from lpn_tf.data import tape
from lpn_tf.inference import frozen_graph


@pytest.fixture
def run_directory(transformer_model, tmp_path):
    return shutil.copytree(transformer_model.directory, tmp_path / "run")


@pytest.fixture
def traces(monkeypatch, tmp_path):
    """The calls of a stub for tracing, with an empty cache."""

    def trace_graph(directory):
        calls.append(directory)
        return GraphDef(node=[{"name": str(len(calls))}], versions={"producer": 1})

    calls = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(frozen_graph, "_trace_graph", trace_graph)
    return calls


def test_a_cached_graph_gives_the_outputs_of_the_keras_model(transformer_model, monkeypatch):
    rows = create_flag_rows(6, seed=9)
    lpn_tf.load(transformer_model.directory).generate(rows[:1])
    monkeypatch.delattr(frozen_graph, "_trace_graph")
    outputs = lpn_tf.load(transformer_model.directory).generate(rows)
    expected = transformer_model.generator.generate(rows)
    assert [output.code for output in outputs] == [output.code for output in expected]
    assert [o.log_prob for o in outputs] == pytest.approx([o.log_prob for o in expected], abs=1e-4)


@pytest.mark.parametrize("name", [storage.MODEL_CONFIG_FILE, storage.WEIGHTS_FILE])
def test_a_changed_model_is_traced_again(run_directory, traces, name):
    first = frozen_graph._load_graph_def(run_directory)
    assert frozen_graph._load_graph_def(run_directory) == first
    with (run_directory / name).open("ab") as file:
        file.write(b" ")
    assert frozen_graph._load_graph_def(run_directory) != first


@pytest.mark.parametrize("size", [0, 3, 5])
def test_a_truncated_entry_is_replaced(run_directory, traces, tmp_path, size):
    frozen_graph._load_graph_def(run_directory)
    (path,) = (tmp_path / "cache").rglob("*.pb")
    path.write_bytes(path.read_bytes()[:size])
    graphs = [frozen_graph._load_graph_def(run_directory) for _ in range(2)]
    assert [graph.node[0].name for graph in graphs] == ["2", "2"]


def test_an_unwritable_cache_is_not_an_error(run_directory, traces, tmp_path):
    (tmp_path / "cache").touch()
    assert frozen_graph._load_graph_def(run_directory).node


def test_a_custom_predictor_disables_the_cache(run_directory, traces, monkeypatch):
    frozen_graph._load_graph_def(run_directory)
    monkeypatch.setitem(tape.STYLES, "exact", lambda tokens: None)
    assert frozen_graph._load_graph_def(run_directory).node[0].name == "2"


def test_the_cache_keeps_a_bounded_number_of_graphs(run_directory, traces, tmp_path, monkeypatch):
    monkeypatch.setattr(frozen_graph, "_MAX_CACHED_GRAPHS", 2)
    for index in range(4):
        (run_directory / storage.WEIGHTS_FILE).write_text(str(index))
        frozen_graph._load_graph_def(run_directory)
    assert len(list((tmp_path / "cache").rglob("*.pb"))) == 2
