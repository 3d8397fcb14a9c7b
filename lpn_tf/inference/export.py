"""Publishing a version of an export: its SavedModel, warm-up requests and source model."""

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

import tensorflow as tf
from google.protobuf.wrappers_pb2 import BytesValue

from lpn_tf.core import storage
from lpn_tf.core.errors import LpnError
from lpn_tf.inference.export_layout import (
    SERVER_CONFIG_FILE,
    SIGNATURES,
    SOURCE_MODEL_DIRECTORY,
    WARM_UP_FILE,
    get_served_name,
    list_versions,
)
from lpn_tf.inference.saved_model import write_saved_model
from lpn_tf.models.code_generator import CodeGenerator

_WARM_UP_BATCH_SIZES = (1, 8)


def export(generator: CodeGenerator, directory: Path, beam: int, source_directory: Path) -> Path:
    """Write the next numbered version under `directory`, and return its path.

    TF Serving loads a numbered directory as soon as it exists, so the version is written under a
    temporary name and then renamed. The model files in `source_directory` are copied into it.
    """
    if directory.is_file():
        raise LpnError(f"{directory} is a file, not a directory for versions")
    directory.mkdir(parents=True, exist_ok=True)
    served_name = get_served_name(directory)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=directory) as temporary_directory:
        staging = Path(temporary_directory, "version")
        try:
            write_saved_model(generator, staging, beam)
            (staging / SOURCE_MODEL_DIRECTORY).mkdir(parents=True)
            _write_warm_up_requests(staging / WARM_UP_FILE, served_name, generator.schema.names)
        except tf.errors.OpError as error:
            raise LpnError(f"cannot write {directory}: {error.message.splitlines()[0]}") from error
        for name in (storage.MODEL_CONFIG_FILE, storage.WEIGHTS_FILE):
            shutil.copyfile(source_directory / name, staging / SOURCE_MODEL_DIRECTORY / name)
        version_directory = _publish_version(staging, directory)
    if not (directory / SERVER_CONFIG_FILE).exists():
        with storage.open_atomic(directory / SERVER_CONFIG_FILE) as file:
            file.write(
                f'model_config_list {{\n  config {{\n    name: "{served_name}"\n'
                f'    base_path: "/models/{served_name}"\n'
                '    model_platform: "tensorflow"\n  }\n}\n'.encode()
            )
    return version_directory


def _publish_version(staging: Path, directory: Path) -> Path:
    """Rename `staging` to the next version number in `directory`, and return the new path."""
    while True:
        version_directory = directory / str(max(list_versions(directory), default=0) + 1)
        try:
            os.rename(staging, version_directory)
        except OSError:
            if not version_directory.is_dir():  # Otherwise a concurrent export took this number.
                raise
        else:
            return version_directory


def _write_warm_up_requests(path: Path, served_name: str, field_names: Sequence[str]) -> None:
    """Write a `PredictionLog` for each signature and each of `_WARM_UP_BATCH_SIZES`."""
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature, batch_size in product(SIGNATURES, _WARM_UP_BATCH_SIZES):
            tensor = tf.make_tensor_proto(["1"] * batch_size, tf.string).SerializeToString()
            # PredictRequest: model_spec = 1 (name = 1, signature_name = 3), inputs = 2 (a map).
            model_spec = _encode_message({1: served_name.encode(), 3: signature.encode()})
            request = _encode_message({1: model_spec})
            for name in field_names:
                request += _encode_message({2: _encode_message({1: name.encode(), 2: tensor})})
            # PredictionLog: predict_log = 6 (request = 1).
            writer.write(_encode_message({6: _encode_message({1: request})}))


def _encode_message(fields: Mapping[int, bytes]) -> bytes:
    """Encode a protocol buffer of length-delimited fields, given by field number.

    The package with TF Serving's message classes would pin our version of TensorFlow.
    """
    # BytesValue has only field 1, so only its first byte, the tag, has to change.
    return b"".join(
        bytes([number << 3 | 2]) + BytesValue(value=value).SerializeToString()[1:]
        for number, value in fields.items()
    )
