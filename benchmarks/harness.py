"""What the benchmarks share: the peers' environments and text, and worker processes."""

import json
import os
import platform
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lpn_tf import Model, runtime
from lpn_tf.core.schema import Corpus, Values
from lpn_tf.data.sources import load_corpus

_WORKER_DIRECTORY = Path(__file__).with_name("workers")
# OpenNMT-tf needs TensorFlow 2.13, which has no build for a later Python.
_OPENNMT_PYTHON = "3.11"
_OPENNMT_REQUIREMENTS = ["OpenNMT-tf[tensorflow]==2.32.0", "tensorflow==2.13.1", "numpy<2"]


def create_environment(intra_threads: int, inter_threads: int, use_onednn: bool) -> dict[str, str]:
    """Return the variables for TensorFlow's thread pools, oneDNN and pooling allocator."""
    return {
        "TF_NUM_INTRAOP_THREADS": str(intra_threads),
        "TF_NUM_INTEROP_THREADS": str(inter_threads),
        "TF_ENABLE_ONEDNN_OPTS": str(int(use_onednn)),
        "TF_CPU_ALLOCATOR_USE_BFC": "true",
    }


def install_environment(directory: Path, version: str, requirements: Sequence[str]) -> Path:
    """Return the interpreter of a peer's environment, which uv creates on first use."""
    python, marker_path = directory / "bin" / "python", directory / "installed"
    if not marker_path.exists():
        uv = [sys.executable, "-m", "uv", "--quiet", "--no-config"]
        subprocess.run([*uv, "venv", "--clear", "--python", version, directory], check=True)
        subprocess.run([*uv, "pip", "install", "--python", python, *requirements], check=True)
        marker_path.touch()
    return python


def install_opennmt(directory: Path) -> Path:
    """Return the interpreter of OpenNMT-tf's environment."""
    return install_environment(directory, _OPENNMT_PYTHON, _OPENNMT_REQUIREMENTS)


def run_worker(
    python: Path | str, worker: str, job: Mapping[str, Any], environment: Mapping[str, str]
) -> dict[str, Any]:
    """Run a worker in a new process. It reads `job`, and prints its result, as JSON."""
    process = subprocess.run(
        [python, _WORKER_DIRECTORY / f"{worker}.py", json.dumps(job, default=str)],
        env={**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3", **environment},
        capture_output=True,
        text=True,
    )
    if process.returncode:
        sys.exit(f"{worker} failed:\n{process.stderr[-3000:]}")
    result = json.loads(process.stdout.splitlines()[-1]) | {"environment": dict(environment)}
    print(worker, result, file=sys.stderr)
    return result


def load_records(data: str, model: Model) -> list[Values]:
    """Return the dev records of `data`, or any test records if `model` has `train_on_dev`."""
    splits = load_corpus(data, None, model.schema).splits
    split = "test" if model.config.train_on_dev and splits.get("test") else "dev"
    return [example.values for example in splits[split]]


def format_source(values: Values) -> str:
    """Return a record as the one line that a peer reads."""
    return " ¦ ".join(values).replace("\n", " ")


def format_target(code: str) -> str:
    """Return code as the one line that a peer writes."""
    return code.replace("\n", "§").replace("    ", "¬")


def write_parallel_text(corpus: Corpus, directory: Path) -> Path:
    """Write the training split as the line-aligned files `train.source` and `train.target`."""
    directory.mkdir(parents=True, exist_ok=True)
    examples = corpus.splits["train"]
    for side, lines in (
        ("source", (format_source(example.values) for example in examples)),
        ("target", (format_target(example.code) for example in examples)),
    ):
        (directory / f"train.{side}").write_text("".join(f"{x}\n" for x in lines), "utf-8")
    return directory


def get_machine() -> dict[str, Any]:
    """Describe the machine."""
    return {
        "cores": runtime.get_cpu_count(),
        "system": platform.machine(),
        "python": platform.python_version(),
    }
