"""Reads the table of an Excel workbook."""

import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from lpn_tf.core.errors import LpnError, LpnWarning
from lpn_tf.core.value_formatting import InvalidValue
from lpn_tf.data.readers import header
from lpn_tf.data.readers.header import CellRow
from lpn_tf.data.readers.row import FilePath, Row


def read_xlsx_rows(path: FilePath, expected: Sequence[str]) -> Iterator[Row]:
    """Yield the rows of the visible worksheet whose header has the most `expected` names."""
    sheets = _read_sheets(path)
    headers = {
        title: row
        for title, rows in sheets.items()
        if (row := header.find_header(rows[: header.HEADER_SEARCH_ROWS], expected))
    }
    if not headers:
        rows = [row for rows in sheets.values() for row in rows[: header.HEADER_SEARCH_ROWS]]
        raise header.create_missing_header_error(str(path), "row", rows, expected)
    title = max(headers, key=lambda key: len(set(headers[key].names).intersection(expected)))
    if other_titles := [repr(key) for key in headers if key != title]:
        message = f"{path}: only sheet {title!r} is read, not {', '.join(other_titles)}"
        warnings.warn(message, LpnWarning, stacklevel=1)
    start, rows = headers[title].number - 1, sheets[title]
    last_number = max(row.number for row in rows if row.cells)
    empty_numbers = [str(row.number) for row in rows[start:last_number] if not row.cells]
    if empty_numbers and len(headers[title].names) > 1:
        message = f"{path}: empty rows are skipped: {', '.join(empty_numbers)}"
        warnings.warn(message, LpnWarning, stacklevel=1)
    return header.map_cells_to_columns(iter(rows[start:]), f"{path}, row", expected, rows[:start])


def _read_sheets(path: FilePath) -> dict[str, list[CellRow]]:
    """Return the rows of each visible worksheet, by its title."""
    import openpyxl

    # openpyxl warns about each feature that it does not load, such as data validation.
    with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            # openpyxl loads either the cached results or the formulas.
            results, formulas = (
                openpyxl.load_workbook(file, read_only=True, data_only=data_only)
                for data_only in (True, False)
            )
            return {
                sheet.title: list(_read_sheet(sheet, formulas[sheet.title]))
                for sheet in results.worksheets
                if sheet.sheet_state == "visible"
            }
        except Exception as error:  # The ZIP and XML parsers have no common exception class.
            raise LpnError(f"{path}: not a readable .xlsx workbook ({error})") from error


def _read_sheet(results: Any, formulas: Any) -> Iterator[CellRow]:
    # Some writers declare dimensions that are too small, which would truncate the sheet.
    results.reset_dimensions()
    formulas.reset_dimensions()
    for number, pair in enumerate(zip(results.rows, formulas.rows, strict=True), 1):
        cells = [_convert_cell(*cell_pair) for cell_pair in zip(*pair, strict=True)]
        yield CellRow(number, cells if any(str(cell).strip() for cell in cells) else [])


def _convert_cell(cell: Any, formula_cell: Any) -> Any:
    """Return the value of a cell, with "" for an empty one."""
    if cell.data_type == "e":
        return InvalidValue(f"the cell has the error {cell.value}")
    if cell.value is None:
        if formula_cell.data_type == "f" and cell.data_type != "str":
            return InvalidValue(
                "the cell has a formula without a cached result; "
                "save the workbook in a spreadsheet program, or store the cell as text"
            )
        return ""
    if isinstance(cell.value, str):
        return re.sub(r"(?:_x000D_|\r)\n?", "\n", cell.value)
    if cell.data_type == "n":
        return _format_number(cell.value, cell.number_format or "")
    return cell.value


def _format_number(value: float, number_format: str) -> str:
    """Apply the zero padding and percent sign of `number_format`, without rounding to it."""
    match = re.fullmatch(r"(0+)(?:\.(0+))?(%?)", number_format)
    integer_zeros, fraction_zeros, percent = match.groups("") if match else ("", "", "")
    value *= 100 if percent else 1
    text = str(value) if isinstance(value, int) else f"{value:.15g}"  # Excel's precision.
    if "e" in text:
        return text + percent
    integer, _, fraction = text.partition(".")
    integer = integer.zfill(len(integer_zeros) + (value < 0))
    return f"{integer}.{fraction.ljust(len(fraction_zeros), '0')}".removesuffix(".") + percent
