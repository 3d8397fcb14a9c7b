"""`lpn_tf.train`"""

import os
import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lpn_tf import runtime
from lpn_tf.baselines import BASELINES, get_baseline_class
from lpn_tf.core.config import RERANKING_SETTINGS, Config
from lpn_tf.core.defaults import resolve_defaults
from lpn_tf.core.errors import LpnError
from lpn_tf.core.presets import load_config
from lpn_tf.core.schema import Language
from lpn_tf.data import sources
from lpn_tf.inference.model import Model, load
from lpn_tf.training.run_directory import RunDirectory, restore_defaults, restore_language

_ARCHITECTURE_SETTINGS = (
    *("system", "symbols", "predictors", "copy", "width", "encoder_layers", "decoder_layers"),
    *("heads", "hidden", "embedding", "word_vectors", "c2w", "attention", "history"),
)
_DATA_DEPENDENT_SETTINGS = (
    "minutes",
    "steps",
    "batch_size",
    "dropout",
    "unit_count",
    "min_symbols",
    *RERANKING_SETTINGS,
)


def train(
    data: sources.Data,
    output: str | Path,
    *,
    config: str | Path | Config | None = None,
    settings: Mapping[str, Any] | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    base: str | Path | None = None,
    manual_dir: Path | None = None,
    target: str | None = None,
    dev: sources.Data | None = None,
    singular: Sequence[str] = (),
    text: Sequence[str] = (),
    ignore: Sequence[str] = (),
    language: Language | None = None,
    target_file: str | Path | None = None,
    encoding: str | None = None,
    skip_invalid: bool = False,
    callbacks: Sequence[Any] = (),
    quiet: bool = False,
) -> Model:
    """Train a model, or resume the same training if it was interrupted.

    Args:
        data: A dataset's name, a file, mappings in memory, a DataFrame or a `tf.data.Dataset`.
        output: The run directory.
        config: A preset's name, a file of settings, or a `Config`. The default is `lpn-plus`.
        settings: Changes to the config.
        minutes: The time limit.
        seed: Determines the initial weights, the order of examples, and dropout.
        base: A run, or a model of the zoo, to fine-tune. Its config is then the default.
        manual_dir: A directory of dataset files to use instead of downloading.
        target: The column that holds the code.
        dev: Dev examples, in any form of `data` but a name. By default, rows are held out.
        singular: Columns to read as singular fields.
        text: Columns to read as text fields.
        ignore: Columns to omit.
        language: The language of the code, instead of the inferred one.
        target_file: A text file whose line n is the code for line n of `data`.
        encoding: The encoding of text files, if it is not UTF-8.
        skip_invalid: Whether to omit invalid rows, instead of raising an error that names them.
        callbacks: Keras callbacks to add to those of `fit`.
        quiet: Whether to print no progress.
    """
    options = {
        **{"target": target, "dev": dev, "language": language, "target_file": target_file},
        **{"singular": singular, "text": text, "ignore": ignore},
        **{"encoding": encoding, "skip_invalid": skip_invalid},
    }
    shortcuts = {"minutes": minutes, "seed": seed}
    base_model = None if base is None else load(base)
    overrides = {**(settings or {}), **{k: v for k, v in shortcuts.items() if v is not None}}
    run_config = _resolve_config(config, base_model, overrides)
    if run_config.predictors != Config.predictors:  # The registry imports TensorFlow.
        runtime.start_tensorflow()
        from lpn_tf.data.tape import validate_predictors

        validate_predictors(run_config.predictors)
    base_schema = base_model.schema if base_model else None
    corpus = sources.load_corpus(data, manual_dir, base_schema, **options)
    if language is None:
        corpus = restore_language(Path(output), corpus)
    # Defaults are resolved first, so that they are those of a run that holds the dev split out.
    run_config = resolve_defaults(
        restore_defaults(Path(output), run_config),
        corpus.splits["train"],
        base_has_reverse_model=bool(base_model and base_model.config.reverse),
    )
    if run_config.train_on_dev:
        corpus = corpus.without_dev()
    arguments = {"output": output, "config": config, "from": base, "manual_dir": manual_dir}
    changes = [f"{key}={value}" for key, value in (settings or {}).items()]
    command = _format_command(data, {**arguments, "set": changes, **shortcuts, **options})

    with RunDirectory(Path(output), corpus, run_config, base_model, command, quiet) as run:
        if run.is_finished:
            run.log_message(f"{output} has already finished training.")
        elif run_config.system in BASELINES:
            _fit_baseline(run)
        else:
            runtime.start_tensorflow()
            from lpn_tf.training.trainer import train_network

            train_network(run, callbacks)
    return Model(output)


def _resolve_config(
    source: str | Path | Config | None, base_model: Model | None, settings: Mapping[str, Any]
) -> Config:
    if source is None and base_model:
        defaults: dict[str, Any] = dict.fromkeys(_DATA_DEPENDENT_SETTINGS)
        defaults |= {"train_on_dev": False, "first_context": True}
        defaults["learning_rate"] = (base_model.config.learning_rate or 0) / 3
        source = base_model.config.override(defaults)
    config = load_config(source or "lpn-plus").override(settings)
    if not base_model:
        return config
    inherited = {name: getattr(base_model.config, name) for name in _ARCHITECTURE_SETTINGS}
    for name, value in inherited.items():
        if getattr(config, name) not in (None, value):
            raise LpnError(f"fine-tuning cannot change {name}, which is {value} in the model")
    return config.override(inherited)


def _format_command(data: sources.Data, arguments: Mapping[str, Any]) -> str | None:
    """Return the equivalent `lpn-tf train` command, or None if an argument is not text."""
    words: list[Any] = ["lpn-tf", "train", data]
    for name, value in arguments.items():
        option = f"--{name.replace('_', '-')}"
        for item in value if name in ("set", "singular", "text", "ignore") else [value]:
            if item is not None and item is not False:
                words += [option] if item is True else [option, item]
    is_text = all(isinstance(word, str | int | float | os.PathLike) for word in words)
    return shlex.join(map(str, words)) if is_text else None


def _fit_baseline(run: RunDirectory) -> None:
    config, corpus = run.config, run.corpus
    baseline = get_baseline_class(config.system).fit(
        corpus.splits["train"],
        corpus.splits["dev"],
        corpus.schema,
        minutes=config.minutes or 5.0,
        seed=config.seed,
    )
    run.write_model_config(
        {"config": asdict(config), "schema": asdict(corpus.schema), "state": baseline.get_state()}
    )
    run.finish({"seconds": time.monotonic() - run.start_time})
