"""Options that several commands share."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, get_args

import click

from lpn_cli.reporting import print_diagnostic
from lpn_tf.core.config import MAX_BEAM
from lpn_tf.core.errors import LpnWarning
from lpn_tf.core.schema import InvalidRecord, Language, Schema, Values
from lpn_tf.data import sources
from lpn_tf.inference import checks

LANGUAGE = click.Choice(get_args(Language), case_sensitive=False)

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")
beam = click.option(
    "--beam", type=click.IntRange(1, MAX_BEAM), help="The beam size. [default: the model's]"
)
manual_dir = click.option(
    "--manual-dir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A directory of dataset files to use instead of downloads. [default: $LPN_TF_MANUAL_DIR]",
)
encoding = click.option(
    "--encoding",
    metavar="NAME",
    help="The encoding of text files, such as cp1252. [default: UTF-8]",
)
target_file = click.option(
    "--target-file", metavar="FILE", help="The code for each line of DATA, a text file."
)
skip_invalid = click.option(
    "--skip-invalid", is_flag=True, help="Omit invalid rows with a warning, instead of stopping."
)


def parse_pairs(
    _: click.Context, parameter: click.Parameter, items: Sequence[str]
) -> dict[str, str]:
    """Parse a repeated NAME=VALUE option."""
    pairs: dict[str, str] = {}
    for item in items:
        name, equals, value = item.partition("=")
        if not equals:
            raise click.BadParameter(f"expected {parameter.metavar}, not {item!r}")
        if name.strip() in pairs:
            raise click.BadParameter(f"{name.strip()!r} is given twice")
        pairs[name.strip()] = value
    return pairs


def add_record_options(command: Callable) -> Callable:
    """Add --input, --field and --encoding."""
    input_option = click.option(
        "--input",
        "input_path",
        metavar="FILE|-",
        help="Records in a table or a text file, or JSON Lines on standard input.",
    )
    field_option = click.option(
        "--field",
        "fields",
        multiple=True,
        metavar="NAME=VALUE",
        callback=parse_pairs,
        help="A field of a single record. Repeat it for each field.",
    )
    return input_option(field_option(encoding(command)))


def add_check_options(command: Callable) -> Callable:
    """Add --check, --candidates, --check-timeout and --project."""
    check_option = click.option(
        "--check",
        metavar="COMMAND",
        help="Select the best candidate that COMMAND accepts. {} is a file with the code; "
        "without {}, COMMAND exchanges JSON lines.",
    )
    candidates_option = click.option(
        "--candidates",
        type=click.IntRange(1, MAX_BEAM),
        help=f"The most candidates to check for a record. [default: {checks.DEFAULT_CANDIDATES}]",
    )
    timeout_option = click.option(
        "--check-timeout",
        type=click.FloatRange(0, min_open=True),
        default=checks.DEFAULT_TIMEOUT_SECONDS,
        show_default=True,
        metavar="SECONDS",
        help="The time limit for checking one candidate.",
    )
    project_option = click.option(
        "--project",
        metavar="DIR",
        help="The Java or Python source tree that the code is for. The output uses only names "
        "that exist there, and gets its imports.",
    )
    return check_option(candidates_option(timeout_option(project_option(command))))


def report_warnings(command: Callable) -> Callable:
    """Print each warning that `command` raises as one line on standard error."""

    @wraps(command)
    def run_command(**arguments: Any) -> Any:
        with warnings.catch_warnings(action="default", category=LpnWarning):
            warnings.showwarning = lambda message, *_, **__: print_diagnostic(message)
            return command(**arguments)

    return run_command


def read_records(
    input_path: str | None, fields: dict[str, str], encoding: str | None, schema: Schema
) -> Iterator[Values | InvalidRecord]:
    """Return the records that --input or --field gave."""
    if (input_path is None) == (not fields):
        raise click.UsageError("give either --input FILE, or --field NAME=VALUE for each field")
    data = [fields] if input_path is None else input_path
    return sources.read_records(data, schema, encoding=encoding)
