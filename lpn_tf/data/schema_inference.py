"""Infers a schema from a user's rows: the field names first, and then their kinds."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from lpn_tf.core.errors import LpnError
from lpn_tf.core.schema import (
    MAX_FIELDS,
    WHOLE_NUMBER,
    Example,
    Field,
    Language,
    Schema,
    flatten_record,
    format_unknown_name,
    is_parent_column,
    normalize_name,
)
from lpn_tf.core.syntax import guess_language
from lpn_tf.data.readers.row import Row

_MIN_SINGULAR_FRACTION = 0.95
_SPARSE_FIELD_FRACTION = 0.05
_WORD_OR_NUMBER = re.compile(r"[\w.+-]{1,32}|\W?\d(?:\d|[^\w\s]){0,31}")


def create_schema(
    rows: Sequence[Row],
    source_name: str,
    base_schema: Schema | None,
    target: str,
    singular: Sequence[str],
    text: Sequence[str],
    ignore: Sequence[str],
) -> Schema:
    """Validate the column options, and return a schema with which `rows` can be read.

    It is `base_schema` with the ignored columns added or, if there is none, a schema with a text
    field for each column. `infer_fields` completes the latter.
    """
    if base_schema and (singular or text):
        raise LpnError("the fields of an existing model cannot be made singular or text")
    ignored, target_key = tuple(map(normalize_name, ignore)), normalize_name(target)
    columns = _list_columns(rows, {target_key, *ignored})
    roles = {target_key: "the target"}
    for role, names in (("singular", singular), ("text", text), ("ignored", ignore)):
        for name in names:
            if normalize_name(name) not in columns:
                raise LpnError(format_unknown_name("column", name, columns))
            if (other_role := roles.setdefault(normalize_name(name), role)) != role:
                raise LpnError(f"column {name!r} cannot be both {other_role} and {role}")
    if base_schema:
        if conflicts := set(ignored) & set(base_schema.names):
            raise LpnError(f"{min(conflicts)!r} is a field of the model, and cannot be ignored")
        return replace(base_schema, ignored=(*base_schema.ignored, *ignored))

    names = [name for name in columns if name not in (target_key, *ignored)]
    if target_key not in columns:
        raise LpnError(f"{source_name}: {format_unknown_name('target column', target, columns)}")
    if "" in names:
        raise LpnError(f"{source_name}: a column has no name")
    if not 1 <= len(names) <= MAX_FIELDS:
        raise LpnError(
            f"{source_name}: there must be 1 to {MAX_FIELDS} columns besides {target!r}, "
            f"not {len(names):,}"
        )
    return Schema(tuple(map(Field, names)), target=target_key, ignored=ignored)


def infer_fields(
    schema: Schema, examples: Sequence[Example], singular: Sequence[str], text: Sequence[str]
) -> Schema:
    """Return `schema` with each field's kind and rewrites. `singular` and `text` override kinds."""
    fields = []
    for index, name in enumerate(schema.names):
        pairs = [(value, code) for values, code in examples if (value := values[index].strip())]
        kind = "text" if name in map(normalize_name, text) else _infer_kind(pairs)
        kind = "singular" if name in map(normalize_name, singular) else kind
        is_integer = pairs and all(re.fullmatch(r"-?\d+", value) for value, _ in pairs)
        fields.append(Field(name, kind, (WHOLE_NUMBER,) if is_integer else ()))
    return replace(schema, fields=tuple(fields))


def infer_language(examples: Sequence[Example]) -> Language:
    """Return the language of the code, independently of the order of `examples`."""
    return guess_language(sorted(example.code for example in examples))


def describe_schema(
    schema: Schema, examples: Sequence[Example], ignore: Sequence[str]
) -> Iterator[str]:
    """Yield the lines that `train` prints about a schema."""
    for kind in ("singular", "text"):
        if names := [field.name for field in schema.fields if field.kind == kind]:
            yield f"{kind.capitalize()} fields: {', '.join(names)}"
    if ignore:
        yield f"Ignored columns: {', '.join(ignore)}"
    for index, name in enumerate(schema.names):
        value_count = sum(bool(example.values[index].strip()) for example in examples)
        if value_count < _SPARSE_FIELD_FRACTION * len(examples):
            yield f"Field {name!r} has a value in only {value_count:,} of {len(examples):,} rows"
    yield f"Target: {schema.target} (language: {schema.language})"


def _list_columns(rows: Sequence[Row], leaf_names: set[str]) -> list[str]:
    """Return the normalized dotted name of every column, in order of first appearance."""
    has_value: dict[str, bool] = {}
    for row in rows:
        for name, value in flatten_record(row.record, leaf_names):
            key = normalize_name(name)
            has_value[key] = has_value.get(key, False) or value is not None
    # A null in place of a nested object is not a column.
    return [key for key in has_value if has_value[key] or not is_parent_column(key, has_value)]


def _infer_kind(pairs: Sequence[tuple[str, str]]) -> Literal["singular", "text"]:
    """Singular if nearly every value is a word, a number, or spaceless and found in its code."""
    singular_count = sum(
        bool(_WORD_OR_NUMBER.fullmatch(value)) or (len(value.split()) == 1 and value in code)
        for value, code in pairs
    )
    return "singular" if singular_count >= _MIN_SINGULAR_FRACTION * len(pairs) else "text"
