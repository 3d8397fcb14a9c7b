"""The speed of the command line and of `serve`, on one core and on two.

\b
python benchmarks/interface_speed.py django django_code

The large input repeats DATA's held-out records. Its time includes the command's start, but not the
server's.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import click
import harness
import httpx
from decoding_timers import measure_latency, measure_throughput

import lpn_tf

_CLI = (sys.executable, "-m", "lpn_cli")
_LATENCY_RECORDS, _COLD_ROUNDS = 60, 5


def measure_command(*command: str | Path) -> tuple[float, float]:
    """Return the seconds and peak MiB of `command`."""
    start_time = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start_time, usage.ru_maxrss / 1024


def measure_cold_start(model_name: str, input_path: Path) -> dict[str, float]:
    """Time `generate` with an empty cache, and then alternately with `import tensorflow`."""
    generate = *_CLI, "generate", model_name, "--input", input_path
    first_seconds, _ = measure_command(*generate)
    commands = generate, (sys.executable, "-c", "import tensorflow")
    rounds = [[measure_command(*command)[0] for command in commands] for _ in range(_COLD_ROUNDS)]
    seconds, import_seconds = map(statistics.median, zip(*rounds, strict=True))
    return {"first_seconds": first_seconds, "seconds": seconds, "import_seconds": import_seconds}


def measure_server(export_directory: Path, records: list[dict]) -> dict[str, float]:
    """Time one client's requests of one record, and of the most records."""
    command: list = [*_CLI, "serve", export_directory, "--port", "0"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        httpx.Client(timeout=300, trust_env=False) as client,
    ):
        assert server.stdout
        url = f"{server.stdout.readline().strip()}:predict"

        def decode(indices: Sequence[int]) -> object:
            body = {"instances": [records[index] for index in indices]}
            return client.post(url, json=body).raise_for_status().json()

        try:
            return {
                "median_ms": measure_latency(decode, min(_LATENCY_RECORDS, len(records))),
                "records_per_second": measure_throughput(decode, len(records)),
            }
        finally:
            server.terminate()


@click.command(help=__doc__)
@click.argument("model_name", metavar="MODEL")
@click.argument("data")
@click.option("--records", "record_count", default=10_000)
def main(model_name: str, data: str, record_count: int) -> None:
    model, cpus = lpn_tf.load(model_name), sorted(os.sched_getaffinity(0))
    rows = islice(cycle(harness.load_records(data, model)), record_count)
    records = [dict(zip(model.schema.names, row, strict=True)) for row in rows]
    results: dict = {"machine": harness.get_machine(), "records": record_count}
    with tempfile.TemporaryDirectory() as directory:
        os.environ["XDG_CACHE_HOME"] = directory
        small_path, large_path = Path(directory, "one.jsonl"), Path(directory, "all.jsonl")
        small_path.write_text(json.dumps(records[0]))
        large_path.write_text("\n".join(map(json.dumps, records)))
        results["cold"] = measure_cold_start(model_name, small_path)
        export_directory = Path(directory, "export")
        measure_command(*_CLI, "export", model_name, export_directory)
        for core_count in (1, 2):
            os.sched_setaffinity(0, cpus[:core_count])
            seconds, peak_mib = measure_command(
                *_CLI, "generate", model_name, "--input", large_path, "--json"
            )
            results[f"cores={core_count}"] = {
                "cli": {"records_per_second": record_count / seconds, "peak_mib": peak_mib},
                "http": measure_server(export_directory, records),
            }
    click.echo(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
