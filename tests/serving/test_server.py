import shutil
import socket

import pytest
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from lpn_tf.inference.export_layout import SOURCE_MODEL_DIRECTORY
from lpn_tf.serving import server
from lpn_tf.serving.client import Client


def test_port_in_use_is_reported(run_cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "already in use" in run_cli("serve", "run", "--port", listener.getsockname()[1]).err


def test_export_without_warnings_and_language_is_served(
    start_server, version_directory, tmp_path, records, expected_outputs
):
    path = shutil.copytree(version_directory, tmp_path / "old" / "1") / "saved_model.pb"
    saved_model = SavedModel.FromString(path.read_bytes())
    for signature in saved_model.meta_graphs[0].signature_def.values():
        for key in {"warnings", "language"} & set(signature.outputs):
            del signature.outputs[key]
    path.write_bytes(saved_model.SerializeToString())
    with start_server(path.parent) as http_server, Client(http_server.url, "old") as client:
        (output,) = client.generate(records[:1])
    assert (output.code, output.valid_syntax) == (expected_outputs[0].code, True)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda directory: (directory / "saved_model.pb").write_bytes(b"damaged"), "cannot load"),
        (lambda directory: (directory / "saved_model.pb").unlink(), "saved_model.pb"),
        (lambda directory: shutil.rmtree(directory / SOURCE_MODEL_DIRECTORY), "not written by"),
    ],
)
def test_damaged_export_is_reported_in_one_line(
    run_cli, version_directory, tmp_path, monkeypatch, damage, message
):
    monkeypatch.setattr(server.Server, "run", lambda *_: None)
    damage(shutil.copytree(version_directory, tmp_path / "1"))
    result = run_cli("serve", tmp_path / "1", "--port", 0)
    assert result.status == 1 and result.err.count("\n") == 1 and message in result.err
