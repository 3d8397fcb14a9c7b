"""A run directory: its lock, and the identity of the training job that owns it."""

import hashlib
import json
import os
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

from lpn_tf.core import migrations, storage
from lpn_tf.core.config import Config
from lpn_tf.core.errors import LpnError
from lpn_tf.core.schema import Corpus
from lpn_tf.inference.model import Model

_LOCK_FILE = ".lock"


class RunDirectory:
    """Locks a directory for one training job, and refuses a directory of another job.

    Of several workers, only the chief writes. The others read its checkpoint to resume.
    """

    def __init__(
        self,
        path: Path,
        corpus: Corpus,
        config: Config,
        base_model: Model | None = None,
        command: str | None = None,
        quiet: bool = False,
    ) -> None:
        self.path, self.corpus, self.config, self.base_model = path, corpus, config, base_model
        self.is_chief = _is_chief()
        self.quiet = quiet or not self.is_chief
        self.start_time = time.monotonic()
        self.is_finished = self._has_released_defaults = False
        self._command, self._exit_stack = command, ExitStack()
        self._identity = {
            "data": _hash_corpus(corpus),
            "starting model": base_model and hash_weights(base_model.directory),
            **json.loads(json.dumps(asdict(config))),
        }

    def __enter__(self) -> Self:
        import filelock

        with ExitStack() as stack:
            self._validate_directory()
            if self.is_chief:
                self.path.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(filelock.FileLock(self.path / _LOCK_FILE, timeout=0))
                except filelock.Timeout as error:
                    raise LpnError(f"another process is training in {self.path}") from error
                self._validate_directory()
                if not self.is_finished:
                    self._write_state(None)
            self._exit_stack = stack.pop_all()
        train_count, dev_count = (len(self.corpus.splits[split]) for split in ("train", "dev"))
        self.log_message(
            f"{self.corpus.name}: {train_count:,} training and {dev_count:,} dev examples"
        )
        for note in self.corpus.notes:
            self.log_message(note)
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        # A run that failed before it saved any weights leaves its directory free for another job.
        has_weights = any(
            (self.path / n).exists() for n in (storage.CHECKPOINT_FILE, storage.WEIGHTS_FILE)
        )
        if error_type and self.is_chief and not has_weights and not self.is_finished:
            for name in (storage.MODEL_CONFIG_FILE, storage.RUN_STATE_FILE):
                (self.path / name).unlink(missing_ok=True)
        self._exit_stack.close()

    def log_message(self, message: str) -> None:
        """Print to standard error, above any progress bar."""
        from tqdm import tqdm

        if not self.quiet:
            tqdm.write(message, sys.stderr)

    def write_model_config(self, data: Mapping[str, Any]) -> None:
        """Write `model.json`."""
        if self.is_chief:
            storage.write_json(self.path / storage.MODEL_CONFIG_FILE, data)

    def finish(self, results: dict[str, Any]) -> None:
        """Record `results`, which marks the run as finished."""
        self._write_state(results)
        self.is_finished = True
        (self.path / storage.CHECKPOINT_FILE).unlink(missing_ok=True)

    def _write_state(self, results: dict[str, Any] | None) -> None:
        state = {
            "dataset": Path(self.corpus.name).name,
            "notes": self.corpus.notes,
            "command": self._command,
            "identity": self._identity,
            "has_released_defaults": self._has_released_defaults,
            "results": results,
        }
        storage.write_json(self.path / storage.RUN_STATE_FILE, state)

    def _validate_directory(self) -> None:
        state_path = self.path / storage.RUN_STATE_FILE
        if self.path.is_file():
            raise LpnError(f"{self.path} is a file; choose another --output")
        if not state_path.exists():
            names = {entry.name for entry in self.path.glob("[!.]*")}
            # The chief can create the file at any moment.
            if names - {"logs", storage.RUN_STATE_FILE} and not state_path.exists():
                raise LpnError(
                    f"{self.path} has files that are not a run's; choose another --output"
                )
            return
        state = storage.read_json(state_path)
        with storage.wrap_read_errors(state_path):
            identity, self.is_finished = dict(state["identity"]), state["results"] is not None
        self._has_released_defaults = state.get("has_released_defaults", False)
        for name, stored in identity.items():
            if self._identity.get(name, stored) != stored:
                detail = "" if name in ("data", "starting model") else f" ({stored})"
                raise LpnError(
                    f"{self.path} holds a run with different {name}{detail}; "
                    "choose another --output, or delete it"
                )


def restore_language(path: Path, corpus: Corpus) -> Corpus:
    """Return `corpus` with the language of the run in `path`, if any: inference can change."""
    config_path = path / storage.MODEL_CONFIG_FILE
    if not (config_path.is_file() and (path / storage.RUN_STATE_FILE).is_file()):
        return corpus
    with storage.wrap_read_errors(config_path):
        language = storage.read_json(config_path)["schema"]["language"]
    return replace(corpus, schema=replace(corpus.schema, language=language))


def restore_defaults(path: Path, config: Config) -> Config:
    """Give `config` the defaults of the run in `path`, if an earlier release started it."""
    state_path = path / storage.RUN_STATE_FILE
    state = storage.read_json(state_path) if state_path.is_file() else {}
    if not state.get("has_released_defaults"):
        return config
    stored = migrations.RELEASED_DEFAULTS | state["identity"]
    return config.override({k: stored.get(k) for k, v in asdict(config).items() if v is None})


def hash_weights(directory: Path) -> str:
    """Return the SHA-256 of a model's weights, by which a run identifies its starting model."""
    return hashlib.sha256((directory / storage.WEIGHTS_FILE).read_bytes()).hexdigest()


def _hash_corpus(corpus: Corpus) -> str:
    """Hash the schema and examples. Stored runs depend on this exact serialization."""
    schema = corpus.schema
    fields = [
        f"Field(name={f.name!r}, kind={f.kind!r}, rewrites={f.rewrites!r})" for f in schema.fields
    ]
    digest = hashlib.sha256(
        f"Schema(fields=({', '.join(fields)}{',' * (len(fields) == 1)}), "
        f"language={schema.language!r}, target={schema.target!r}, "
        f"ignored={schema.ignored!r})".encode()
    )
    for split in ("train", "dev"):
        for item in (split, *corpus.splits[split]):
            digest.update(json.dumps(item).encode())
    return digest.hexdigest()


def _is_chief() -> bool:
    try:
        tf_config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        task = tf_config.get("task", {"type": "chief"})
        has_chief = "chief" in tf_config.get("cluster", {})
        return task["type"] == "chief" or (not has_chief and int(task["index"]) == 0)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise LpnError(f"TF_CONFIG does not describe a cluster and a task: {error}") from error
