"""Latency and throughput on one core, from text to text, beside CTranslate2.

\b
python benchmarks/decoding_speed.py django django_code

Both systems decode DATA's held-out records, and write the same text.
The peer's figure is its best over number formats, vocabulary sizes and batch sizes. The systems
then alternate for several rounds in one process, and the median round is reported.
"""

import json
import os
import statistics
import tempfile
from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path

import click
import harness
from ctranslate2 import get_supported_compute_types
from ctranslate2_peer import Peer
from decoding_timers import Decode, load_signature, measure_latency, measure_throughput

import lpn_tf
from lpn_tf.core.schema import Values
from lpn_tf.data.sources import load_corpus

_UNIT_COUNTS, _PEER_BATCH_SIZES = (1200, 4000), (8, 32)
_TRIAL_SIZE = 32


def create_peer_variants(
    peers: dict[int, Peer], records: list[Values], codes: list[str], beam_size: int
) -> dict[tuple, Decode]:
    """Return a function for each (unit count, number format, batch size)."""

    def decode(peer: Peer, translator: object, units: list, size: int, indices: Sequence) -> object:
        batch, outputs = [records[i] for i in indices], [units[i] for i in indices]
        return peer.translate(translator, batch, outputs, beam_size, size)

    variants: dict[tuple, Decode] = {}
    compute_types = sorted(get_supported_compute_types("cpu") - {"int8"})  # An alias.
    for (unit_count, peer), compute_type in product(peers.items(), compute_types):
        arguments = peer, peer.load_translator(compute_type), list(map(peer.encode_output, codes))
        for size in _PEER_BATCH_SIZES:
            variants[unit_count, compute_type, size] = partial(decode, *arguments, size)
    return variants


@click.command(help=__doc__)
@click.argument("model_name", metavar="MODEL")
@click.argument("data")
@click.option("--records", "max_records", default=1000, help="The most records to decode.")
@click.option("--rounds", "round_count", default=3)
@click.option("--beam", type=int, help="The beam size of both systems, if not the model's.")
def main(model_name: str, data: str, max_records: int, round_count: int, beam: int | None) -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    model = lpn_tf.load(model_name)
    beam = beam or model.config.beam
    records = harness.load_records(data, model)[:max_records]
    codes = [output.code for output in model.stream(records, beam=beam)]
    training_examples = load_corpus(data, None, model.schema).splits["train"]
    with tempfile.TemporaryDirectory() as directory:
        export_directory = model.export(Path(directory, "export"), beam=beam)
        systems = {
            "saved_model": load_signature(export_directory, model.schema.names, records),
            "python": lambda indices: list(model.stream([records[i] for i in indices], beam=beam)),
        }
        peers = {
            count: Peer(training_examples, model.config, count, Path(directory, str(count)))
            for count in _UNIT_COUNTS
        }
        variants = create_peer_variants(peers, records, codes, beam)

    results: dict = {"machine": harness.get_machine(), "records": len(records), "beam": beam}
    trial_size = min(_TRIAL_SIZE, len(records))
    for metric, measure, select, keys in (
        ("median_ms", measure_latency, min, list(variants)[:: len(_PEER_BATCH_SIZES)]),
        ("records_per_second", measure_throughput, max, list(variants)),
    ):
        trials = {key: measure(variants[key], trial_size) for key in keys}
        best_key = select(trials, key=trials.__getitem__)
        systems["ctranslate2"] = variants[best_key]
        for decode in systems.values():
            decode([0])
        rounds = [
            {name: measure(decode, len(records)) for name, decode in systems.items()}
            for _ in range(round_count)
        ]
        results[metric] = {
            name: round(statistics.median(row[name] for row in rounds), 2) for name in systems
        } | {"peer_setting": " ".join(map(str, best_key))}
    click.echo(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
