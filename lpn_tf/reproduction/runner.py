"""Runs a table's experiments, and stores their results as JSON."""

import json
import multiprocessing
import sys
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

from lpn_tf.core import storage
from lpn_tf.core.errors import LpnError
from lpn_tf.core.schema import format_unknown_name
from lpn_tf.reproduction.experiments import Result, Results
from lpn_tf.reproduction.tables import TABLES

RESULTS_FILE = "results.json"


def reproduce(
    table: str,
    output: str | Path,
    *,
    results: str | Path | None = None,
    only: str = "",
    manual_dir: Path | None = None,
) -> Results:
    """Run those of a table's experiments that have no result yet, and return all results.

    Args:
        table: A key of `TABLES`.
        output: The directory for the runs.
        results: The file of results, if not `results.json` in `output`.
        only: Text that an experiment's name must contain for it to run.
        manual_dir: A directory of dataset files to use instead of downloading.
    """
    import filelock

    if table not in TABLES:
        raise LpnError(format_unknown_name("table", table, TABLES))
    output, path = Path(output), Path(results or Path(output, RESULTS_FILE))
    for directory in (output, path.parent):
        directory.mkdir(parents=True, exist_ok=True)
    known_results = read_results(path)
    for experiment in TABLES[table].plan(known_results):
        if experiment.name in known_results or only not in experiment.name:
            continue
        print(f"== {experiment.name}", file=sys.stderr)
        # A new process gives each experiment the same initial state, and releases its memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            try:
                result = pool.submit(experiment.run, output, manual_dir).result()
            except BrokenExecutor as error:
                raise LpnError(f"{experiment.name} was killed; the same command resumes") from error
        with filelock.FileLock(output / ".lock"):
            known_results |= read_results(path) | {experiment.name: result}
            lines = (
                f"{json.dumps(name)}: {json.dumps(known_results[name])}"
                for name in sorted(known_results)
            )
            with storage.open_atomic(path) as file:
                file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())
    return known_results


def read_results(path: Path) -> dict[str, Result]:
    """Return the results in a file, which are empty if it does not exist."""
    with storage.wrap_read_errors(path):
        return dict(json.loads(path.read_bytes())) if path.exists() else {}


def format_markdown(table: str, results: Results) -> str:
    """Return a table's figures beside the published ones, with 95% bootstrap intervals."""
    header, *rows = TABLES[table].format_rows(results)
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])
