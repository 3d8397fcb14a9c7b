"""Load tests of `lpn-tf serve`. The exit status is 1 if a result misses its target.

\b
1. Concurrent clients: checks every response against the Python API, and the server's memory.
2. Large requests: times small requests while large ones run, and after their clients disconnect.
3. Shutdown: times SIGTERM while large requests run.

python benchmarks/serving_load.py hearthstone hearthstone_cards
"""

import json
import random
import statistics
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from typing import Any

import click
import harness
import httpx
import psutil

import lpn_tf
from lpn_tf import runtime
from lpn_tf.core.outputs import Output
from lpn_tf.core.schema import MAX_RECORD_BYTES
from lpn_tf.data.sources import load_split
from lpn_tf.serving.protocol import MAX_REQUEST_BYTES, MAX_REQUEST_RECORDS

type Record = dict[str, str]

INVALID_BODIES = [
    "{oops",
    "[" * 100_000,
    " " * (MAX_REQUEST_BYTES + 1),
    json.dumps({"instances": [{"no such field": 1}]}),
    json.dumps({"instances": [{}] * (MAX_REQUEST_RECORDS + 1)}),
    json.dumps({"instances": [{}], "signature_name": "other"}),
]
MAX_MEMORY_GROWTH = 1.1
"""The bound on peak memory, relative to its peak in the first quarter of the requests."""
MAX_SMALL_REQUEST_SECONDS = 1.0
MAX_SHUTDOWN_SECONDS = 5.0


class LoadTest:
    """Measurements of one running server."""

    def __init__(self, server: psutil.Popen, http: httpx.Client, records: list[Record]) -> None:
        self.server, self.http, self.records = server, http, records
        if not (model_url := server.stdout.readline().strip()):
            sys.exit("the server did not start")
        self.url = httpx.URL(f"{model_url}:predict")

    def run_concurrent_clients(
        self, expected: list[Output], request_count: int, client_count: int
    ) -> dict[str, Any]:
        """Send requests of 1 or 3 records, a tenth of them invalid, and check each response."""

        def send_request(index: int) -> tuple[str, int]:
            rng = random.Random(index)
            if index % 10 == 9:
                response = self.http.post(self.url, content=rng.choice(INVALID_BODIES))
                is_correct = response.status_code == 400 and "error" in response.json()
            else:
                indices = rng.choices(range(len(self.records)), k=rng.choice([1, 1, 1, 3]))
                body = {"instances": [self.records[i] for i in indices]}
                response = self.http.post(self.url, json=body)
                is_correct = response.status_code == 200 and all(
                    row["code"] == expected[i].code
                    and abs(row["log_prob"] - expected[i].log_prob) < 1e-3
                    for row, i in zip(response.json()["predictions"], indices, strict=True)
                )
            outcome = f"{response.status_code} {'correct' if is_correct else 'incorrect'}"
            return outcome, self.server.memory_info().rss

        with ThreadPoolExecutor(client_count) as pool:
            outcomes, memory = zip(*pool.map(send_request, range(request_count)), strict=True)
        quarters = (memory[n * request_count // 4 : (n + 1) * request_count // 4] for n in range(4))
        return {
            "responses": Counter(outcomes),
            "peak_mib_by_quarter": [max(quarter) >> 20 for quarter in quarters],
        }

    def time_small_requests(self) -> dict[str, float]:
        """Return the median and maximum seconds of 20 consecutive single-record requests."""
        seconds = []
        for record in self.records[:20]:
            response = self.http.post(self.url, json={"instances": [record]}).raise_for_status()
            seconds.append(round(response.elapsed.total_seconds(), 3))
        return {"median": statistics.median_high(seconds), "max": max(seconds)}

    def start_large_requests(self) -> list[HTTPConnection]:
        """Start two requests per core, each with the most records, all of the maximum size."""
        record = self.records[0]
        name = max(record, key=lambda name: len(record[name]))
        padding = "." * (MAX_RECORD_BYTES - len("".join(record.values()).encode()))
        instances = [record | {name: record[name] + padding}] * MAX_REQUEST_RECORDS
        connections = []
        for _ in range(2 * runtime.get_cpu_count()):
            connections.append(HTTPConnection(self.url.host, self.url.port))
            connections[-1].request("POST", self.url.path, json.dumps({"instances": instances}))
        time.sleep(0.5)
        return connections

    def run_large_requests(self) -> dict[str, Any]:
        """Time small requests beside large ones, and the work that is left after a disconnect."""
        seconds = {"idle": self.time_small_requests()}
        connections = self.start_large_requests()
        seconds["beside_running"] = self.time_small_requests()
        for connection in connections:
            connection.close()
        start = time.perf_counter()
        while self.server.cpu_percent(interval=0.2) > 10:
            pass
        seconds_until_idle = round(time.perf_counter() - start, 1)
        for connection in self.start_large_requests():
            connection.close()
        seconds["beside_abandoned"] = self.time_small_requests()
        return {"small_request_seconds": seconds, "seconds_until_idle": seconds_until_idle}

    def time_shutdown(self) -> dict[str, float]:
        """Time SIGTERM while large requests run."""
        connections = self.start_large_requests()
        start = time.perf_counter()
        self.server.terminate()
        self.server.wait()
        for connection in connections:
            connection.close()
        return {"shutdown_seconds": round(time.perf_counter() - start, 1)}


@click.command(help=__doc__)
@click.argument("model")
@click.argument("data")
@click.option("--requests", "request_count", type=click.IntRange(4), default=2000)
@click.option("--clients", "client_count", default=16)
def main(model: str, data: str, request_count: int, client_count: int) -> None:
    loaded = lpn_tf.load(model)
    examples = load_split(data, "test", loaded.schema, None)[:200]
    records = [dict(zip(loaded.schema.names, e.values, strict=True)) for e in examples]
    expected = loaded.generate(records)

    command = [sys.executable, "-m", "lpn_cli", "serve", model, "--port", "0"]
    with (
        psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        httpx.Client(timeout=300, trust_env=False) as http,
    ):
        try:
            test = LoadTest(server, http, records)
            results = test.run_concurrent_clients(expected, request_count, client_count)
            results |= test.run_large_requests() | test.time_shutdown()
        finally:
            if server.is_running():
                server.kill()
    click.echo(json.dumps({"machine": harness.get_machine(), **results}, indent=1))
    peaks, latencies = results["peak_mib_by_quarter"], results["small_request_seconds"].values()
    sys.exit(
        any("incorrect" in outcome for outcome in results["responses"])
        or max(peaks) > MAX_MEMORY_GROWTH * peaks[0]
        or max(latency["max"] for latency in latencies) > MAX_SMALL_REQUEST_SECONDS
        or results["shutdown_seconds"] > MAX_SHUTDOWN_SECONDS
    )


if __name__ == "__main__":
    main()
