"""Finds the header of a CSV file or a worksheet, and maps the cells below it to its columns."""

import difflib
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby, takewhile
from typing import Any, NamedTuple

from lpn_tf.core.errors import LpnError, LpnWarning
from lpn_tf.core.schema import normalize_name
from lpn_tf.data.readers.row import Row

HEADER_SEARCH_ROWS = 50
PANDAS_INDEX_PATTERN = re.compile(r"Unnamed: 0(?:\.\d+)?|__index_level_\d+__")
_COLUMN_NAME_PATTERN = re.compile(r"[^\W\d][\w. ]*")
_MAX_METADATA_ROWS = 5


class CellRow(NamedTuple):
    """The cells of a row, with its 1-based line or row number. A blank line has no cells."""

    number: int
    cells: Sequence[Any]
    error: str = ""

    @property
    def names(self) -> list[str]:
        """The cells that are not blank, normalized as column names."""
        return [normalize_name(str(cell).strip(' "')) for cell in self.cells if str(cell).strip()]


def find_header(rows: Sequence[CellRow], expected: Collection[str]) -> CellRow | None:
    """Return the header among the first `rows` of a table, or None if there is none.

    It is the first row that consists mostly of `expected` names and has data directly below it.
    If there is no such row, it is the first row with the most `expected` names.
    """
    names = [row.names for row in rows]
    candidates = []
    for index, row in enumerate(rows):
        match_count = len(set(names[index]).intersection(expected))
        if not match_count or _is_data_row(names[index], names[:index], expected):
            continue
        below = names[index + 1] if index + 1 < len(rows) else []
        has_data = len(below) == len(names[index]) and not set(below).intersection(expected)
        if has_data and 2 * match_count > len(names[index]):
            return row
        candidates.append(((match_count, len(names[index]) > 1), row))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def create_missing_header_error(
    name: str, unit: str, rows: Iterable[CellRow], expected: Sequence[str]
) -> LpnError:
    """Return the error for a table without a header. It quotes the first of the widest `rows`."""
    row = max(rows, key=lambda row: len(row.names), default=CellRow(1, []))
    return LpnError(
        f"{name}: found no header with a column named {' or '.join(map(repr, expected))}; "
        f"{unit} {row.number} has {', '.join(map(repr, row.cells))[:200] or 'no cells'}"
    )


def map_cells_to_columns(
    rows: Iterator[CellRow], label: str, expected: Collection[str], preamble: Iterable[CellRow]
) -> Iterator[Row]:
    """Yield the records of `rows`, the first of which is the header.

    Args:
        rows: The header and the rows below it.
        label: The `Row.label` of each row.
        expected: The normalized names of the expected columns.
        preamble: The rows above the header, which are reported as skipped.
    """
    header = next(rows)
    titles = [str(cell).strip() for cell in header.cells]
    if header.error:
        raise LpnError(f"{label} {header.number}: {header.error}")
    validate_column_names(titles, f"{label} {header.number}")
    if any(row.names for row in preamble):
        message = f"{label} {header.number} is the header; the rows above it are skipped"
        warnings.warn(message, LpnWarning, stacklevel=1)
    columns = set(header.names)
    empty_rows: list[Row] = []
    follows_blank_row = False
    for row in rows:
        names = row.names
        if not names and not row.error:
            # In a table of one column, an empty cell is indistinguishable from a blank line.
            if row.cells or len(columns) == 1:
                empty_rows.append(Row(label, row.number, {}))
            if len(row.cells) == 1:  # An explicit "" is a record even at the end of the file.
                yield from empty_rows
                empty_rows.clear()
            follows_blank_row = True
            continue
        known_names = {name for name in names if name in columns or name in expected}
        if names == header.names or (
            len(known_names) > 1 and (follows_blank_row or len(known_names) == len(names))
        ):
            raise LpnError(
                f"{label} {row.number}: there is a second header ({', '.join(names)[:200]}); "
                "put each table in its own file, or merge them under one header"
            )
        yield from empty_rows
        empty_rows.clear()
        follows_blank_row = False
        yield _create_row(label, row, titles, expected)


def validate_column_names(titles: Iterable[str], location: str) -> None:
    """Raise if two of `titles` have the same normalized name."""
    for name, count in Counter(map(normalize_name, titles)).items():
        if name and count > 1:
            raise LpnError(f"{location}: column {name!r} appears twice in the header")


def _create_row(label: str, row: CellRow, titles: list[str], expected: Collection[str]) -> Row:
    if row.error:
        return Row(label, row.number, {}, row.error)
    record = {}
    for index, cell in enumerate(row.cells):
        title = titles[index] if index < len(titles) else ""
        if PANDAS_INDEX_PATTERN.fullmatch(title) and normalize_name(title) not in expected:
            continue
        if title:
            record[title] = cell
        elif index > 0 and str(cell).strip():
            error = f"column {index + 1} has a value, but no name in the header"
            return Row(label, row.number, {}, error)
        elif not re.fullmatch(r"\s*\d*", str(cell)):  # Row numbers need no warning.
            source_name = label.rpartition(",")[0]
            message = f"{source_name}: the unnamed first column is taken as an index, and ignored"
            warnings.warn(message, LpnWarning, stacklevel=1)
    return Row(label, row.number, record)


def _is_data_row(names: list[str], rows_above: list[list[str]], expected: Collection[str]) -> bool:
    """Return whether a row with an expected name belongs to a table that starts above it."""
    if any(len(row) >= max(len(names), 2) for row in takewhile(bool, reversed(rows_above))):
        return True
    if set(names).issubset(expected):
        return False
    # Above a blank row, rows of the same width are metadata or a table with a misspelt header.
    for width, group in groupby(rows_above, len):
        block = list(group)
        if width == len(names) and (
            len(block) > _MAX_METADATA_ROWS
            or (len(block) > 1 and not all(map(_COLUMN_NAME_PATTERN.fullmatch, names)))
            or any(difflib.get_close_matches(name, expected, cutoff=0.75) for name in block[0])
        ):
            return width > 1
    return False
