"""Reads JSON and JSON Lines. Numbers keep their source text."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import Any

from lpn_tf.core.errors import LpnError
from lpn_tf.core.schema import normalize_name
from lpn_tf.core.value_formatting import InvalidValue, JsonNumber
from lpn_tf.data.readers.row import Row

_CONSTANTS = {"NaN": None, "Infinity": "Infinity", "-Infinity": "-Infinity"}
_NESTING_ERROR = "the JSON is nested too deeply"


def read_json_lines(lines: Iterator[str], name: str) -> Iterator[Row]:
    """Yield a row for each line that is not blank, or for each item if the text is one array."""
    first_line = next(lines, "")
    if re.match(r"\s*\[\s*(?:\{|$)", first_line):
        return read_json_document([first_line, *lines], name, ())
    return _parse_lines(chain([first_line], lines), name)


def _parse_lines(lines: Iterable[str], name: str) -> Iterator[Row]:
    label = f"{name}, line"
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            row = _create_row(label, number, JSON_DECODER.decode(line.rstrip()))
        except json.JSONDecodeError as error:
            message = f"{_format_error(error)}; each line must hold one whole object"
            row = Row(label, number, {}, message)
        except RecursionError:
            row = Row(label, number, {}, _NESTING_ERROR)
        yield row


def read_json_document(lines: list[str], name: str, columns: Collection[str]) -> Iterator[Row]:
    """Yield the rows of a .json file. `columns` has the normalized names of expected columns."""
    text = "".join(lines)
    try:
        document = JSON_DECODER.decode(text) if text.strip() else []
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and "\n" not in text[: error.pos].strip():
            return _parse_lines(lines, name)  # Many tools give JSON Lines this suffix.
        raise LpnError(f"{name}, line {error.lineno}: {_format_error(error)}") from None
    except RecursionError:
        raise LpnError(f"{name}: {_NESTING_ERROR}") from None
    items = enumerate(_find_records(document, columns), 1)
    return (_create_row(f"{name}, item", number, item) for number, item in items)


def _find_records(document: Any, columns: Collection[str]) -> list[Any]:
    """Return the records of an array, an object of columns, a wrapped array or a single record."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    if not any(normalize_name(key) in columns for key in document):
        arrays = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
        return arrays[0] if len(arrays) == 1 else [document]
    # By default pandas writes each column as an object whose keys are the row indices.
    if all(isinstance(column, dict) and all(map(str.isdigit, column)) for column in values):
        indices = dict.fromkeys(index for column in values for index in column)
        return [{key: column.get(i) for key, column in document.items()} for i in indices]
    if all(isinstance(column, list) and len(column) == len(values[0]) for column in values):
        return [dict(zip(document, cells, strict=True)) for cells in zip(*values, strict=True)]
    return [document]


def _create_row(label: str, number: int, value: Any) -> Row:
    if isinstance(value, dict):
        return Row(label, number, value)
    return Row(label, number, {}, 'expected one JSON object, like {"name": "a"}')


def _format_error(error: json.JSONDecodeError) -> str:
    return f"invalid JSON at column {error.colno} ({error.msg.removesuffix(' at')})"


def _create_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        result[key] = InvalidValue(f"key {key!r} is given twice") if key in result else value
    return result


JSON_DECODER = json.JSONDecoder(
    parse_float=JsonNumber,
    parse_int=JsonNumber,
    parse_constant=_CONSTANTS.get,
    object_pairs_hook=_create_object,
)
