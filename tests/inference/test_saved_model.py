import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf
from helpers import create_flag_rows
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from lpn_tf.core.schema import MAX_RECORD_BYTES
from lpn_tf.serving.safety import ALLOWED_OPS

RECORDS = [*create_flag_rows(4, seed=2), {"name": 'тихий “дом” "\\', "limit": "-1"}, {}]


@pytest.fixture(scope="module", params=["transformer_model", "lstm_model", "reranked_model"])
def export(request, tmp_path_factory):
    model = request.getfixturevalue(request.param)
    return model, model.export(tmp_path_factory.mktemp("served") / "my flags")


def read_meta_graph(version):
    return SavedModel.FromString((version / "saved_model.pb").read_bytes()).meta_graphs[0]


def test_a_session_in_a_new_process_answers_as_python_does(export):
    model, version = export

    def get_columns(records):
        return {name: [record.get(name, "") for record in records] for name in model.schema.names}

    invalid_utf8 = {"name": "a\udcff\udcfe", "limit": "1"}
    mixed_records = [invalid_utf8, {"note": "x" * (MAX_RECORD_BYTES + 1)}, RECORDS[0]]
    batches = [RECORDS, mixed_records, [], *([record] for record in RECORDS)]
    process = subprocess.run(
        [sys.executable, "-I", Path(__file__).with_name("serving_contract.py"), version],
        input=json.dumps(list(map(get_columns, batches))),
        env={name: value for name, value in os.environ.items() if not name.startswith("TF_")},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    batched, mixed, empty, *singles = json.loads(process.stdout)

    expected = model.generate(RECORDS)
    assert batched["code"] == [row["code"][0] for row in singles] == [o.code for o in expected]
    assert batched["error"] == [output.error for output in expected]
    assert batched["log_prob"] == pytest.approx([o.log_prob for o in expected], abs=1e-3)
    for index, output in enumerate(expected):
        if output.valid_syntax:
            assert batched["confidence"][index] == pytest.approx(output.confidence, abs=1e-3)
            assert tuple(batched["warnings"][index].splitlines()) == output.warnings
    # An invalid record is reported in its own row, and does not affect the others.
    assert "'note'" in mixed["error"][1] and not mixed["complete"][1]
    assert mixed["code"][1:] == ["", expected[0].code]
    assert empty["code"] == []


def test_the_signatures_suit_rest_and_server_side_batching(export):
    model, version = export
    for name, rank in (("serving_default", 1), ("n_best", 2)):
        signature = read_meta_graph(version).signature_def[name]
        assert set(signature.inputs) == set(model.schema.names)
        for tensor in signature.inputs.values():
            assert tensor.dtype == tf.string and [d.size for d in tensor.tensor_shape.dim] == [-1]
        assert {key: tf.as_dtype(tensor.dtype) for key, tensor in signature.outputs.items()} == {
            **dict.fromkeys(("code", "error", "warnings", "language"), tf.string),
            **dict.fromkeys(("log_prob", "confidence"), tf.float32),
            "complete": tf.bool,
        }
        shape = [dim.size for dim in signature.outputs["code"].tensor_shape.dim]
        assert len(shape) == rank and shape[0] == -1


def test_the_graph_uses_only_allowed_ops(export):
    graph = read_meta_graph(export[1]).graph_def
    functions = graph.library.function
    nodes = [*graph.node, *(node for function in functions for node in function.node_def)]
    assert {node.op for node in nodes} - ALLOWED_OPS == set()
    assert not any(item.attr["_XlaMustCompile"].b for item in (*nodes, *functions))
