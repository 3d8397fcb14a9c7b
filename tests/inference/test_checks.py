"""Checks, on a retrieval model, whose candidates have a known order."""

import json
import re
import shlex
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

import lpn_tf
from lpn_tf import LpnError
from lpn_tf.core.outputs import CheckResult
from lpn_tf.inference.check_commands import FileCheck

# For the record {"name": "a"}, the candidate of rank n is `x = n`.
ROWS = [{"name": "a" * rank, "code": f"x = {rank}"} for rank in range(1, 21)]
RECORD = {"name": "a"}
STREAM_LOOP = "import json, os, sys, time\nfor line in sys.stdin:\n r = json.loads(line)\n "


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("retrieval")
    return lpn_tf.train(ROWS, directory, config="retrieval", dev=ROWS[:1], quiet=True)


def create_command(source, *arguments):
    return shlex.join([sys.executable, "-uS", "-c", source, *arguments])


def test_search_widens_only_for_failing_records(model, monkeypatch):
    searches, checked_codes, translate = [], [], model._baseline.translate

    def record_search(batch, n_best):
        searches.append((len(batch), n_best))
        return translate(batch, n_best)

    def check(record, code):
        checked_codes.append((record["name"], code))
        return code == "x = 6", "six"

    monkeypatch.setattr(model._baseline, "translate", record_search)
    outputs = model.generate([RECORD, ROWS[5]], check=check)
    assert [(output.code, output.check) for output in outputs] == [
        ("x = 6", CheckResult(True, "six", 6)),
        ("x = 6", CheckResult(True, "six", 1)),
    ]
    assert searches == [(2, 1), (1, 4), (1, 16)]
    assert len(set(checked_codes)) == len(checked_codes) == 7


@pytest.mark.parametrize("n_best", [1, 8])
def test_best_candidate_is_returned_if_none_passes(model, n_best):
    options = {"check": lambda _, code: (code == "x = 6", code), "candidates": 5, "n_best": n_best}
    (output,) = model.generate([RECORD], **options)
    assert (output.code, output.check) == ("x = 1", CheckResult(False, "x = 1", 5))
    assert len(output.alternatives) == n_best - 1


def test_invalid_record_is_not_checked(model):
    (output,) = model.generate([{"name": "a" * 5_000}], check=lambda *_: True)
    assert output.check == CheckResult(False, output.error, 0)


def test_file_command_gets_no_shell_and_keeps_its_output(model):
    source = "import sys; c = open(sys.argv[1]).read(); print(sys.argv[1:]); sys.exit(c != 'x = 2')"
    (output,) = model.generate([RECORD], check=create_command(source, "{}") + " $HOME ;")
    assert output.code == "x = 2"
    assert output.check == CheckResult(True, "['candidate.py', '$HOME', ';']", 2)


def test_java_file_is_named_after_its_public_class():
    check = FileCheck([sys.executable, "-c", "print(r'{}')"], 10, "java")
    assert check({}, "import a.B;\npublic final class Elf {}").message == "Elf.java"


def test_stream_command_starts_once_and_ends_with_the_search(model):
    answer = "{'passed': r['code'] == 'x = 3', 'message': f'{os.getpid()} {r[\"record\"]}'}"
    check = create_command(f"{STREAM_LOOP}print(json.dumps({answer}))")
    first, second = model.generate([RECORD, RECORD], check=check)
    process_id, record = first.check.message.split(" ", 1)
    assert first == second and (first.code, record) == ("x = 3", str(RECORD))
    assert not psutil.pid_exists(int(process_id))


@pytest.mark.parametrize("failure", ["time.sleep(60)", "os._exit(3)"])
def test_stream_command_is_restarted_after_a_candidate_stops_it(model, failure):
    body = (
        f"r['code'] == 'x = 2' and {failure}; print(json.dumps(dict(passed=r['code'] > 'x = 1')))"
    )
    (output,) = model.generate([RECORD], check=create_command(STREAM_LOOP + body), check_timeout=2)
    assert (output.code, output.check.attempts) == ("x = 3", 3)


def test_timeout_kills_descendants(model, tmp_path):
    path = tmp_path / "process_id"
    check = ["sh", "-c", 'sleep 60 & echo $! > "$0"; wait', path, "{}"]
    (output,) = model.generate([RECORD], check=check, candidates=1, check_timeout=1)
    assert output.check == CheckResult(False, "the check timed out after 1 s", 1)
    with pytest.raises(psutil.NoSuchProcess):
        process = psutil.Process(int(path.read_text()))
        if process.status() == psutil.STATUS_ZOMBIE:
            raise psutil.NoSuchProcess(process.pid)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"check": "sleep 60", "check_timeout": 0.05}, "timed out .* first 3 candidates.*flush"),
        ({"check": "sh -c 'sleep 60' {}", "check_timeout": 0.05}, "timed out .* first 3"),
        ({"check": create_command("1 / 0")}, r"exit status 1\): ZeroDivisionError"),
        ({"check": "echo hello"}, "printed 'hello'; expected a JSON line"),
        ({"check": """echo '{"passed": "false"}'"""}, "expected a JSON line"),
        ({"check": "./missing-command {}"}, "cannot run .*missing-command"),
        ({"check": "a 'b"}, "No closing quotation"),
        ({"check": ""}, "empty"),
        ({"check": 3}, "a command or a function"),
        ({"check": lambda *_: None}, "must return a bool"),
        ({"check": lambda *_: 1 / 0}, "raised ZeroDivisionError"),
        ({"check": "true", "check_timeout": 0}, "check_timeout"),
        ({"check": "true", "candidates": 0}, "candidates must be an integer"),
        ({"candidates": 3}, "requires a check"),
        ({"n_best": 2.5}, "n_best must be an integer from 1 to 1,000, not 2.5"),
        ({"n_best": True}, "n_best must be an integer"),
        ({"beam": "x"}, "beam must be an integer"),
    ],
)
def test_invalid_option_or_check_is_reported(model, options, message):
    with pytest.raises(LpnError, match=message):
        model.generate([RECORD], **options)


def test_evaluate_reports_the_pass_rate_and_writes_predictions(model, run_cli, tmp_path):
    data_path, predictions_path = tmp_path / "rows.json", tmp_path / "predictions.jsonl"
    data_path.write_text(json.dumps([ROWS[0], ROWS[1], ROWS[10], ROWS[11]]))
    options = [
        "--check",
        "grep -qx 'x = 2' {}",
        "--candidates",
        2,
        "--predictions",
        predictions_path,
    ]
    scores = json.loads(run_cli("evaluate", model.directory, data_path, "--json", *options).out)
    assert (scores["pass_rate"], scores["exact_match"]) == (50, 75)
    first_row = json.loads(predictions_path.read_text().splitlines()[0])
    assert first_row["check"] == {"passed": True, "message": "", "attempts": 2}
    assert (first_row["record"], first_row["reference"]) == (RECORD, "x = 1")
    metrics = json.loads(run_cli("metrics", predictions_path, data_path, "--json").out)
    assert metrics.items() <= scores.items()
    result = run_cli("evaluate", model.directory, data_path, "--predictions", data_path)
    assert result.status == 1 and "input file" in result.err


def test_documented_sqlite_check(run_cli, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "checks.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    Path("check_sql.py").write_text(re.search(r"(?s)```python\n(# check_sql.py.*?)```", page)[1])
    with closing(sqlite3.connect("shop.db")) as database:
        database.execute("CREATE TABLE orders (total)")
    codes = ["SELECT price FROM orders", "SELECT total FROM orders"]
    rows = [{"question": "sum" + "s" * index, "code": code} for index, code in enumerate(codes)]
    lpn_tf.train(rows, "run", config="retrieval", dev=rows, quiet=True)
    arguments = ["generate", "run", "--field", "question=sum", "--check"]
    arguments.append(shlex.join([sys.executable, "check_sql.py", "shop.db"]))
    assert run_cli(*arguments).out == codes[1] + "\n"
    assert "(1 tried): no such column: price" in run_cli(*arguments, "--candidates", 1).err


def test_project_selects_known_names_and_adds_imports(run_cli, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "cards.py").write_text("class Elf: ...\n")
    codes = ["x = Orc()", "x = Elf(", "x = Elf()"]
    rows = [{"name": "a" * rank, "code": code} for rank, code in enumerate(codes, 1)]
    options = {"config": "retrieval", "dev": rows, "language": "python", "quiet": True}
    model = lpn_tf.train(rows, tmp_path / "run", **options)
    (output,) = model.generate([RECORD], project=project, check=lambda _, code: (True, code))
    assert output.code.split() == ["from", "cards", "import", "Elf", "x", "=", "Elf()"]
    assert output.check == CheckResult(True, output.code, 3)
    arguments = ["generate", model.directory, "--field", "name=a", "--project", project]
    assert run_cli(*arguments).out == output.code + "\n"
    assert "not in the project: Orc" in run_cli(*arguments, "--candidates", 2).err
    assert model.evaluate(rows[2:], project=project).scores["exact_match"] == 100
