import datetime
import io
import json
import os
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from lpn_tf.core.errors import LpnError, LpnWarning
from lpn_tf.core.schema import Field, InvalidRecord, Schema
from lpn_tf.data.readers.files import read_file_rows
from lpn_tf.data.sources import read_records

BODY = '007,"café; 1,5","if a:\n\n    b(""x"")"\n1.50,,  pass\n'
COMMAS = "size,note,code\n" + BODY
SEMICOLONS = 'size;note;code\n007;"café; 1,5";"if a:\n\n    b(""x"")"\n1.50;;  pass\n'
TABS = 'size\tnote\tcode\n007\tcafé; 1,5\t"if a:\n\n    b(""x"")"\n1.50\t\t  pass\n'
ROWS = [
    {"size": "007", "note": "café; 1,5", "code": 'if a:\n\n    b("x")'},
    {"size": "1.50", "note": "", "code": "  pass"},
]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_file(content, name):
    with open(name, "wb") as file:
        file.write(content if isinstance(content, bytes) else content.encode())
    return name


def read_training_rows(content, name="rows.csv", **options):
    rows = read_file_rows(write_file(content, name), (), "code", **options)
    return [row.get_record() for row in rows]


def read_values(path, *fields):
    """Return each row's values, or its error."""
    records = read_records(path, Schema(tuple(map(Field, fields))))
    return [record.error if isinstance(record, InvalidRecord) else record for record in records]


def write_workbook(**sheets):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save("rows.xlsx")
    return workbook


@pytest.mark.parametrize(
    "content",
    [
        COMMAS,
        COMMAS.rstrip(),
        COMMAS.replace("\n", "\r\n"),
        COMMAS.replace("\n", "\r"),
        "\ufeff" + COMMAS,
        TABS.encode("utf-16"),
        ("\ufeff" + COMMAS).encode("utf-16-be"),
        SEMICOLONS,
        TABS,
        "sep=;\n" + SEMICOLONS,
        " SIZE , Note , Code \n" + BODY,
        "\n\n" + COMMAS + ",,\n  \n\n",
        COMMAS.replace("code\n", "code,,\n").replace("pass", "pass,,"),
        pd.DataFrame(ROWS).to_csv(),
        pd.DataFrame(ROWS).reset_index(names="Unnamed: 0").to_csv(),
    ],
    ids=range(15),
)
@pytest.mark.filterwarnings("error")
def test_csv_dialects_give_the_same_rows(content):
    assert [{k.lower(): v for k, v in row.items()} for row in read_training_rows(content)] == ROWS


@pytest.mark.parametrize(
    "content",
    [
        "Code\n" + COMMAS,
        "Our code,,\nMarch,2024\n" + COMMAS,
        "Name, size, and code\n\n" + SEMICOLONS,
        'The "best rows\n' + COMMAS,
        "By,Ann,Sales\nOn,2024,March\n\n" + COMMAS,
    ],
    ids=range(5),
)
def test_rows_above_the_header_are_skipped_with_a_warning(content):
    with pytest.warns(LpnWarning, match="is the header; the rows above it are skipped"):
        assert read_training_rows(content) == ROWS


def test_row_location_is_its_first_line():
    rows = read_file_rows(write_file("\n\n" + TABS, "rows.TSV"), (), "code")
    assert [row.location for row in rows] == ["rows.TSV, line 4", "rows.TSV, line 7"]


def test_padding_is_removed_only_if_the_header_and_the_first_row_have_it():
    assert read_training_rows('a, b, code\n1, "x,y", z\n') == [{"a": "1", "b": "x,y", "code": "z"}]
    assert read_training_rows("a,code\n1, z\n")[0]["code"] == " z"
    assert read_training_rows('a, code\n1,"y"\n2,  z\n')[1]["code"] == "  z"


def test_single_column_is_not_split():
    path = write_file('text\na; b\n"c, d"\n', "rows.csv")
    assert read_values(path, "text", "other") == [("a; b", ""), ("c, d", "")]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('a\nx\n""\ny\n', [("x", ""), ("", ""), ("y", "")]),
        ('a\nx\n\ny\n""\n\n', [("x", ""), ("", ""), ("y", ""), ("", "")]),
        ("a,b\nx,1\n,\n\ny,2\n,\n", [("x", "1"), ("", ""), ("y", "2")]),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_empty_records_keep_their_index(content, expected, suffix):
    path = write_file(content.replace(",", "\t") if suffix == "tsv" else content, f"rows.{suffix}")
    assert read_values(path, "a", "b") == expected


@pytest.mark.parametrize(
    "codes",
    [
        ["a = 4", '"on"'],
        ['f("x")', '", ".join(names)', '"x"'],
        ['"a', "b", 'c"'],
        ['""', '"""a"""', '"b"'],
        ['"a, b"', 'g("c")'],
    ],
)
def test_unquoted_tsv_keeps_its_quotes(codes):
    content = "a\tcode\n" + "".join(f"1\t{code}\n" for code in codes)
    assert [row["code"] for row in read_training_rows(content, "rows.tsv")] == codes


@pytest.mark.parametrize("quoting", range(3))
@pytest.mark.parametrize("codes", [["a", 'f("x")'], ["a\tb", '"on"'], ['"a"\n"b"'], ["a", "b"]])
def test_quoted_tsv_is_unquoted(codes, quoting):
    content = pd.DataFrame({"a": "1", "code": codes}).to_csv(sep="\t", index=False, quoting=quoting)
    assert [row["code"] for row in read_training_rows(content, "rows.tsv")] == codes


def test_ambiguous_tsv_quotes_are_reported():
    with pytest.warns(LpnWarning, match="read as cell delimiters"):
        assert read_training_rows('a\tcode\n1\t"f(a, b)"\n', "rows.tsv")[0]["code"] == "f(a, b)"


def test_encoding_option():
    assert read_training_rows(COMMAS.encode("cp1252"), encoding="cp1252") == ROWS
    assert read_training_rows(COMMAS.encode("utf-16-le"), encoding="utf-16-le") == ROWS
    with pytest.raises(LpnError, match="'ansi-x' is not a known text encoding"):
        read_training_rows(COMMAS, encoding="ansi-x")


def test_json_values_keep_their_text():
    content = '\ufeff\n{"a": 1.50, "b": 1e3, "c": NaN, "d": "x\u2028\\r\\n"}\r\n'
    assert read_training_rows(content, "rows.jsonl") == [
        {"a": "1.50", "b": "1e3", "c": None, "d": "x\u2028\r\n"}
    ]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ROWS, indent=1),
        json.dumps({"version": 1, "data": ROWS}),
        json.dumps(pd.DataFrame(ROWS).to_dict("list")),
        pd.DataFrame(ROWS).to_json(),
        pd.DataFrame(ROWS).to_json(orient="records", lines=True),
    ],
    ids=range(5),
)
def test_json_layouts_give_the_same_rows(content):
    assert read_training_rows(content, "rows.json") == ROWS


def test_json_array_with_the_suffix_of_json_lines():
    assert read_training_rows(json.dumps(ROWS, indent=1), "rows.jsonl") == ROWS


def test_unnamed_first_column_of_text_is_ignored_with_a_warning():
    with pytest.warns(LpnWarning, match="rows.csv: the unnamed first column"):
        assert read_training_rows(",a,code\nx,1,2\n") == [{"a": "1", "code": "2"}]


def test_parquet_values():
    columns = {"a": np.array([0.1, np.nan], np.float32), "b": [["x"], []], "c": [{"d": 1}, None]}
    pd.DataFrame(columns, index=[5, 3]).to_parquet("rows.parquet", index=True)
    assert read_values("rows.parquet", "a", "b", "c.d") == [("0.1", "x", "1"), ("", "", "")]


def test_xlsx_table_is_found_on_any_sheet_and_at_any_offset():
    table = [[], [None, *ROWS[0]], *([None, *row.values()] for row in ROWS)]
    write_workbook(notes=[["Read me"]], data=table)
    assert [row.record for row in read_file_rows("rows.xlsx", (), "code")] == ROWS


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (7, "000", "007"),
        (-1.5, "0.00", "-1.50"),
        (1.234, "0.0", "1.234"),
        (0.07, "0%", "7%"),
        (0.1 + 0.2, "General", "0.3"),
        (0, "General", "0"),
        (datetime.date(2024, 1, 2), "dd/mm/yyyy", "2024-01-02"),
        ("a_x000D_\nb", "@", "a\nb"),
    ],
)
def test_xlsx_cell_text(value, number_format, expected):
    workbook = write_workbook(data=[["a"], [value]])
    workbook["data"]["A2"].number_format = number_format
    workbook.save("rows.xlsx")
    assert read_values("rows.xlsx", "a") == [(expected,)]


def test_xlsx_reports_errors_and_whatever_it_skips():
    write_workbook(one=[["a", "b"], ["#N/A"], [], ["=1+1"], ["x"]], two=[["a", "b"], ["y"]])
    with pytest.warns(LpnWarning) as caught:
        error_cell, formula_cell, values = read_values("rows.xlsx", "a", "b")
    assert "row 2, field 'a': the cell has the error #N/A" in error_cell
    assert "row 4, field 'a': the cell has a formula" in formula_cell and values == ("x", "")
    assert [str(warning.message) for warning in caught] == [
        "rows.xlsx: only sheet 'one' is read, not 'two'",
        "rows.xlsx: empty rows are skipped: 3",
    ]


@pytest.mark.parametrize(
    ("suffix", "line", "message"),
    [
        ("csv", "1,f(a, b),", "expected 3 cells as in the header, found 4"),
        ("csv", "1", "expected 3 cells as in the header, found 1"),
        ("csv", "1,2,3", "column 3 has a value, but no name"),
        ("csv", '1,", ".join(x)', "a quote is not closed"),
        ("csv", "1,\0", "NUL byte"),
        ("csv", "1," + "x" * 200_000, "over the limit"),
        ("jsonl", '{"a": }', "invalid JSON at column 7"),
        ("jsonl", '[{"a": 1}]', "expected one JSON object"),
        ("jsonl", '{"a": 1, "a": 2}', "key 'a' is given twice"),
        ("jsonl", '{"a": ' + "[" * 99 + "]" * 99 + "}", "nested over 32 levels"),
        ("jsonl", "[" * 200_000, "nested too deeply"),
    ],
    ids=range(11),
)
def test_invalid_row_does_not_affect_its_neighbors(suffix, line, message):
    header, valid_line = ("a,b,", "x,y") if suffix == "csv" else ("", '{"a": "x", "b": "y"}')
    path = write_file("\n".join([header, valid_line, line, valid_line]), f"rows.{suffix}")
    first, error, last = read_values(path, "a", "b")
    assert first == last == ("x", "y")
    assert error.startswith(f"rows.{suffix}, line 3") and message in error


FILE_ERRORS = [
    ("csv", COMMAS.encode("cp1252"), "line 2: the encoding is not UTF-8; .* --encoding"),
    ("csv", COMMAS.encode("utf-16-le"), "line 1: the encoding is not UTF-8; .* --encoding"),
    ("csv", COMMAS.encode("utf-16")[:-1], "the encoding is not utf-16"),
    ("csv", " \n", "empty"),
    ("csv", ",,\n", "no header"),
    ("csv", "a;sql\n1;2\n", "no header with a column named 'code'; line 1 has 'a', 'sql'"),
    ("csv", "a,sql\ncode,x\n1,2\n", "no header"),
    ("csv", 'a,sql\n1,"f(\n\ncode,x\n)"\n', "no header"),
    ("csv", "a,coed\nb,x\n\ncode,y\nc,z\n", "line 1 has 'a', 'coed'"),
    ("csv", "a,sql\nb,f(1)\n\ncode,f(2)\nc,f(3)\n", "line 1 has 'a', 'sql'"),
    ("csv", "a,A ,code\n", "line 1: column 'a' appears twice"),
    ("csv", COMMAS + COMMAS, "line 6: there is a second header"),
    ("csv", COMMAS + "code,size,note\nx,1,2\n", "line 6: there is a second header"),
    ("csv", 'a,code\n1,"x\n2,y\n', "line 2: a quote is not closed"),
    ("csv", 'a,code\n1,"x\n2,"y"\n', "line 2: a quote is not closed"),
    ("tsv", 'a\tcode\n1\t"f(""x"")"\n2\tf("x")\n', "ambiguous"),
    ("json", '[{"a": 1},\n]', "line [12]: invalid JSON"),
    ("xlsx", b"PK\3\4", "not a readable .xlsx workbook"),
    ("parquet", b"PAR1", "not a readable Parquet file"),
    ("xls", b"", "cannot read .xls files; save it as .csv"),
    ("txt", "a\n", "--target-file"),
]


@pytest.mark.parametrize(("suffix", "content", "message"), FILE_ERRORS, ids=range(len(FILE_ERRORS)))
def test_file_error_is_one_line(suffix, content, message):
    with pytest.raises(LpnError, match=f"^rows.{suffix}.*{message}") as error:
        read_training_rows(content, f"rows.{suffix}")
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("first_table", ["a,b\nx,1\ny,2", "a\nx\ny"])
def test_second_table_with_more_fields_is_an_error(first_table):
    path = write_file(f"{first_table}\n\na,b,c\nz,3,4\n", "rows.csv")
    with pytest.raises(LpnError, match=r"line 5: there is a second header \(a, b, c\)"):
        read_values(path, "a", "b", "c")


def test_missing_file_and_directory(tmp_path):
    with pytest.raises(LpnError, match=r"missing\.csv: no such file"):
        read_values("missing.csv", "a")
    with pytest.raises(LpnError, match="is a directory"):
        read_values(tmp_path, "a")


def test_standard_input_streams_and_stays_open(monkeypatch):
    read_descriptor, write_descriptor = os.pipe()
    os.set_blocking(read_descriptor, False)  # Reading ahead then fails the test without hanging.
    with open(read_descriptor, "rb") as source, open(write_descriptor, "wb", buffering=0) as sink:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(source))
        rows = read_file_rows("-", [])
        for number in (1, 2):
            sink.write('{"a": "é"}\n'.encode())
            assert next(rows) == ("standard input, line", number, {"a": "é"}, "")
        rows.close()
        assert not source.closed
