"""Converts the values of JSON, spreadsheets, pandas and TensorFlow to the text of a field."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, time
from typing import Any

from lpn_tf.core.errors import LpnError

MAX_NESTING_DEPTH = 32
_LIST_SEPARATOR = ", "


class JsonNumber(str):
    """A JSON number as its source text, so that 1.50 does not become 1.5."""


@dataclass(frozen=True)
class InvalidValue:
    """A cell that a reader could not convert. It is an error only if its column is used."""

    reason: str


def format_value(value: Any, where: str) -> str:
    """Return the text of a field's value. `where` prefixes error messages.

    None and NaN become "", 3.0 becomes "3", and True becomes "true". A list becomes its items,
    unescaped and separated by commas; an item that is empty or has a comma is enclosed in quotes.
    """
    value = _convert_to_builtin(value, where)
    if isinstance(value, dict):
        raise LpnError(f"{where}: expected text, a number or a list, not an object")
    if not isinstance(value, list):
        return _format_scalar(value)
    texts = []
    for item in value:
        text = _format_json(item) if isinstance(item, list | dict) else _format_scalar(item)
        is_ambiguous = not isinstance(item, list | dict) and (not text or "," in text)
        texts.append(f'"{text}"' if is_ambiguous else text)
    return _LIST_SEPARATOR.join(texts)


def format_code(value: Any, where: str) -> str:
    """Return the text of a target value. An object or a list becomes JSON."""
    value = _convert_to_builtin(value, where)
    return _format_json(value) if isinstance(value, list | dict) else _format_scalar(value)


def _convert_to_builtin(value: Any, where: str, depth: int = 0) -> Any:
    """Validate `value`, and convert tensors, arrays and bytes to lists, dicts and scalars."""
    if isinstance(value, InvalidValue):
        raise LpnError(f"{where}: {value.reason}")
    if depth > MAX_NESTING_DEPTH:
        raise LpnError(f"{where}: the value is nested over {MAX_NESTING_DEPTH} levels deep")
    if hasattr(value, "numpy"):
        value = value.numpy()
    if getattr(value, "shape", None) == ():  # A NumPy scalar or 0-d array.
        # `item` would widen the float32 0.1 to 0.10000000149.
        value = float(str(value)) if value.dtype.kind == "f" else value.item()
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    if isinstance(value, str):
        if re.search("[\ud800-\udfff]", value):
            raise LpnError(f"{where}: the text is not valid Unicode")
        return value
    if isinstance(value, Mapping):
        return {
            str(_convert_to_builtin(key, where)): _convert_to_builtin(item, where, depth + 1)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple) or hasattr(value, "shape"):
        return [_convert_to_builtin(item, where, depth + 1) for item in value]
    if isinstance(value, Iterable):  # Sets have no order, and iterators can be infinite.
        raise LpnError(f"{where}: expected text, a number or a list, not {type(value).__name__}")
    # NaN and NaT are the values that differ from themselves.
    return None if isinstance(value, float | datetime) and value != value else value


def _format_scalar(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime) and value.timetz() == time():
        return value.date().isoformat()  # Spreadsheets and pandas store a date as its midnight.
    return str(value)


def _format_json(value: Any) -> str:
    """Like `json.dumps`, but preserves the source text of a `JsonNumber`."""
    if isinstance(value, dict):
        pairs = (f"{_format_json(key)}: {_format_json(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_json, value))}]"
    if isinstance(value, JsonNumber):
        return value
    return json.dumps(value, ensure_ascii=False, default=str)
