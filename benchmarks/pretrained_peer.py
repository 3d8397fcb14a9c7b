"""Accuracy, latency and size, beside flan-t5-small fine-tuned on the same cores for the same time.

\b
python benchmarks/pretrained_peer.py hearthstone_cards
python benchmarks/pretrained_peer.py train.jsonl --test test.jsonl

Both systems train on the same rows, and decode with a beam of 5. PyTorch gets its own environment.
"""

import hashlib
import json
import os
import sys
from pathlib import Path

import click
import harness
from decoding_timers import measure_latency

import lpn_tf
from lpn_tf import metrics
from lpn_tf.data import sources

_LATENCY_RECORDS = 9


@click.command(help=__doc__)
@click.argument("data")
@click.option("--test", "test_path", help="A file of test examples, if DATA is not a dataset.")
@click.option("--minutes", default=5.0)
@click.option("--learning-rate", default=1e-3, help="The peak learning rate of the peer.")
@click.option("--work", type=Path, default=Path("runs/benchmarks"), help="For runs and the peer.")
@click.option("--run", type=Path, help="The directory of our run, which may have finished.")
def main(
    data: str,
    test_path: str | None,
    minutes: float,
    learning_rate: float,
    work: Path,
    run: Path | None,
) -> None:
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    python = harness.install_environment(work / "torch", version, ["torch", "transformers"])
    directory = work / hashlib.sha256(f"{data} {minutes}".encode()).hexdigest()[:8]
    directory.mkdir(parents=True, exist_ok=True)
    model = lpn_tf.train(data, run or directory / "run", minutes=minutes)
    splits = sources.load_corpus(data, None, model.schema).splits
    test = sources.read_examples(test_path, model.schema) if test_path else splits["test"]
    records = [example.values for example in test]

    job = {name: directory / f"{name}.json" for name in ("data", "outputs")}
    pairs = [(harness.format_source(values), code) for values, code in splits["train"]]
    job["data"].write_text(
        json.dumps({"train": pairs, "test": list(map(harness.format_source, records))})
    )
    settings = {"minutes": minutes, "learning_rate": learning_rate}
    peer = harness.run_worker(
        python, "flan_t5", {**job, **settings, "latency_records": _LATENCY_RECORDS}, {}
    )
    codes = [output.code for output in model.stream(records)]
    machine = harness.get_machine()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    latency = measure_latency(
        lambda indices: list(model.stream([records[i] for i in indices])), _LATENCY_RECORDS
    )
    ours = {
        "parameters": sum(weight.numpy().size for weight in model.generator.trainable_weights),
        "median_ms": round(latency, 1),
    }
    references, language = [example.code for example in test], model.schema.language
    results = {
        "machine": machine,
        "lpn-tf": ours | metrics.score(codes, references, language),
        "flan-t5-small": peer
        | metrics.score(json.loads(job["outputs"].read_bytes()), references, language),
    }
    click.echo(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
