"""Decodes text files, and reads line-aligned source and target files."""

import codecs
import io
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from lpn_tf.core.errors import LpnError
from lpn_tf.data.readers.row import FilePath, Row

NUL_ERROR = "there is a NUL byte"
_BOM_ENCODINGS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",  # Before UTF-16, whose byte-order mark is a prefix of it.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_ENCODING_HINT = "name the file's encoding with --encoding (such as cp1252), or save it as UTF-8"


def get_source_name(path: FilePath) -> str:
    """Return the name of `path` in messages."""
    return "standard input" if str(path) == "-" else str(path)


def read_lines(path: FilePath, encoding: str | None) -> Iterator[str]:
    """Yield the lines of a file, or of standard input for "-", with "\\n" as the line ending.

    A byte-order mark takes precedence over `encoding`, whose default is UTF-8.
    """
    name = get_source_name(path)
    with ExitStack() as stack:
        stream: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
        prefix = stream.peek(4)
        detected = (value for bom, value in _BOM_ENCODINGS.items() if prefix.startswith(bom))
        encoding = next(detected, encoding or "UTF-8")
        try:
            # Undecodable bytes become surrogates, so that the error can name their line.
            text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
        except LookupError:
            raise LpnError(f"--encoding {encoding!r} is not a known text encoding") from None
        stack.callback(lambda: stream.closed or text.detach())  # Leaves standard input open.
        try:
            for number, line in enumerate(text, 1):
                # NUL bytes in the first line indicate UTF-16 without a byte-order mark.
                if re.search("[\udc80-\udcff]", line) or (number == 1 and "\0" in line):
                    raise LpnError(
                        f"{name}, line {number}: the encoding is not {encoding}; {_ENCODING_HINT}"
                    )
                yield line
        except UnicodeError:
            raise LpnError(f"{name}: the encoding is not {encoding}; {_ENCODING_HINT}") from None


def read_text_rows(path: FilePath, field: str, encoding: str | None) -> Iterator[Row]:
    """Yield each line as the value of `field`. Blank lines at the end of the file are not rows."""
    label, last_number = f"{get_source_name(path)}, line", 0
    for number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip():
            yield from (Row(label, blank, {}) for blank in range(last_number + 1, number))
            error = NUL_ERROR if "\0" in line else ""
            yield Row(label, number, {field: line.removesuffix("\n")}, error)
            last_number = number


def read_parallel_rows(
    source_path: FilePath, target_path: FilePath, field: str, target: str, encoding: str | None
) -> Iterator[Row]:
    """Yield line n of `source_path` as `field`, with line n of `target_path` as `target`."""
    source_rows = list(read_text_rows(source_path, field, encoding))
    target_rows = list(read_text_rows(target_path, target, encoding))
    if len(source_rows) != len(target_rows):
        raise LpnError(
            f"{get_source_name(source_path)} has {len(source_rows):,} lines and "
            f"{get_source_name(target_path)} has {len(target_rows):,}; they must be line-aligned"
        )
    for source_row, target_row in zip(source_rows, target_rows, strict=True):
        record = {**source_row.record, **target_row.record}
        yield source_row._replace(record=record, error=source_row.error or target_row.error)
