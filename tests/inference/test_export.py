"""The export directory. test_saved_model.py tests the graph, which is stubbed here."""

import shlex

import pytest
import tensorflow as tf
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from lpn_tf.inference import export
from lpn_tf.serving.client import Client


@pytest.fixture(autouse=True)
def stub_saved_model(monkeypatch):
    monkeypatch.setattr(export, "write_saved_model", lambda _, path, __: path.mkdir())


def get_fields(message, number):
    """Return the values of field `number` in a serialized protocol buffer."""
    return [f.data for f in UnknownFieldSet(Empty.FromString(message)) if f.field_number == number]


def test_warm_up_requests_cover_both_signatures_and_every_input(transformer_model, tmp_path):
    version_directory = transformer_model.export(tmp_path / "my flags")
    path = version_directory / "assets.extra" / "tf_serving_warmup_requests"
    calls = []
    for log in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
        (request,) = get_fields(get_fields(log, 6)[0], 1)
        (model_spec,) = get_fields(request, 1)
        assert get_fields(model_spec, 1) == [b"my_flags"]
        inputs = {get_fields(e, 1)[0].decode(): get_fields(e, 2)[0] for e in get_fields(request, 2)}
        assert tuple(inputs) == transformer_model.schema.names
        (batch_size,) = tf.io.parse_tensor(inputs["name"], tf.string).shape
        calls.append((get_fields(model_spec, 3)[0].decode(), batch_size))
    assert calls == [("serving_default", 1), ("serving_default", 8), ("n_best", 1), ("n_best", 8)]
    assert 'base_path: "/models/my_flags"' in (tmp_path / "my flags/models.config").read_text()


def test_printed_command_follows_a_renamed_export(run_cli, transformer_model, tmp_path):
    transformer_model.export(tmp_path / "old")
    directory = (tmp_path / "old").rename(tmp_path / "new name")
    words = shlex.split(run_cli("export", transformer_model.directory, directory).err)
    assert f"{directory}:/models/new_name:ro" in words and "MODEL_NAME=new_name" in words
    assert not any("models.config" in word for word in words)
    client_timeout = Client.__init__.__kwdefaults__["timeout"]
    assert f"--rest_api_timeout_in_ms={1000 * client_timeout}" in words


def test_versions_increment_and_appear_only_when_complete(transformer_model, tmp_path, monkeypatch):
    def write_saved_model(_, path, __):
        path.mkdir()
        visible_versions.append(sorted(p.name for p in tmp_path.iterdir() if p.name.isdigit()))
        if len(visible_versions) == 3:
            raise KeyboardInterrupt

    visible_versions = []
    monkeypatch.setattr(export, "write_saved_model", write_saved_model)
    assert [transformer_model.export(tmp_path).name for _ in range(2)] == ["1", "2"]
    with pytest.raises(KeyboardInterrupt):
        transformer_model.export(tmp_path)
    assert visible_versions == [[], ["1"], ["1", "2"]]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["1", "2", "models.config"]
    (tmp_path / "0007").mkdir()
    assert transformer_model.export(tmp_path).name == "8"
