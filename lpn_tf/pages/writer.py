"""Writing pages to files."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lpn_tf.core import storage
from lpn_tf.core.errors import LpnError
from lpn_tf.core.outputs import Explanation

if TYPE_CHECKING:
    from lpn_tf.inference.evaluation import Evaluation


def write_explanations(path: str | Path, explanations: Iterable[Explanation]) -> None:
    """Write a page of each output's spans and attention map, in constant memory."""
    _write_page(Path(path), "explanations.html", title="Explanations", explanations=explanations)


def write_report(path: str | Path, evaluation: Evaluation, title: str = "Evaluation") -> None:
    """Write a page of the scores, accuracy against coverage, and the incorrect outputs."""
    _write_page(Path(path), "report.html", title=title, evaluation=evaluation)


def check_destination(path: Path, input_path: str | Path | None = None) -> None:
    """Raise `LpnError` if `path` is not writable, or is the same file as `input_path`."""
    if not path.parent.is_dir():
        reason = f"directory {path.parent} does not exist"
    elif path.exists() and not path.is_file():
        reason = "it is not a regular file"
    elif input_path and path.exists() and Path(input_path).exists() and path.samefile(input_path):
        reason = "it is the input file"
    elif not os.access(path.parent, os.W_OK):
        reason = "permission denied"
    else:
        return
    raise LpnError(f"cannot write {path}: {reason}")


def _write_page(path: Path, template_name: str, **context: Any) -> None:
    from lpn_tf.pages.render import TEMPLATES  # Deferred, so that the CLI starts without Jinja.

    check_destination(path)
    with storage.open_atomic(path) as file:
        for text in TEMPLATES.get_template(template_name).generate(context):
            file.write(text.encode(errors="replace"))
