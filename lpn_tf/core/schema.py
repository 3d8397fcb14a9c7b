"""Schemas, records, examples and corpora, with their size limits."""

import difflib
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from lpn_tf.core.errors import LpnError, UnknownFieldError
from lpn_tf.core.value_formatting import MAX_NESTING_DEPTH, format_code, format_value

MAX_FIELDS = 128
MAX_RECORD_BYTES = 4_096
MAX_CODE_BYTES = 16_384

WHOLE_NUMBER = (r"^(-?\d+)\.0+$", r"\1")
"""The rewrite for an integer field, whose values spreadsheets and pandas can write as 3.0."""

Language = Literal["python", "java", "json", "sql", "shell", "yaml", "text"]
Values = tuple[str, ...]
"""One string per field, in the schema's order, with "" for an absent value."""


class Example(NamedTuple):
    """A record and its code."""

    values: Values
    code: str


@dataclass(frozen=True)
class InvalidRecord:
    """Replaces the `Values` of an unreadable row, so that outputs stay aligned with the input."""

    error: str


@dataclass(frozen=True)
class Field:
    """One named input.

    Attributes:
        name: Its name in records and in the export's signature.
        kind: A singular field holds one value; a text field holds words.
        rewrites: (RE2 pattern, replacement) pairs that the model applies in order, to
            normalize equivalent forms of a value.
        lower: Whether the model lowercases it, because its dataset has only lower case.
    """

    name: str
    kind: Literal["singular", "text"] = "text"
    rewrites: tuple[tuple[str, str], ...] = ()
    # Excluded from the repr, whose hash identifies a run: it changes no training example.
    lower: bool = field(default=False, repr=False)


@dataclass(frozen=True)
class Schema:
    """The fields of a task, its code's language and column, and the columns that it ignores."""

    fields: tuple[Field, ...]
    language: Language = "text"
    target: str = "code"
    ignored: tuple[str, ...] = ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields)

    @cached_property
    def _field_indices(self) -> dict[str, int]:
        return {normalize_name(name): index for index, name in enumerate(self.names)}

    @cached_property
    def columns(self) -> frozenset[str]:
        """The normalized names of the fields, the target and the ignored columns."""
        return frozenset((*self._field_indices, normalize_name(self.target), "code", *self.ignored))

    def values(self, record: Mapping[str, Any], where: str = "record") -> Values:
        """Validate `record` and return its values in field order. The target is ignored.

        Args:
            record: Values by field name. Nested mappings supply fields with dotted names.
            where: The location of the record, which prefixes error messages.
        """
        if not isinstance(record, Mapping):
            raise LpnError(f"{where}: expected an object that maps field names to values")
        texts: dict[int, str] = {}
        for name, value in flatten_record(record, self.columns):
            key = normalize_name(name)
            index = self._field_indices.get(key)
            if index in texts:
                raise LpnError(f"{where}: field {name!r} is given twice")
            if index is not None:
                texts[index] = format_value(value, f"{where}, field {name!r}")
            elif key not in self.columns and (
                value is not None or not is_parent_column(key, self.columns)
            ):
                message = format_unknown_name("field", name, self.names)
                raise UnknownFieldError(f"{where}: {message}")
        values = tuple(texts.get(index, "") for index in range(len(self.fields)))
        sizes = [len(value.encode()) for value in values]
        if sum(sizes) > MAX_RECORD_BYTES:
            raise LpnError(
                f"{where}: field {self.names[sizes.index(max(sizes))]!r} brings the record to "
                f"{sum(sizes):,} bytes, over the limit of {MAX_RECORD_BYTES:,}"
            )
        return values

    def example(self, record: Mapping[str, Any], where: str = "record") -> Example:
        """Return the `values` of a record together with its code."""
        values = self.values(record, where)
        by_key = {normalize_name(k): value for k, value in flatten_record(record, self.columns)}
        code = by_key.get(normalize_name(self.target))
        if code is None and "code" not in self._field_indices:
            code = by_key.get("code")
        if code is None:
            raise LpnError(f"{where}: there is no {self.target!r} value")
        code = format_code(code, f"{where}, {self.target!r}")
        if len(code.encode()) > MAX_CODE_BYTES:
            raise LpnError(
                f"{where}: {self.target!r} is over the limit of {MAX_CODE_BYTES:,} bytes"
            )
        return Example(values, code)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Schema:
        """Invert `dataclasses.asdict`."""
        fields = tuple(
            Field(f["name"], f["kind"], tuple((a, b) for a, b in f["rewrites"]), f["lower"])
            for f in data["fields"]
        )
        return cls(fields, data["language"], data["target"], tuple(data["ignored"]))


@dataclass(frozen=True)
class Corpus:
    """A task's examples by split, with notes on their source and the inferred schema."""

    name: str
    schema: Schema
    splits: Mapping[str, list[Example]]
    notes: tuple[str, ...] = ()

    def without_dev(self) -> Corpus:
        """Return a copy with the dev examples moved to the training split."""
        merged = {"train": self.splits["train"] + self.splits["dev"], "dev": []}
        return replace(self, splits={**self.splits, **merged})


def subsample_examples(examples: Sequence[Example], max_characters: int) -> Sequence[Example]:
    """Return evenly spaced examples with at most about `max_characters` of code in total."""
    return examples[:: sum(len(example.code) for example in examples) // max_characters + 1]


def normalize_name(name: str) -> str:
    """Return `name` case-folded, with spaces and hyphens replaced by underscores."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def flatten_record(
    record: Mapping[str, Any], leaf_names: Container[str], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    """Yield (dotted name, value) pairs. Mappings named in `leaf_names` are not expanded."""
    for key, value in record.items():
        name = f"{prefix}{key}"
        is_expandable = isinstance(value, Mapping) and name.count(".") < MAX_NESTING_DEPTH
        if is_expandable and normalize_name(name) not in leaf_names:
            yield from flatten_record(value, leaf_names, f"{name}.")
        else:
            yield name, value


def is_parent_column(name: str, columns: Iterable[str]) -> bool:
    """Return whether one of the dotted names in `columns` is nested under `name`."""
    return any(column.startswith(f"{name}.") for column in columns)


def format_unknown_name(kind: str, name: str, known_names: Iterable[str]) -> str:
    """Return the message for a name that is not in `known_names`, with the closest match."""
    by_key = {normalize_name(option): option for option in known_names}
    close = difflib.get_close_matches(normalize_name(name), by_key, n=1)
    hint = f"did you mean {by_key[close[0]]!r}?" if close else f"use {', '.join(by_key.values())}"
    return f"unknown {kind} {name!r}; {hint}"
