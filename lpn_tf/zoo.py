"""The trained models that ship with the package."""

import json
from importlib import resources
from pathlib import Path
from typing import Any

from lpn_tf.core import storage
from lpn_tf.core.errors import LpnError
from lpn_tf.core.schema import normalize_name

CARD = "card.json"
"""A model's training command, scores and latency, as `benchmarks/model_card.py` measured them."""
EXAMPLES = "examples.jsonl"
"""Synthetic records, each with the code that the model generates for it."""


def list_model_directories() -> dict[str, Path]:
    """Return each model's directory by name."""
    paths = Path(str(resources.files("lpn_zoo"))).glob(f"*/{storage.MODEL_CONFIG_FILE}")
    return {path.parent.name: path.parent for path in sorted(paths)}


def models() -> list[dict[str, Any]]:
    """Return each model's name, directory, size in bytes and fields, and its card's figures."""
    summaries = []
    for name, directory in list_model_directories().items():
        paths = directory / storage.MODEL_CONFIG_FILE, directory / storage.WEIGHTS_FILE
        summary = {
            "name": name,
            "directory": str(directory),
            "bytes": sum(path.stat().st_size for path in paths),
            "fields": [field["name"] for field in storage.read_json(paths[0])["schema"]["fields"]],
        }
        summaries.append(summary | json.loads((directory / CARD).read_bytes()))
    return summaries


def find_model_directory(model: str | Path) -> Path | None:
    """Return the zoo's directory for a name, in any case. A `Path` is never a name."""
    return list_model_directories().get(normalize_name(model)) if isinstance(model, str) else None


def resolve_model_directory(model: str | Path) -> Path:
    """Return the directory of a run or, if there is no run of that name, of a zoo model."""
    path = Path(model)
    # A run that has not saved a model yet must not be mistaken for the zoo's.
    if any((path / name).exists() for name in (storage.MODEL_CONFIG_FILE, storage.RUN_STATE_FILE)):
        return path
    if directory := find_model_directory(model):
        return directory
    problem = f"has no {storage.MODEL_CONFIG_FILE}" if path.is_dir() else "is not a directory"
    raise LpnError(
        f"{model} {problem}; give the --output of `lpn-tf train`, "
        f"or a model of the zoo: {', '.join(list_model_directories())}"
    )
