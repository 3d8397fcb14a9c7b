"""Examples per second in training, beside an OpenNMT-tf model of the same size.

python benchmarks/training_speed.py --config lpn
"""

import json
import sys
from pathlib import Path

import click
import harness

from lpn_tf import runtime
from lpn_tf.data.datasets import load_dataset


@click.command(help=__doc__)
@click.option("--config", type=click.Choice(["lpn", "lpn-plus"]), default="lpn")
@click.option("--dataset", default="hearthstone_cards")
@click.option("--seconds", default=20.0, help="How long to time each system and setting.")
@click.option("--work", type=Path, default=Path("runs/benchmarks"), help="For the peers' files.")
def main(config: str, dataset: str, seconds: float, work: Path) -> None:
    python, cores = harness.install_opennmt(work / "opennmt"), runtime.get_cpu_count()
    job = {
        "config": config,
        "dataset": dataset,
        "seconds": seconds,
        "directory": harness.write_parallel_text(load_dataset(dataset), work / dataset),
    }
    settings = [
        harness.create_environment(intra, inter, onednn)
        for intra, inter in ((cores, cores), (1, cores))
        for onednn in (False, True)
    ]
    # The peer gets its defaults, and each setting that might beat them. We get our defaults.
    peers = [harness.run_worker(python, "opennmt_train", job, s) for s in ({}, *settings)]
    best = max(peers, key=lambda result: result["examples_per_second"])
    ours = harness.run_worker(sys.executable, "lpn_train", job, {})
    ratio = ours["examples_per_second"] / best["examples_per_second"]
    results = {"machine": harness.get_machine(), "lpn-tf": ours, "opennmt-tf": best, "ratio": ratio}
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
