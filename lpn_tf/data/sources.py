"""Loads corpora, examples and records from a named dataset, a file, or rows in memory."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, TypeIs, get_args

from lpn_tf.core.errors import LpnError, LpnWarning, UnknownFieldError
from lpn_tf.core.schema import (
    Corpus,
    Example,
    InvalidRecord,
    Language,
    Schema,
    Values,
    format_unknown_name,
    is_parent_column,
    normalize_name,
)
from lpn_tf.data import datasets, schema_inference
from lpn_tf.data.dev_split import split_examples
from lpn_tf.data.readers.files import is_json_file, read_file_rows
from lpn_tf.data.readers.memory import is_tf_dataset, read_memory_rows
from lpn_tf.data.readers.row import FilePath, Row
from lpn_tf.data.readers.text import get_source_name

Data = FilePath | Iterable[Any]
"""A path, or records in memory: mappings, (record, code) pairs, a DataFrame or a dataset."""

_SPLIT_NAMES = ("train", "dev", "test")
_MEMORY_SOURCE_NAME = "records"


def load_corpus(
    data: Data, manual_dir: Path | None = None, schema: Schema | None = None, **options: Any
) -> Corpus:
    """Load training data, converted to `schema` if one is given.

    `options` are the arguments of `load_table`. Those that are None or empty keep their defaults.
    """
    options = {
        name: value
        for name, value in options.items()
        if not (value is None or value is False or (isinstance(value, tuple | str) and not value))
    }
    if not _is_dataset_name(data):
        return load_table(data, schema=schema, **options)
    corpus = datasets.load_dataset(str(data), manual_dir)
    if unsupported := [name for name, value in options.items() if name == "dev" or value]:
        option = unsupported[0].replace("_", "-")
        raise LpnError(f"--{option} is for files, and {data} is a dataset")
    if schema is None or schema.names == corpus.schema.names:
        return replace(corpus, schema=schema or corpus.schema)

    def convert_example(example: Example) -> Example:
        record = dict(zip(corpus.schema.names, example.values, strict=True))
        return Example(schema.values(record, f"{data} does not fit the model"), example.code)

    splits = {name: list(map(convert_example, split)) for name, split in corpus.splits.items()}
    return replace(corpus, schema=schema, splits=splits)


def load_table(
    data: Data,
    *,
    schema: Schema | None = None,
    target: str = "code",
    target_file: FilePath | None = None,
    dev: Data | None = None,
    dev_fraction: float = 0.1,
    singular: Sequence[str] = (),
    text: Sequence[str] = (),
    ignore: Sequence[str] = (),
    language: Language | None = None,
    encoding: str | None = None,
    skip_invalid: bool = False,
) -> Corpus:
    """Read a file or rows in memory as the splits `train` and `dev`, with notes on the schema.

    Args:
        data: The rows.
        schema: An existing model's schema, to use instead of inferring one.
        target: The column that holds the code. The default also finds the target of `schema`.
        target_file: A text file whose lines are the code for the lines of `data`.
        dev: Rows to use as the dev split, instead of holding rows out.
        dev_fraction: The fraction of rows to hold out. With 0, the dev split is empty.
        singular: Columns to treat as singular fields.
        text: Columns to treat as text fields.
        ignore: Columns to omit.
        language: The language of the code, instead of the inferred one or that of `schema`.
        encoding: The encoding of text files without a byte-order mark, if it is not UTF-8.
        skip_invalid: Whether to omit invalid rows with a warning, instead of raising.
    """
    if not 0 <= dev_fraction < 1:
        raise LpnError(f"dev_fraction must be at least 0 and less than 1, not {dev_fraction}")
    if language not in (None, *get_args(Language)):
        raise LpnError(format_unknown_name("language", str(language), get_args(Language)))
    if schema and target != "code":
        schema = replace(schema, target=target)
    name = _get_data_name(data)
    rows = list(
        _read_rows(data, schema, schema.target if schema else target, target_file, encoding)
    )
    if not any(row.record for row in rows):
        raise LpnError(_format_row_errors(rows) or f"{name}: there are no rows")

    dataset_schema = None
    if not (schema or _is_path(data) or singular or text or ignore or target != "code"):
        dataset_schema, rows = datasets.match_tfds_rows(rows, is_tf_dataset(data))
    base_schema = schema or dataset_schema
    schema = schema_inference.create_schema(rows, name, base_schema, target, singular, text, ignore)
    examples = _convert_to_examples(rows, schema, name, skip_invalid)
    if not base_schema:
        schema = schema_inference.infer_fields(schema, examples, singular, text)
        language = language or schema_inference.infer_language(examples)
    schema = replace(schema, language=language or schema.language)

    if dev is None:
        train, dev_examples = split_examples(examples, dev_fraction)
        dev_source = "held out" if dev_examples else "none could be held out"
    else:
        train = examples
        dev_examples = read_examples(dev, schema, encoding=encoding, skip_invalid=skip_invalid)
        dev_source = f"from {_get_data_name(dev)}"
    notes = (
        *schema_inference.describe_schema(schema, examples, ignore),
        f"Rows: {len(train):,} train, {len(dev_examples):,} dev ({dev_source})",
    )
    return Corpus(Path(name).stem, schema, {"train": train, "dev": dev_examples}, notes)


def load_split(
    data: Data, split: str, schema: Schema, manual_dir: Path | None, **options: Any
) -> list[Example]:
    """Return one split of a named dataset, or all rows. `options` are those of `read_examples`."""
    if not _is_dataset_name(data):
        if split != "test":
            raise LpnError(f"{_get_data_name(data)} is scored whole; it has no {split!r} split")
        return read_examples(data, schema, **options)
    split = "dev" if split == "validation" else split
    if split not in _SPLIT_NAMES:
        raise LpnError(format_unknown_name("split", split, _SPLIT_NAMES))
    return load_corpus(data, manual_dir, schema, **options).splits[split]


def read_examples(
    data: Data,
    schema: Schema,
    *,
    target_file: FilePath | None = None,
    encoding: str | None = None,
    skip_invalid: bool = False,
) -> list[Example]:
    """Return every row as an example of `schema`. The error names all invalid rows."""
    rows = _read_rows(data, schema, schema.target, target_file, encoding)
    return _convert_to_examples(rows, schema, _get_data_name(data), skip_invalid)


def stream_examples(
    data: Data, schema: Schema, *, encoding: str | None = None
) -> Iterator[Example]:
    """Yield one example for each row, in constant memory. The first invalid row raises."""
    for row in _read_rows(data, schema, schema.target, None, encoding):
        yield schema.example(row.get_record(), row.location)


def read_records(
    data: Data, schema: Schema, *, encoding: str | None = None
) -> Iterator[Values | InvalidRecord]:
    """Yield the values of each row, or an `InvalidRecord` if it has an invalid value.

    An unknown field name raises, except in a JSON file, where it may affect only one row.
    """
    for row in _read_rows(data, schema, None, None, encoding):
        try:
            yield schema.values(row.get_record(), row.location)
        except LpnError as error:
            if isinstance(error, UnknownFieldError) and not (_is_path(data) and is_json_file(data)):
                raise
            yield InvalidRecord(str(error))


def _is_path(data: Data) -> TypeIs[FilePath]:
    return isinstance(data, str | PathLike)


def _is_dataset_name(data: Data) -> bool:
    """No dataset has a dot in its name."""
    return _is_path(data) and not (str(data) == "-" or Path(data).suffix or Path(data).is_file())


def _get_data_name(data: Data) -> str:
    return get_source_name(data) if _is_path(data) else _MEMORY_SOURCE_NAME


def _read_rows(
    data: Data,
    schema: Schema | None,
    target: str | None,
    target_file: FilePath | None,
    encoding: str | None,
) -> Iterator[Row]:
    """Yield the rows of `data`, without the extra columns that `schema` tolerates."""
    fields = schema.names if schema else ()
    if _is_path(data):
        rows = read_file_rows(data, fields, target, target_file=target_file, encoding=encoding)
        return _drop_extra_columns(rows, schema, get_source_name(data)) if schema else rows
    if target_file is not None:
        raise LpnError("target_file requires `data` to be a text file, not rows in memory")
    rows = read_memory_rows(data, fields, schema.target if schema else target or "code")
    if schema is None:
        return rows
    metadata_features = datasets.METADATA_FEATURES - schema.columns
    return (row.drop_columns(metadata_features) for row in rows)


def _drop_extra_columns(rows: Iterable[Row], schema: Schema, name: str) -> Iterator[Row]:
    """Drop the unknown columns of rows that have every field, since none can be a misspelling."""
    fields = set(map(normalize_name, schema.names))
    reported_columns: set[str] = set()
    for row in rows:
        columns = {normalize_name(column): column for column in row.record}
        if fields <= columns.keys():
            extra_columns = {
                column
                for key, column in columns.items()
                if key not in schema.columns and not is_parent_column(key, schema.columns)
            }
            for column in sorted(extra_columns - reported_columns):
                message = f"{name}: column {column!r} is not a field of the model, and is ignored"
                warnings.warn(message, LpnWarning, stacklevel=1)
            reported_columns |= extra_columns
            row = row.drop_columns(extra_columns)
        yield row


def _convert_to_examples(
    rows: Iterable[Row], schema: Schema, name: str, skip_invalid: bool
) -> list[Example]:
    examples, invalid_rows = [], []
    for row in rows:
        if not (row.record or row.error):
            continue
        try:
            example = schema.example(row.get_record(), row.location)
            if not example.code.strip():
                raise LpnError(f"{row.location}: {schema.target!r} is empty")
            examples.append(example)
        except LpnError as error:
            invalid_rows.append(row._replace(error=str(error).removeprefix(row.location)))
    if message := _format_row_errors(invalid_rows):
        if not examples:
            raise LpnError(message)
        if not skip_invalid:
            raise LpnError(f"{message}; correct these rows, or omit them with --skip-invalid")
        total = len(examples) + len(invalid_rows)
        message = f"skipped {len(invalid_rows):,} of {total:,} rows: {message}"
        warnings.warn(message, LpnWarning, stacklevel=1)
    if not examples:
        raise LpnError(f"{name}: there are no rows")
    return examples


def _format_row_errors(rows: Sequence[Row]) -> str:
    """Return one line that names every row with an error, grouping rows by their error."""
    numbers_by_error: Mapping[str, list[int]] = defaultdict(list)
    for row in rows:
        if row.error:
            numbers_by_error[row.error.lstrip(":, ")].append(row.number)
    messages = []
    for error, numbers in numbers_by_error.items():
        ranges = []
        for _, group in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
            run = [str(number) for _, number in group]
            ranges += [f"{run[0]}-{run[-1]}"] if len(run) > 2 else run
        messages.append(f"{rows[0].label}{'s' * (len(numbers) > 1)} {', '.join(ranges)}: {error}")
    return "; ".join(messages)
