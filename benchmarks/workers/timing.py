"""Timing that every worker does the same way. It needs only the standard library."""

import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

JOB: dict[str, Any] = json.loads(sys.argv[1])


def measure_throughput(run_step: Callable[[], float], seconds: float) -> float:
    """Return the examples per second of `run_step`, which returns its number, after a warm-up."""
    for _ in range(3):
        run_step()
    start_time, example_count = time.perf_counter(), 0.0
    while (elapsed_seconds := time.perf_counter() - start_time) < seconds:
        example_count += run_step()
    return example_count / elapsed_seconds


def print_result(**result: Any) -> None:
    """Print a worker's result, with its peak memory."""
    # `getrusage` would count the memory of the process that started this one.
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    print(json.dumps(result | {"peak_mb": round(peak)}))
