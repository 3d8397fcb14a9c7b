"""Selects the reader for a file by its suffix."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from lpn_tf.core.errors import LpnError
from lpn_tf.core.schema import normalize_name
from lpn_tf.data.readers.delimited import read_delimited_rows
from lpn_tf.data.readers.json_formats import read_json_document, read_json_lines
from lpn_tf.data.readers.parquet import read_parquet_rows
from lpn_tf.data.readers.row import FilePath, Row
from lpn_tf.data.readers.text import get_source_name, read_lines, read_parallel_rows, read_text_rows
from lpn_tf.data.readers.xlsx import read_xlsx_rows

TEXT_FIELD = "text"
"""The field of a model that is trained on line-aligned files."""
_DELIMITERS = {".csv": ",;\t|", ".tsv": "\t,;|"}
_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_TABLE_SUFFIXES = (*_DELIMITERS, ".jsonl", ".json", ".xlsx", ".parquet")
_TEXT_SUFFIXES = (".txt", ".src")


def is_json_file(path: FilePath) -> bool:
    """Return whether `path` is read as JSON, in which each row has its own keys."""
    return str(path) == "-" or Path(path).suffix.lower() in (".json", *_JSON_LINES_SUFFIXES)


def read_file_rows(
    path: FilePath,
    fields: Sequence[str],
    target: str | None = None,
    *,
    target_file: FilePath | None = None,
    encoding: str | None = None,
) -> Iterator[Row]:
    """Yield the rows of a file as they are read.

    Args:
        path: A table, a text file with one value a line, or "-" for JSON Lines on standard input.
        fields: The expected fields, which are empty if the schema is not yet known.
        target: The expected target column, if the rows must have their code.
        target_file: A text file whose lines are the code for the lines of `path`.
        encoding: The encoding of text without a byte-order mark, if it is not UTF-8.
    """
    name, suffix = get_source_name(path), Path(path).suffix.lower()
    expected = [normalize_name(column) for column in (*fields, target) if column is not None]
    try:
        if target_file is not None:
            if suffix in (*_TABLE_SUFFIXES, *_JSON_LINES_SUFFIXES) or len(fields) > 1:
                raise LpnError(
                    f"{name}: --target-file requires a text file with one value a line, "
                    "for a model of one field; a table has its code in a column"
                )
            field = fields[0] if fields else TEXT_FIELD
            yield from read_parallel_rows(path, target_file, field, target or "code", encoding)
        elif suffix == ".json":
            yield from read_json_document(list(read_lines(path, encoding)), name, expected)
        elif is_json_file(path):
            yield from read_json_lines(read_lines(path, encoding), name)
        elif suffix in _DELIMITERS:
            yield from read_delimited_rows(path, expected, _DELIMITERS[suffix], encoding)
        elif suffix == ".xlsx":
            yield from read_xlsx_rows(path, expected)
        elif suffix == ".parquet":
            yield from read_parquet_rows(path)
        elif len(expected) == len(fields) == 1 and (
            suffix in _TEXT_SUFFIXES or fields[0] == TEXT_FIELD
        ):
            yield from read_text_rows(path, fields[0], encoding)
        else:
            open(path, "rb").close()  # A missing file is the more useful error.
            raise LpnError(
                f"{name}: cannot read {suffix or 'such'} files; save it as "
                f"{', '.join(_TABLE_SUFFIXES)}"
                + (", or give the code for its lines with --target-file" if target else "")
            )
    except OSError as error:
        name = os.fsdecode(error.filename or name)
        raise LpnError(f"{name}: {(error.strerror or 'cannot be read').lower()}") from None
