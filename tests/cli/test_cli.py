import json
import re
import subprocess
import sys

import pytest
from helpers import create_flag_rows

import lpn_tf
from lpn_tf.core.errors import LpnWarning

ROWS = create_flag_rows(3, seed=3)
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.fixture
def run_directory(transformer_model, monkeypatch):
    """The trained model's directory. Opening it gives the model whose graphs are already built."""
    load = lpn_tf.load
    monkeypatch.setattr(
        lpn_tf,
        "load",
        lambda m: transformer_model if m == str(transformer_model.directory) else load(m),
    )
    return transformer_model.directory


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_fresh_process_prints_the_code_and_nothing_else(run_directory):
    fields = [f"--field={name.upper()}={ROWS[0][name]}" for name in ("name", "limit", "note")]
    arguments = [sys.executable, "-m", "lpn_cli", "generate", run_directory, *fields]
    result = subprocess.run(arguments, capture_output=True, text=True, env={})
    assert (result.returncode, result.stdout, result.stderr) == (0, ROWS[0]["code"] + "\n", "")


def test_help_needs_no_heavy_library():
    script = "import sys, lpn_cli.main; print({'tensorflow', 'numpy', 'nltk'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_generate_json_keeps_the_order(run_cli, run_directory):
    result = run_cli(
        "generate", run_directory, "--input", "-", "--json", "--n-best", 3, stdin=LINES
    )
    outputs = parse_json_lines(result.out)
    assert [output["code"] for output in outputs] == [row["code"] for row in ROWS]
    assert all(o["log_prob"] > o["alternatives"][0]["log_prob"] for o in outputs)


def test_score_matches_the_python_api(run_cli, run_directory, transformer_model):
    result = run_cli("score", run_directory, "--input", "-", "--json", stdin=LINES)
    assert [row["log_prob"] for row in parse_json_lines(result.out)] == pytest.approx(
        transformer_model.score(ROWS)
    )


def test_evaluate_agrees_with_generate_and_metrics(run_cli, run_directory, tmp_path):
    references, predictions = tmp_path / "references.jsonl", tmp_path / "predictions.jsonl"
    references.write_text(LINES + json.dumps({"name": "odd", "code": "pass"}))
    predictions.write_text(run_cli("generate", run_directory, "--input", references, "--json").out)
    (scores,) = parse_json_lines(run_cli("metrics", predictions, references, "--json").out)
    (evaluated,) = parse_json_lines(run_cli("evaluate", run_directory, references, "--json").out)
    assert scores["exact_match"] == 75 and scores.items() <= evaluated.items()
    assert evaluated["coverage"][-1] == {"confidence": 0, "coverage": 100, "exact_match": 75}
    assert "exact_match      75.0" in run_cli("evaluate", run_directory, references).out


def test_explain_lists_the_copies(run_cli, run_directory):
    out = run_cli("explain", run_directory, "--field", "name=solo", "--field", "limit=77").out
    assert any(line.split()[:2] == ["'77'", "limit"] for line in out.splitlines())


def test_a_baseline_runs_through_the_same_commands(run_cli, training_csv_path, tmp_path):
    trained = run_cli(
        "train", training_csv_path, "--output", tmp_path / "run", "--config", "retrieval"
    )
    assert (trained.status, trained.out) == (0, f"{tmp_path / 'run'}\n")
    assert "Singular fields: limit" in trained.err
    assert (
        parse_json_lines(run_cli("evaluate", tmp_path / "run", training_csv_path, "--json").out)[0][
            "exact_match"
        ]
        == 90
    )
    assert "no network" in run_cli("export", tmp_path / "run", tmp_path / "served").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tarin", "No such command"),
        ("train sample", "--output"),
        ("train smaple --output OUT", "did you mean 'sample'"),
        ("train missing.csv --output OUT", "missing.csv"),
        ("train TABLE --output OUT --config lpm", "did you mean 'lpn'"),
        ("train TABLE --output OUT --set width", "KEY=VALUE"),
        ("train TABLE --output OUT --set width=30", "multiple of heads"),
        ("train TABLE --output OUT --set predictors=span:snak", "did you mean 'snake'"),
        ("train TABLE --output OUT --config lpn --set symbols=pieces", "symbols=bytes"),
        ("train TABLE --output OUT --minutes 0", "--minutes"),
        ("train TABLE --output OUT --minutes nan", "minutes"),
        ("train TABLE --output OUT --seed -1", "seed"),
        ("train TABLE --output OUT --target answer", "answer"),
        ("train TABLE --output TABLE", "is a file"),
        ("train TABLE --output RUN", "holds a run with different"),
        ("train TABLE --output OUT --from RUN --set width=64", "cannot change width"),
        ("train sample --output OUT --dev TABLE", "is for files"),
        ("generate OUT --field a=b", "not a directory"),
        ("generate RUN", "either --input"),
        ("generate RUN --field nmae=x", "did you mean 'name'"),
        ("generate RUN --field name=x --beam 0", "--beam"),
        ("generate RUN --input missing.jsonl", "missing.jsonl"),
        ("generate RUN --field name=x --candidates 2", "requires a check"),
        ("train TABLE --output OUT --target-file TABLE", "requires a text file"),
        ("train TABLE --output OUT --encoding nope", "not a known text encoding"),
        ("evaluate RUN sample --split tset", "did you mean 'test'"),
        ("score RUN --input -", "line 1"),
        ("metrics TABLE missing.jsonl", "missing.jsonl"),
        ("export RUN TABLE", "is a file"),
    ],
)
def test_user_error_is_one_line(
    run_cli, run_directory, training_csv_path, tmp_path, arguments, message
):
    paths = {"RUN": run_directory, "TABLE": training_csv_path, "OUT": tmp_path / "out"}
    result = run_cli(*(paths.get(word, word) for word in arguments.split()), stdin="{oops")
    assert result.status != 0 and result.out == ""
    assert result.err.count("\n") == 1 and message in result.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("subcommand", ["generate", "explain"])
def test_invalid_rows_get_error_outputs(run_cli, run_directory, subcommand):
    lines = [json.dumps(ROWS[0]), json.dumps({"name": "x" * 5_000}), "{oops", json.dumps(ROWS[1])]
    arguments = (subcommand, run_directory, "--input", "-")
    result = run_cli(*arguments, "--json", stdin="\n".join(lines))
    outputs = parse_json_lines(result.out)
    assert [output["code"] for output in outputs] == [ROWS[0]["code"], "", "", ROWS[1]["code"]]
    assert [bool(output["error"]) for output in outputs] == [False, True, True, False]
    keys = {"code", "log_prob", "confidence", "complete", "valid_syntax", "warnings", "error"}
    assert all(keys <= output.keys() for output in outputs)
    assert result.status == 1 and "record 3: error: standard input, line 3" in result.err
    assert run_cli(*arguments, stdin="\n".join(lines)).err == result.err


def test_line_aligned_files_with_an_encoding_and_an_invalid_row(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.src").write_text("café\nnothing\nopen\n", encoding="cp1252")
    (tmp_path / "rows.tgt").write_text("x = 'café'\n\nf(\n", encoding="cp1252")
    data = ["rows.src", "--target-file", "rows.tgt", "--encoding", "cp1252", "--skip-invalid"]
    settings = ["--config", "retrieval", "--language", "python", "--set", "train_on_dev=true"]
    result = run_cli("train", *data, "--output", "run", "--quiet", *settings)
    assert result.err == "lpn-tf: skipped 1 of 3 rows: rows.src, line 2: there is no 'code' value\n"
    (scores,) = parse_json_lines(run_cli("evaluate", "run", *data, "--json").out)
    assert (scores["exact_match"], scores["valid_syntax"]) == (100, 50)
    result = run_cli("generate", "run", "--field", "text=open")
    assert (result.status, result.out) == (0, "f(\n")
    assert result.err == "lpn-tf: record 1: the code is not valid python syntax\n"


@pytest.mark.parametrize("command_line", ["lpn-tf train rows.csv", None])
def test_unfinished_run_names_the_command_that_resumes_it(run_cli, tmp_path, command_line):
    directory = lpn_tf.train(ROWS, tmp_path / "run", config="retrieval", quiet=True).directory
    state = json.loads((directory / "run.json").read_text())
    (directory / "run.json").write_text(
        json.dumps(state | {"results": None, "command": command_line})
    )
    message = f"has not finished training.*{command_line or 'the same train command'}"
    result = run_cli("generate", directory, "--field", "name=x")
    assert result.status == 0 and re.search(message, result.err)
    with pytest.warns(LpnWarning, match=message):
        lpn_tf.load(directory)
    (directory / "model.json").unlink()
    with pytest.raises(lpn_tf.LpnError, match=message):
        lpn_tf.load(directory)
