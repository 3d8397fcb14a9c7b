"""Measures a model of the zoo, and rewrites its recorded outputs and the figures of its card.

With --run, that run first replaces the model, with its weights rounded to 16 bits. Every figure is
of the weights as they ship. Use an idle machine, since latency is one of them.
"""

import json
import re
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from decoding_timers import load_signature, measure_latency

from lpn_tf import Model, zoo
from lpn_tf.core import storage
from lpn_tf.core.config import RERANKING_SETTINGS
from lpn_tf.core.schema import Corpus
from lpn_tf.data.datasets import load_dataset
from lpn_tf.inference.evaluation import Evaluation
from lpn_tf.training.run_directory import hash_weights

_ZOO_DIRECTORY = Path(__file__).parents[1] / "saved_models"
_LATENCY_RECORDS = 60
_METRICS = {
    "exact_match": "Exact match",
    "sentence_bleu": "Sentence BLEU",
    "corpus_bleu": "Corpus BLEU",
}


@click.command(help=__doc__)
@click.argument("name")
@click.option(
    "--run",
    "runs",
    type=Path,
    multiple=True,
    help="A finished run of `lpn-plus` on a named dataset. Repeat it for each fine-tuning.",
)
def main(name: str, runs: Sequence[Path]) -> None:
    directory = _ZOO_DIRECTORY / name
    card = _copy_run(runs, directory) if runs else json.loads((directory / zoo.CARD).read_bytes())
    model, corpus = Model(directory), load_dataset(card["dataset"])
    card["parameters"] = sum(w.numpy().size for w in model.generator.trainable_weights)
    card["splits"] |= _score_splits(model, corpus)
    with tempfile.TemporaryDirectory() as export_directory:
        values = [example.values for example in corpus.splits["dev"][:_LATENCY_RECORDS]]
        decode = load_signature(model.export(export_directory), model.schema.names, values)
        card["median_ms"] = round(measure_latency(decode, len(values)), 1)
    (directory / zoo.CARD).write_text(json.dumps(card, indent=1) + "\n", "utf-8")

    records = list(map(json.loads, (directory / zoo.EXAMPLES).read_bytes().splitlines()))
    rows = [r | {"code": o.code} for r, o in zip(records, model.generate(records), strict=True)]
    (directory / zoo.EXAMPLES).write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")

    page = directory / "README.md"
    section = f"## Training and scores\n\n{_format_figures(card)}\n"
    text = re.sub(r"(?s)## Training.*?(?=## )", lambda _: section, page.read_text("utf-8"))
    page.write_text(text, "utf-8")


def _validate_runs(runs: Sequence[Path], states: Sequence[dict[str, Any]]) -> None:
    """Raises unless the commands of `runs`, in order, would train the last one on any machine."""
    expected_hashes = list(map(hash_weights, runs[:-1]))
    if [state["identity"]["starting model"] for state in states[1:]] != expected_hashes:
        raise click.UsageError("each --run but the first must be fine-tuned from the previous one")
    if any(Model(run).config.train_on_dev for run in runs[:-1] or runs):
        raise click.UsageError("only the last of several runs may have train_on_dev")
    for word in (word for state in states for word in shlex.split(state["command"])):
        if Path(word).is_absolute():
            raise click.UsageError(f"a card's command cannot have the absolute path {word}")


def _copy_run(runs: Sequence[Path], directory: Path) -> dict[str, Any]:
    """Copies the last run's model into `directory`, and returns what the card says of training.

    A run with `train_on_dev` takes its dev scores, and all that is fitted on dev, from its twin.
    """
    states = [storage.read_json(run / storage.RUN_STATE_FILE) for run in runs]
    _validate_runs(runs, states)
    run, dataset = runs[-1], states[-1]["dataset"]
    twin = runs[-2] if Model(run).config.train_on_dev else None
    arrays, splits = storage.read_arrays(run / storage.WEIGHTS_FILE), {}
    description = storage.read_json(run / storage.MODEL_CONFIG_FILE)
    del description["format"]
    if twin:
        model, twin_arrays = Model(twin), storage.read_arrays(twin / storage.WEIGHTS_FILE)
        arrays |= {name: twin_arrays[name] for name in ("calibration", "length_reward")}
        description["config"] |= zip(
            RERANKING_SETTINGS, model.config.reranking_weights, strict=True
        )
        if not model.config.lexical:
            description["vocabulary"]["lexicon"] = []
        splits["dev, by its twin"] = _summarize_scores(model.evaluate(dataset, "dev"))
    storage.write_json(directory / storage.MODEL_CONFIG_FILE, description)
    float16_arrays = {name: array.astype(np.float16) for name, array in arrays.items()}
    storage.write_arrays(directory / storage.WEIGHTS_FILE, float16_arrays)
    return {
        "dataset": dataset,
        "command": "\n".join(state["command"] for state in states),
        "training_seconds": round(sum(state["results"]["seconds"] for state in states)),
        "steps": sum(state["results"]["steps"] for state in states),
        "splits": splits,
    }


def _score_splits(model: Model, corpus: Corpus) -> dict[str, Any]:
    """Scores the held-out splits and, if the records have a domain, each domain of test."""
    splits = ("test",) if model.config.train_on_dev else ("dev", "test")
    parts = {split: model.evaluate(corpus.name, split) for split in splits}
    if corpus.name == "mtg_cards":  # The tests recheck this part, which is quick.
        dev = parts["dev"]
        parts["dev, first 60"] = Evaluation(corpus.schema, dev.examples[:60], dev.outputs[:60])
    if "domain" in corpus.schema.names:
        test, column = parts["test"], corpus.schema.names.index("domain")
        pairs = list(zip(test.examples, test.outputs, strict=True))
        for domain in sorted({example.values[column] for example in test.examples}):
            domain_pairs = (pair for pair in pairs if pair[0].values[column] == domain)
            parts[f"test, {domain}"] = Evaluation(corpus.schema, *zip(*domain_pairs, strict=True))
    return {name: _summarize_scores(part) for name, part in parts.items()}


def _summarize_scores(part: Evaluation) -> dict[str, Any]:
    return {
        "examples": len(part.examples),
        "scores": {key: round(x, 2) for key, x in part.scores.items()},
        "intervals": {key: [round(x, 2) for x in pair] for key, pair in part.intervals.items()},
    }


def _format_figures(card: dict[str, Any]) -> str:
    rows = [f"| Split | Examples | {' | '.join(_METRICS.values())} |", "|---" * 5 + "|"]
    for name, part in card["splits"].items():
        cells = (
            "{:.1f} ({:.1f}–{:.1f})".format(part["scores"][key], *part["intervals"][key])
            for key in _METRICS
        )
        rows.append(f"| {name} | {part['examples']:,} | {' | '.join(cells)} |")
    seconds = card["training_seconds"]
    duration = f"{seconds} seconds" if seconds < 90 else f"{seconds / 60:.0f} minutes"
    lines = [
        f"```sh\n{card['command']}\n```\n",
        f"It has {card['parameters'] / 1e6:.1f} million parameters, and took {card['steps']:,} "
        f"steps in {duration}. Its SavedModel answers in a",
        f"median of {card['median_ms']:.0f} ms. Brackets hold 95% bootstrap intervals, and the "
        "[method](../README.md#how-the-cards-are-measured)",
        "is the same for every card.\n",
        *rows,
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    main()
