"""Fixtures that need training are built once, and shared."""

import csv
import io
import sys
from dataclasses import dataclass

import pytest

from lpn_tf import runtime

runtime.start_tensorflow()

from helpers import SMALL_SETTINGS, create_flag_rows  # noqa: E402

import lpn_tf  # noqa: E402
from lpn_cli.main import main  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def temporary_graph_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def training_csv_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "flags.csv"
    rows = create_flag_rows(300, seed=0)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.fixture(scope="session")
def transformer_model(training_csv_path, tmp_path_factory):
    """A small `lpn-plus` that has learned the task."""
    settings = SMALL_SETTINGS | {"steps": 300, "evaluations": 2, "learning_rate": 0.01}
    return lpn_tf.train(
        training_csv_path, tmp_path_factory.mktemp("plus"), settings=settings, quiet=True
    )


@pytest.fixture(scope="session")
def lstm_model(training_csv_path, tmp_path_factory):
    """A small, partly trained `lpn`."""
    settings = SMALL_SETTINGS | {"steps": 150, "embedding": 16, "learning_rate": 0.02, "beam": 3}
    run = tmp_path_factory.mktemp("paper")
    return lpn_tf.train(training_csv_path, run, config="lpn", settings=settings, quiet=True)


@pytest.fixture(scope="session")
def reranked_model(training_csv_path, tmp_path_factory):
    """A small `lpn-plus` with both reverse models."""
    settings = SMALL_SETTINGS | {
        "steps": 200,
        "learning_rate": 0.01,
        "reverse": 0.5,
        "lexical": 0.3,
        "length_reward": 0,
    }
    return lpn_tf.train(
        training_csv_path, tmp_path_factory.mktemp("reranked"), settings=settings, quiet=True
    )


@dataclass
class Result:
    status: int
    out: str
    err: str


@pytest.fixture
def run_cli(capsys, monkeypatch):
    """Run `lpn-tf` in this process."""

    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "argv", ["lpn-tf", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as exit_info:
            main()
        return Result(exit_info.value.code or 0, *capsys.readouterr())

    return run
