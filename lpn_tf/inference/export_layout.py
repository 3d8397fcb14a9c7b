"""The paths in an export directory, and the commands that serve one."""

import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

SERVER_CONFIG_FILE = "models.config"
WARM_UP_FILE = Path("assets.extra", "tf_serving_warmup_requests")
SOURCE_MODEL_DIRECTORY = Path("assets.extra", "lpn_tf")
"""Within a version: a copy of the model that was exported. TF Serving ignores it."""

DEFAULT_SIGNATURE, N_BEST_SIGNATURE = SIGNATURES = ("serving_default", "n_best")
REQUEST_TIMEOUT_SECONDS = 300
"""The client's default timeout, which the printed command also gives to TF Serving."""


def parse_version(name: str) -> int | None:
    """Return the version number in a directory's name, which may have leading zeros, or None."""
    return int(name) if re.fullmatch("[0-9]+", name) else None


def list_versions(directory: Path) -> dict[int, Path]:
    """Return the path of each version in an export directory, by its number."""
    numbers = ((parse_version(path.name), path) for path in sorted(directory.iterdir()))
    return {number: path for number, path in numbers if number is not None}


def get_served_name(directory: Path) -> str:
    """Return the name that the model in `directory` has in URLs."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", directory.resolve().name).strip("_") or "model"


def format_serving_commands(directory: Path, field_names: Sequence[str]) -> str:
    """Return the shell commands that serve `directory` with TF Serving, and query it."""
    name = get_served_name(directory)
    volume = shlex.quote(f"{directory.resolve()}:/models/{name}:ro")
    body = shlex.quote(json.dumps({"instances": [dict.fromkeys(field_names, "1")]}))
    return (
        f"docker run --rm -p 127.0.0.1:8501:8501 -v {volume} \\\n"
        f"  -e MODEL_NAME={name} -e TF_ENABLE_ONEDNN_OPTS=0 tensorflow/serving \\\n"
        f"  --rest_api_timeout_in_ms={1000 * REQUEST_TIMEOUT_SECONDS}"
        " --tensorflow_intra_op_parallelism=1\n"
        f"curl http://localhost:8501/v1/models/{name}:predict -d {body}"
    )
