import csv
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from lpn_tf.core.errors import LpnError, LpnWarning
from lpn_tf.core.schema import MAX_FIELDS, MAX_RECORD_BYTES, Example, Field, InvalidRecord, Schema
from lpn_tf.data.sources import load_corpus, load_table, read_examples, read_records

ROWS = [
    {"Flag Name": f"f{i}", "URL": f"/a/{i}", "About": f"turn {i} on", "Code": f"f{i} = '/a/{i}'"}
    for i in range(40)
]
SCHEMA = Schema((Field("b"), Field("a", "singular")), "java", "sql")


@pytest.fixture
def write_rows(tmp_path):
    def write_rows(rows, name="rows.jsonl"):
        with open(tmp_path / name, "w", newline="", encoding="utf-8") as file:
            if name.endswith(".csv"):
                csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
            else:
                file.writelines(json.dumps(row) + "\n" for row in rows)
        return tmp_path / name

    return write_rows


def test_inference_is_the_same_for_csv_and_json_lines(write_rows):
    corpus = load_table(write_rows(ROWS))
    assert corpus.schema == Schema(
        (Field("flag_name", "singular"), Field("url", "singular"), Field("about", "text")), "python"
    )
    assert corpus.notes == (
        "Singular fields: flag_name, url",
        "Text fields: about",
        "Target: code (language: python)",
        "Rows: 36 train, 4 dev (held out)",
    )
    assert corpus == load_table(write_rows(ROWS, "rows.csv"))


@pytest.mark.parametrize(
    ("value", "kind"), [("$1,200.5", "singular"), ("Zoë", "singular"), ("a,b,c", "text")]
)
def test_field_kind_is_inferred(write_rows, value, kind):
    assert load_table(write_rows([{"a": value, "code": "x"}])).schema.fields[0].kind == kind


def test_overrides_also_apply_to_the_dev_file(write_rows):
    corpus = load_table(
        write_rows(ROWS),
        dev=write_rows(ROWS[:1], "dev.csv"),
        target="url",
        singular=["ABOUT"],
        text=["flag-name"],
        ignore=["code"],
        language="java",
    )
    assert corpus.schema == Schema(
        (Field("flag_name"), Field("about", "singular")), "java", "url", ("code",)
    )
    assert len(corpus.splits["train"]) == 40
    assert corpus.splits["dev"] == [Example(("f0", "turn 0 on"), "/a/0")]


def test_a_given_schema_is_kept(write_rows):
    path = write_rows([{"A": "one two", "sql": "x = 1"}], "rows.csv")
    corpus = load_table(path, schema=SCHEMA)
    assert corpus.schema == SCHEMA
    assert corpus.splits["train"] == read_examples(path, SCHEMA) == [(("", "one two"), "x = 1")]
    renamed = load_table(write_rows([{"a": 1, "query": "q"}]), schema=SCHEMA, target="query")
    assert renamed.splits["train"] == [(("", "1"), "q")]


def test_sparse_column_is_reported(write_rows):
    notes = load_table(write_rows([*ROWS, {"abuot": "x", "code": "y"}])).notes
    assert "Field 'abuot' has a value in only 1 of 41 rows" in notes


@pytest.mark.parametrize(
    ("records", "repeats", "dev_fraction", "dev_size"),
    [
        (1, 1, 0.1, 0),
        (1, 9, 0.1, 0),
        (2, 1, 0.1, 1),
        (2, 1, 0.99, 1),
        (3, 10, 0.1, 10),
        (50, 3, 0.1, 15),
        (50, 1, 0, 0),
        (1_200, 1, 0.5, 500),
    ],
)
def test_dev_split_is_disjoint_and_order_independent(
    write_rows, records, repeats, dev_fraction, dev_size
):
    rows = [{"a": i, "code": f"{i} {j}"} for j in range(repeats) for i in range(records)]
    train, dev = load_table(write_rows(rows), dev_fraction=dev_fraction).splits.values()
    assert (len(dev), len(train)) == (dev_size, len(rows) - dev_size)
    assert not {example.values for example in train} & {example.values for example in dev}
    assert load_table(write_rows(rows[::-1]), dev_fraction=dev_fraction).splits["dev"] == dev[::-1]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([], {}, "there are no rows"),
        ([ROWS[0], {"about": "x", "code": " "}], {}, "line 2: 'code' is empty"),
        ([ROWS[0], {"about": "x"}], {}, "line 2: there is no 'code' value"),
        ([{"a": "\ud800", "code": "x"}], {}, "line 1: field 'a': the text is not valid Unicode"),
        ([{"a": "x" * (MAX_RECORD_BYTES + 1), "code": "x"}], {}, "line 1: .* over the limit"),
        ([{"code": "x"}], {}, "1 to 128 columns besides 'code', not 0"),
        ([dict.fromkeys([*range(MAX_FIELDS + 1), "code"], "x")], {}, "not 129"),
        ([{" ": "a", "code": "x"}], {}, "a column has no name"),
        (ROWS, {"target": "cod"}, "unknown target column 'cod'; did you mean 'code'"),
        (ROWS, {"text": ["abot"]}, "did you mean 'about'"),
        (ROWS, {"text": ["url"], "ignore": ["URL"]}, "both text and ignored"),
        (ROWS, {"ignore": ["code"]}, "both the target and ignored"),
        (ROWS, {"dev_fraction": 1}, "dev_fraction"),
        (ROWS, {"language": "pyton"}, "did you mean 'python'"),
        (ROWS, {"schema": SCHEMA}, "lines 1-40: unknown field 'Flag Name'"),
        (ROWS, {"schema": SCHEMA, "text": ["url"]}, "existing model"),
    ],
)
def test_invalid_input_is_reported(write_rows, rows, options, message):
    with pytest.raises(LpnError, match=message):
        load_table(write_rows(rows), **options)


def test_all_invalid_rows_are_named_and_can_be_skipped(write_rows):
    rows = [dict(row) for row in ROWS]
    rows[9]["Code"] = rows[24]["Code"] = ""
    rows[30]["About"] = "x" * 5_000
    path = write_rows(rows)
    path.write_text(path.read_text() + "{oops\n")
    message = "lines 10, 25: 'code' is empty; .*line 31: field 'about'.*line 41: invalid JSON"
    with pytest.raises(LpnError, match=f"{message}.*--skip-invalid"):
        load_corpus(path)
    with pytest.warns(LpnWarning, match=f"skipped 4 of 41 rows: .*{message}"):
        corpus = load_corpus(path, skip_invalid=True, dev_fraction=0)
    assert (len(corpus.splits["train"]), corpus.splits["dev"]) == (37, [])


def test_nested_objects_have_dotted_names(write_rows):
    rows = [
        {"pair": {"text": "a", "code": "x = 1"}, "size": {"max": 3}, "log": {"id": 1}},
        {"pair": {"text": "b", "code": "x = 2"}, "size": None},
    ]
    corpus = load_table(write_rows(rows), target="pair.code", ignore=["log"], dev_fraction=0)
    assert corpus.schema.names == ("pair.text", "size.max")
    assert corpus.splits["train"] == [(("a", "3"), "x = 1"), (("b", ""), "x = 2")]
    assert corpus.schema.values({"pair.text": "a", "size.max": 3}) == corpus.schema.values(rows[0])


def test_nested_target_is_not_an_extra_column(write_rows):
    path = write_rows([{"a": "b", "answer": {"sql": "c"}}])
    assert read_examples(path, load_table(path, target="answer.sql").schema) == [(("b",), "c")]


def test_list_items_keep_their_text_and_an_object_target_is_json(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text(r'{"a": ["é\"x", 1.50, "b, c", {"k": 1}], "code": {"v": [1.50, "é", null]}}')
    corpus = load_table(path)
    assert corpus.splits["train"] == [
        (('é"x, 1.50, "b, c", {"k": 1}',), '{"v": [1.50, "é", null]}')
    ]
    assert corpus.schema.language == "json"


def test_line_aligned_files(tmp_path):
    source_path, target_path = tmp_path / "rows.en", tmp_path / "rows.py"
    source_path.write_text('set a\n\nsay "b",\u2028c\n\n')
    target_path.write_text('  a = 1\n\n"b"')
    corpus = load_corpus(source_path, target_file=target_path, dev_fraction=0)
    assert corpus.splits["train"] == [(("set a",), "  a = 1"), (('say "b",\u2028c',), '"b"')]
    assert list(read_records(source_path, corpus.schema)) == [
        ("set a",),
        ("",),
        ('say "b",\u2028c',),
    ]
    target_path.write_text("a = 1\n")
    with pytest.raises(LpnError, match=r"rows.en has 3 lines and .*rows.py has 1"):
        load_corpus(source_path, target_file=target_path)


def test_extra_column_is_ignored_only_if_no_field_is_missing(write_rows):
    with pytest.warns(LpnWarning, match="column 'id' is not a field"):
        records = list(read_records(write_rows([{"a": 1, "b": 2, "id": 3}], "rows.csv"), SCHEMA))
    assert records == [("2", "1")]
    with pytest.raises(LpnError, match="did you mean 'b'"):
        list(read_records(write_rows([{"a": 1, "bb": 2}], "rows.csv"), SCHEMA))
    invalid_record, values = read_records(write_rows([{"bb": 1}, {"b": 2}]), SCHEMA)
    assert "did you mean 'b'" in invalid_record.error and values == ("2", "")


def create_tf_dataset(rows):
    import tensorflow as tf

    return tf.data.Dataset.from_tensor_slices({key: [row[key] for row in rows] for key in rows[0]})


@pytest.mark.parametrize(
    "convert",
    [
        iter,
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows).set_index("URL"),
        lambda rows: [({k: row[k] for k in row if k != "Code"}, row["Code"]) for row in rows],
        create_tf_dataset,
        lambda rows: create_tf_dataset(rows).batch(7),
        lambda rows: list(create_tf_dataset(rows)),
        lambda rows: create_tf_dataset(rows).as_numpy_iterator(),
    ],
    ids=range(8),
)
def test_rows_in_memory_equal_those_of_a_file(write_rows, convert):
    schema = load_table(write_rows(ROWS)).schema
    examples = read_examples(write_rows(ROWS), schema)
    assert read_examples(convert(ROWS), schema) == examples
    assert list(read_records(convert(ROWS), schema)) == [values for values, _ in examples]
    corpus = load_corpus(convert(ROWS), dev=convert(ROWS[:2]))
    assert set(corpus.schema.fields) == set(schema.fields)
    assert corpus.splits["dev"] == corpus.splits["train"][:2]


def test_data_frame_values_keep_their_text():
    frame = pd.DataFrame(
        {
            "a": [3, None],
            "b": np.array([0.1, 2], np.float32),
            "c": pd.array([2**60 + 1, None], "Int64"),
            "d": pd.to_datetime(["2024-01-02", None]),
            "e": [np.array([1, 2]), []],
            "f": [True, False],
        }
    )
    assert list(read_records(frame, Schema(tuple(map(Field, frame))))) == [
        ("3", "0.1", str(2**60 + 1), "2024-01-02", "1, 2", "true"),
        ("", "2", "", "", "", "false"),
    ]


def test_invalid_value_in_memory_affects_only_its_record():
    records = list(read_records([{"a": b"\xff"}, {"a": {1}}, {"a": "x" * 5_000}, {"a": 1}], SCHEMA))
    assert [type(record) for record in records] == [InvalidRecord] * 3 + [tuple]
    assert records[2].error.startswith("record 3: field 'a'")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"a": 1}, "list of records"),
        ([1], "record 1: expected an object"),
        ([{"aa": 1}], "mean 'a'"),
    ],
)
def test_malformed_records_in_memory_raise(data, message):
    with pytest.raises(LpnError, match=message):
        list(read_records(data, SCHEMA))


def test_infinite_dataset_is_rejected():
    with pytest.raises(LpnError, match="infinite"):
        load_corpus(create_tf_dataset(ROWS).repeat())


def test_mappings_import_neither_tensorflow_nor_pandas():
    script = (
        "import sys; from lpn_tf.data.sources import load_corpus;"
        "load_corpus([{'a': 1, 'code': 'x = 1'}]);"
        "assert not {'tensorflow', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
