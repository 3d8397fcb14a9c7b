"""Reads mappings, pandas DataFrames and `tf.data` datasets, without importing either library."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from lpn_tf.core.errors import LpnError
from lpn_tf.data.readers.files import TEXT_FIELD
from lpn_tf.data.readers.header import PANDAS_INDEX_PATTERN, validate_column_names
from lpn_tf.data.readers.row import Row


def is_tf_dataset(data: object) -> bool:
    """Return whether `data` is a `tf.data.Dataset`. It cannot be unless TensorFlow is imported."""
    return "tensorflow" in sys.modules and isinstance(data, sys.modules["tensorflow"].data.Dataset)


def read_memory_rows(data: Any, fields: Sequence[str], target: str) -> Iterator[Row]:
    """Yield a row for each record or (record, code) pair of `data`.

    Args:
        data: An iterable, a DataFrame, or a `tf.data.Dataset`, which may be batched.
        fields: The fields of the schema, which are empty if it is not yet known.
        target: The key under which to store the code of a pair.
    """
    if "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame):
        data = _iterate_data_frame(data)
    elif is_tf_dataset(data):
        data = _iterate_tf_dataset(data)
    elif isinstance(data, Mapping | str | bytes) or not isinstance(data, Iterable):
        raise LpnError(
            "expected a list of records, as in [{'name': ...}], a DataFrame or a tf.data.Dataset, "
            f"not {type(data).__name__}"
        )
    for number, item in enumerate(data, 1):
        if isinstance(item, tuple) and len(item) == 2:
            record, code = item
            if isinstance(record, str | bytes) and len(fields) <= 1:
                record = {fields[0] if fields else TEXT_FIELD: record}
            item = {**record, target: code} if isinstance(record, Mapping) else item
        if not isinstance(item, Mapping):
            raise LpnError(
                f"record {number}: expected an object that maps field names to values, "
                f"not {type(item).__name__}"
            )
        yield Row("record", number, item)


def _iterate_data_frame(frame: Any) -> Iterator[dict[str, Any]]:
    """Yield each row. Named index levels are columns, and missing values are None."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(levels)
    validate_column_names(frame.columns, "DataFrame")
    # A column's `array` keeps its dtype, whereas `to_dict` widens float32.
    columns = {
        str(name): (column.array, column.isna().to_numpy())
        for name, column in frame.items()
        if not PANDAS_INDEX_PATTERN.fullmatch(str(name))
    }
    for index in range(len(frame)):
        yield {
            name: None if is_missing[index] else values[index]
            for name, (values, is_missing) in columns.items()
        }


def _iterate_tf_dataset(dataset: Any) -> Iterator[Any]:
    """Yield unbatched elements. An element is a batch if none of its tensors is a scalar."""
    tf = sys.modules["tensorflow"]
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise LpnError("the tf.data.Dataset is infinite; remove its `repeat()`")
    for element in dataset:
        tensors = tf.nest.flatten(element)
        is_batch = all(tensor.shape.rank for tensor in tensors)
        arrays = [tensor.numpy() for tensor in tensors]
        if is_batch and len(set(map(len, arrays))) > 1:
            raise LpnError("the tensors of a tf.data.Dataset batch differ in their first dimension")
        for values in zip(*arrays, strict=True) if is_batch else [arrays]:
            yield tf.nest.pack_sequence_as(element, list(values))
