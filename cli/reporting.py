"""Prints results on standard output, and warnings and errors on standard error."""

import json
from typing import Any

import click

from lpn_tf.core.outputs import Output
from lpn_tf.pages.views import escape_control_characters


def print_json(data: Any) -> None:
    """Print one line of JSON."""
    click.echo(json.dumps(data))


def print_diagnostic(message: object) -> None:
    """Print one line on standard error. It can quote user data, so it is escaped."""
    line = " ".join(str(message).splitlines())
    click.echo(f"lpn-tf: {escape_control_characters(line)}", err=True)


def print_output_diagnostics(number: int, output: Output) -> None:
    """Print the error, warnings and failed check of the output for record `number`."""
    messages = [f"error: {output.error}"] if output.error else []
    if not output.complete and not output.error:
        messages.append("the code is cut off at the length limit or in a repetition loop")
    messages += output.warnings
    if output.check and not output.check.passed and not output.error:
        summary = f"no candidate passed the check ({output.check.attempts:,} tried)"
        messages.append(f"{summary}: {output.check.message}" if output.check.message else summary)
    for message in messages:
        print_diagnostic(f"record {number}: {message}")
