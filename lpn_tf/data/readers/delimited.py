"""Reads CSV and TSV files. Every cell keeps its original text."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from lpn_tf.core.errors import LpnError, LpnWarning
from lpn_tf.data.readers import header
from lpn_tf.data.readers.header import CellRow
from lpn_tf.data.readers.row import FilePath, Row
from lpn_tf.data.readers.text import NUL_ERROR, read_lines

_QUOTE_ERROR = 'a quote is not closed at the end of its cell; inside quotes, write " as ""'


def read_delimited_rows(
    path: FilePath, expected: Sequence[str], delimiters: str, encoding: str | None
) -> Iterator[Row]:
    """Yield the rows of a file.

    Args:
        path: The file.
        expected: Normalized column names, of which the header must have at least one.
        delimiters: The candidate delimiters. The first wins a tie, as in a file of one column.
        encoding: The text encoding, if it is not UTF-8.
    """
    # An oversized cell must fail its own row, not the parser. The limit is process-wide.
    csv.field_size_limit(2**31 - 1)
    label, lines = f"{path}, line", read_lines(path, encoding)
    head = list(islice(lines, header.HEADER_SEARCH_ROWS))
    if not "".join(head).strip():
        raise LpnError(f"{path}: the file is empty")
    if declaration := re.fullmatch(r'"?sep=([^"\n])"?[,;\t]*\n', head[0], re.IGNORECASE):
        head[0], delimiters = "\n", declaration[1]
    delimiter, start = _detect_delimiter(head, str(path), expected, delimiters)
    is_quoted = delimiter != "\t" or _is_quoted_tsv(
        islice(read_lines(path, encoding), start, None), str(path)
    )
    parsed_rows = _parse_rows(
        chain(head[start:], lines),
        start + 1,
        delimiter,
        is_quoted=is_quoted,
        has_padding=_has_padding(head[start:], delimiter),
    )
    rows = _validate_rows(parsed_rows, label, delimiter)
    return header.map_cells_to_columns(rows, label, expected, _preview(head[:start], delimiter))


def _detect_delimiter(
    head: list[str], name: str, expected: Sequence[str], delimiters: str
) -> tuple[str, int]:
    """Return the delimiter whose header has the most expected names, and that line's index."""
    previews = {delimiter: list(_preview(head, delimiter)) for delimiter in delimiters}
    headers = {
        delimiter: row
        for delimiter, rows in previews.items()
        if (row := header.find_header(rows, expected))
    }
    if not headers:
        first_rows = (row for rows in previews.values() for row in [r for r in rows if r.names][:1])
        raise header.create_missing_header_error(name, "line", first_rows, expected)

    def rank_delimiter(delimiter: str) -> tuple[int, bool, int]:
        row = headers[delimiter]
        return len(set(row.names).intersection(expected)), len(row.names) > 1, -row.number

    delimiter = max(headers, key=rank_delimiter)
    return delimiter, headers[delimiter].number - 1


def _preview(lines: list[str], delimiter: str) -> Iterator[CellRow]:
    """Parse `lines` leniently, since `delimiter` may be the wrong one."""
    reader, number = csv.reader(lines, delimiter=delimiter), 1
    with suppress(csv.Error):
        for cells in reader:
            yield CellRow(number, cells)
            number = reader.line_num + 1


def _has_padding(lines: list[str], delimiter: str) -> bool:
    """Return whether the header and the first row have a space after every delimiter."""
    pattern = re.compile(f"{re.escape(delimiter)}([^{re.escape(delimiter)}\n])")
    # Delimiters after a quote may be part of a value.
    prefixes = [line.partition('"')[0] for line in lines if line.strip(f"{delimiter} \n")]
    return all(set(pattern.findall(prefix)) == {" "} for prefix in prefixes[:2])


def _is_quoted_tsv(lines: Iterable[str], name: str) -> bool:
    """Return whether quotes enclose cells, as CSV writers use them, or are part of the values.

    Both conventions are common. A writer escapes every quote, and encloses only cells that have a
    special character, unless it also encloses the header.
    """
    rows = _parse_rows(lines, 1, "\t", is_quoted=True, has_padding=False)
    header_row, header_lines = next(rows)
    if '"' in header_lines[0]:
        return True
    has_bare_quote = has_escaped_quote = has_unneeded_quotes = False
    ambiguous_cell = None
    for row, row_lines in rows:
        source = "\t" + "".join(row_lines).removesuffix("\n") + "\t"
        if '"' not in source:
            continue
        has_header_width = all(line.count("\t") == len(header_row.cells) - 1 for line in row_lines)
        if not has_header_width and len(row.cells) == len(header_row.cells):
            return True  # A cell has a tab or a line break.
        has_bare_quote |= bool(row.error)
        for cell in row.cells:
            if '\t"' + cell.replace('"', '""') + '"\t' not in source:
                has_bare_quote |= '"' in cell
            elif '"' in cell and not cell[0] == cell[-1] == '"':
                has_escaped_quote = True
            elif re.search("\n[^\t\n]+\t", cell):
                has_bare_quote = True  # An unpaired quote has joined rows that are each complete.
            elif re.search('[",\n]', cell) or len(row.cells) == 1 > len(cell):
                ambiguous_cell = cell  # Excel encloses a cell with a comma; """a""" is also code.
            else:
                has_unneeded_quotes = True
    if has_escaped_quote and has_bare_quote:
        raise LpnError(
            f"{name}: double quotes are escaped in some cells and unescaped in others, "
            "which is ambiguous; save the file as CSV or JSON Lines"
        )
    if has_escaped_quote or has_bare_quote or has_unneeded_quotes:
        return has_escaped_quote
    if ambiguous_cell:
        message = (
            f"{name}: the quotes around {ambiguous_cell[:40]!r} are read as cell delimiters; "
            "if they are part of the value, save the file as CSV or JSON Lines"
        )
        warnings.warn(message, LpnWarning, stacklevel=1)
    return True


def _parse_rows(
    lines: Iterable[str], number: int, delimiter: str, *, is_quoted: bool, has_padding: bool
) -> Iterator[tuple[CellRow, list[str]]]:
    """Yield each row with its source lines. `number` is the number of the first line."""
    consumed_lines: list[str] = []

    def record_lines() -> Iterator[str]:
        for line in lines:
            consumed_lines.append(line)
            yield line

    reader = csv.reader(
        record_lines(),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        skipinitialspace=has_padding,
        strict=True,
    )
    while True:
        try:
            row = CellRow(number, next(reader))
        except StopIteration:
            return
        except csv.Error:
            row = CellRow(number, [], _QUOTE_ERROR)
        yield row, consumed_lines.copy()
        number += len(consumed_lines)
        consumed_lines.clear()


def _validate_rows(
    rows: Iterable[tuple[CellRow, list[str]]], label: str, delimiter: str
) -> Iterator[CellRow]:
    """Set the `error` of each row whose cell count differs from that of the first, the header."""
    min_width = max_width = 0
    for row, lines in rows:
        if row.error and len(lines) > 1:  # The start of the next row is unknown.
            raise LpnError(f"{label} {row.number}: {row.error}")
        if not max_width:
            max_width = len(row.cells)
            min_width = max((n for n, cell in enumerate(row.cells, 1) if cell.strip()), default=0)
        if "\0" in "".join(lines):
            row = row._replace(error=NUL_ERROR)
        elif len(row.cells) == 1 and not lines[0].strip():
            row = row._replace(cells=[])
        elif "".join(row.cells).strip() and not min_width <= len(row.cells) <= max_width:
            row = row._replace(
                error=f"expected {max_width} cells as in the header, found {len(row.cells)}; "
                f"a value that holds {delimiter!r} or a line break needs double quotes"
            )
        yield row
