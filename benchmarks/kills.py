"""Kills a training run at random moments, and checks what each kill loses.

Each start must resume from the step of the checkpoint that the kill left, and the last weights must
equal those of a run that was never stopped. Every fourth kill is followed by a Ctrl-C too.
"""

import json
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import own_data

from lpn_tf.core import storage


def start_training(rows: Path, run: Path, steps: int) -> subprocess.Popen:
    """Starts training, with checkpoints so frequent that many kills fall during one."""
    settings = [f"steps={steps}", "checkpoint_seconds=0.2", "width=64", "patience=0"]
    command: list = [sys.executable, "-m", "lpn_cli", "train", rows, "--output", run]
    command += [f"--set={setting}" for setting in settings]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def read_checkpoint_step(run: Path) -> int:
    """The step of the run's checkpoint, all of which must be readable."""
    path = run / "checkpoint.npz"
    return int(storage.read_arrays(path)["progress/step"]) if path.exists() else 0


def wait_for_checkpoint(step: int, run: Path, process: subprocess.Popen) -> None:
    """Waits for a checkpoint that is later than `step`."""
    while read_checkpoint_step(run) <= step and process.poll() is None:
        time.sleep(0.2)


@click.command(help=__doc__)
@click.option("--kills", default=20)
@click.option("--steps", default=500)
def main(kills: int, steps: int) -> None:
    rng, log = random.Random(0), []
    signals = [s for n in range(kills) for s in (signal.SIGKILL, signal.SIGINT)[: 1 + (n % 4 == 3)]]
    with tempfile.TemporaryDirectory() as temporary:
        reference, killed = Path(temporary, "reference"), Path(temporary, "killed")
        rows = own_data.write_rows(
            Path(temporary, "rows.csv"), own_data.create_flag_row, "training", 400
        )
        start_time = time.monotonic()
        with start_training(rows, reference, steps) as process:
            wait_for_checkpoint(0, reference, process)
            startup_seconds = time.monotonic() - start_time
            process.communicate()
        for kill_signal in signals:
            previous_step = read_checkpoint_step(killed)
            with start_training(rows, killed, steps) as process:
                # A quarter of the kills fall in the start-up, and the rest during training.
                if not (is_early := rng.random() < 0.25):
                    wait_for_checkpoint(previous_step, killed, process)
                time.sleep(rng.uniform(0, startup_seconds / 2 if is_early else 0.6))
                process.send_signal(kill_signal)
                resumed = re.findall(r"Resuming from step (\S+)", process.communicate()[1])
            if (killed / "run.json").exists() and storage.read_json(killed / "run.json")["results"]:
                sys.exit("the run ended before its last kill; give more --steps")
            is_consistent = read_checkpoint_step(killed) >= previous_step and resumed in (
                [],
                [f"{previous_step:,}"],
            )
            log.append(
                {
                    "signal": kill_signal.name,
                    "step": read_checkpoint_step(killed),
                    "is_consistent": is_consistent,
                }
            )
        start_training(rows, killed, steps).communicate()
        first, second = (
            storage.read_arrays(run / storage.WEIGHTS_FILE) for run in (reference, killed)
        )
    equal = all(np.array_equal(first[name], second[name]) for name in first)
    print(json.dumps({"kills": log, "equal_weights": equal}))
    sys.exit(not (equal and all(entry["is_consistent"] for entry in log)))


if __name__ == "__main__":
    main()
