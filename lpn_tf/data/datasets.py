"""Builds the named datasets with TFDS, and reads their examples."""

import contextlib
import io
import json
import logging
import struct
import warnings
import zlib
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from lpn_tf import runtime
from lpn_tf.core.errors import LpnError, LpnWarning
from lpn_tf.core.schema import Corpus, Example, Schema, format_unknown_name
from lpn_tf.core.syntax import guess_language
from lpn_tf.core.value_formatting import format_value
from lpn_tf.data.dataset_schemas import OVERNIGHT_DOMAINS, SCHEMAS
from lpn_tf.data.readers.row import Row

EXTRA_FEATURES: dict[str, tuple[str, ...]] = {"django_code": ("tokenized_code",)}
"""The string features that a builder has besides its fields and `code`."""
METADATA_FEATURES = frozenset(chain(["index"], *EXTRA_FEATURES.values()))

_DATASET_NAMES = (*SCHEMAS, *(f"overnight/{config}" for config in ("all", *OVERNIGHT_DOMAINS)))
_TFDS_SPLIT_NAMES = {"train": "train", "dev": "validation", "test": "test"}


def load_dataset(name: str, manual_dir: Path | None = None) -> Corpus:
    """Read a dataset from the TFDS data directory, building it first if it is absent.

    Args:
        name: A key of `SCHEMAS`, or one Overnight domain, as in `overnight/calendar`.
        manual_dir: A directory of files to use instead of downloads. The default is
            LPN_TF_MANUAL_DIR.

    Returns:
        The splits `train`, `dev` and `test` in file order, with values as published.
    """
    if name not in _DATASET_NAMES:
        raise LpnError(format_unknown_name("dataset", name, _DATASET_NAMES))
    dataset, _, config = name.partition("/")
    schema = SCHEMAS[dataset]

    import tensorflow_datasets as tfds

    import lpn_tfds  # noqa: F401 (registers the builders)

    root = Path(tfds.core.constants.get_default_data_dir()).expanduser()
    with _wrap_read_errors(root / name):
        builder = tfds.builder_cls(dataset)(data_dir=root, config=config or None)
    if not builder.data_path.exists():
        builder = _build_dataset(builder, manual_dir)
    with _wrap_read_errors(builder.data_dir):
        splits = {
            split: _read_split(builder.info, tfds_split, schema)
            for split, tfds_split in _TFDS_SPLIT_NAMES.items()
        }
        notes = tuple(builder.info.metadata["notes"])
    if limit := builder.info.metadata.get("max_examples_per_split"):
        message = (
            f"{name} is a partial build, with at most {limit:,} examples a split "
            f"(--max_examples_per_split); delete {builder.data_dir} to build all of it"
        )
        warnings.warn(message, LpnWarning, stacklevel=2)
        notes += (f"This is a partial build, with at most {limit:,} examples a split.",)
    return Corpus(name, schema, splits, notes)


def match_tfds_rows(rows: list[Row], is_tf_dataset: bool) -> tuple[Schema | None, list[Row]]:
    """Return the schema of the builder that `rows` come from, or None, and the rows to read.

    Matched rows are returned in file order and without their metadata features. Only a
    `tf.data.Dataset` can match without them, which is the form that `as_supervised=True` gives.
    """
    columns = set(rows[0].record)
    for name, schema in SCHEMAS.items():
        metadata = {"index", *EXTRA_FEATURES.get(name, ())}
        features = {*schema.names, "code"}
        if columns != features | metadata and not (is_tf_dataset and columns == features):
            continue
        matched_rows = [row.drop_columns(metadata) for row in rows]
        # A user's own rows can have the same column names, so the content must match too.
        try:
            examples = [schema.example(row.record) for row in matched_rows]
            indices = [int(format_value(row.record.get("index", 0), name)) for row in rows]
        except LpnError, ValueError:
            continue
        has_expected_case = all(
            values[index] == values[index].lower()
            for values, _ in examples
            for index, field in enumerate(schema.fields)
            if field.lower
        )
        if has_expected_case and guess_language([e.code for e in examples]) == schema.language:
            return schema, [
                matched_rows[i] for i in sorted(range(len(rows)), key=indices.__getitem__)
            ]
    return None, rows


def compute_fingerprint(examples: list[Example]) -> int:
    """Return the checksum of a split, which builders record so that corruption is detected."""
    return zlib.crc32(json.dumps(examples).encode())


def convert_to_example(row: Mapping[str, str], schema: Schema) -> Example:
    """Return the schema's fields and the code of a dataset's row."""
    return Example(tuple(row[name] for name in schema.names), row["code"])


def _build_dataset(builder: Any, manual_dir: Path | None) -> Any:
    """Build a dataset, or wait for the process that is building it, and return a new builder."""
    import filelock
    import tensorflow_datasets as tfds

    if manual_dir is not None and not Path(manual_dir).expanduser().is_dir():
        raise LpnError(f"manual_dir {manual_dir} is not a directory")
    # A build imports TensorFlow, whose settings cannot be changed afterwards.
    runtime.start_tensorflow()
    lock = filelock.FileLock(Path(builder.data_dir_root, f"{builder.name}.lock"))
    try:
        with _suppress_output(), lock:
            builder.download_and_prepare(
                download_config=tfds.download.DownloadConfig(manual_dir=manual_dir)
            )
    except OSError as error:
        reason = str(error).partition("\n")[0]
        raise LpnError(
            f"cannot build {builder.name} in {builder.data_dir_root} ({reason}); "
            "set TFDS_DATA_DIR to another directory"
        ) from error
    return type(builder)(data_dir=builder.data_dir_root, config=builder.builder_config)


@contextlib.contextmanager
def _suppress_output() -> Iterator[None]:
    """Suppress the banners, progress bars and retry warnings of a build."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)


@contextlib.contextmanager
def _wrap_read_errors(directory: Path | str) -> Iterator[None]:
    """Report a failure to read a built dataset. TFDS has no single exception class for it."""
    try:
        yield
    except Exception as error:
        message = f"{directory} is damaged or unreadable; delete it to build it again"
        raise LpnError(message) from error


def _read_split(info: Any, split: str, schema: Schema) -> list[Example]:
    """Read a split without `tf.data`, since importing TensorFlow takes longer than reading."""
    from tensorflow_datasets.proto import tf_example_pb2

    by_index = {}
    for path in info.splits[split].filepaths:
        for record in _parse_tfrecords(path.read_bytes()):
            features = tf_example_pb2.Example.FromString(record).features.feature
            names = (*schema.names, "code")
            row = {name: features[name].bytes_list.value[0].decode() for name in names}
            by_index[features["index"].int64_list.value[0]] = convert_to_example(row, schema)
    examples = [by_index[index] for index in sorted(by_index)]
    if compute_fingerprint(examples) != info.metadata["fingerprints"][split]:
        raise ValueError(f"the fingerprint of split {split!r} differs from the recorded one")
    return examples


def _parse_tfrecords(data: bytes) -> Iterator[bytes]:
    """Split a TFRecord file. Each record is an 8-byte size, a 4-byte CRC, the data, and a CRC."""
    offset = 0
    while offset < len(data):
        (size,) = struct.unpack_from("<Q", data, offset)
        yield data[offset + 12 : offset + 12 + size]
        offset += size + 16
