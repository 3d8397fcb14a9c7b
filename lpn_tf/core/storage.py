"""Models on disk: JSON and plain arrays, written atomically. Loading one runs no code from it."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from lpn_tf.core import migrations
from lpn_tf.core.errors import LpnError

if TYPE_CHECKING:
    import numpy as np

MODEL_CONFIG_FILE = "model.json"
WEIGHTS_FILE = "weights.npz"
RUN_STATE_FILE = "run.json"
CHECKPOINT_FILE = "checkpoint.npz"

_PARSE_ERRORS = (
    *(ValueError, LookupError, TypeError, AttributeError, RecursionError),
    *(EOFError, zipfile.BadZipFile, zlib.error),
)


@contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Open a temporary file that replaces `path` once it is complete and synced to disk."""
    temporary_path = path.with_name(f".{path.name}.partial")
    try:
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise LpnError(f"cannot write {path}: {error.strerror}") from error
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def wrap_read_errors(source: Path | str) -> Iterator[None]:
    """Report an error as damage to `source`. Wrap only code that parses it, or bugs are hidden."""
    try:
        yield
    except FileNotFoundError as error:
        raise LpnError(f"{source} is missing") from error
    except _PARSE_ERRORS as error:
        cause = str(error).partition("\n")[0][:80]
        raise LpnError(f"{source} is damaged ({type(error).__name__}: {cause})") from error


def write_json(path: Path, data: Mapping[str, Any]) -> None:
    """Write `data` with this release's format version."""
    with open_atomic(path) as file:
        file.write(json.dumps({"format": migrations.FORMAT, **data}).encode())


def read_json(path: Path) -> dict[str, Any]:
    """Read what `write_json` wrote, in this release or an earlier one."""
    with wrap_read_errors(path):
        return parse_json(path.read_bytes(), path)


def parse_json(text: str | bytes, source: Path | str) -> dict[str, Any]:
    """Parse and upgrade the contents of the file `source`."""
    with wrap_read_errors(source):
        data = json.loads(text)
        if (version := data["format"]) not in migrations.RELEASED_FORMATS:
            remedy = "upgrade lpn-tf" if version > migrations.FORMAT else "it was never released"
            raise LpnError(f"{source} has format {version}, which cannot be opened; {remedy}")
        migrations.upgrade_json(data)
    return data


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write named arrays, unless one of them is not finite."""
    import numpy as np

    if name := _find_non_finite(arrays):
        raise LpnError(f"array {name!r} is not finite; {path} was not overwritten")
    with open_atomic(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Read what `write_arrays` wrote, in this release or an earlier one."""
    import numpy as np

    with wrap_read_errors(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        arrays = dict(archive)
        if name := _find_non_finite(arrays):
            raise LpnError(f"{path} is damaged: array {name!r} contains NaN or infinity")
    return migrations.upgrade_arrays(arrays)


def _find_non_finite(arrays: Mapping[str, np.ndarray]) -> str | None:
    import numpy as np

    return next((name for name, array in arrays.items() if not np.isfinite(array).all()), None)
