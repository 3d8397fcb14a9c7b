"""The `lpn-tf` command: its subcommands, and the reporting of errors."""

import io
import os
import sys

import click

from lpn_cli import inference, reproduction, scoring, serving, training, xmage, zoo
from lpn_tf import LpnError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="lpn-tf")
def cli() -> None:
    """Train and run small models that turn structured records into code."""


for _command in (
    training.train,
    inference.generate,
    inference.explain,
    xmage.xmage,
    scoring.evaluate,
    scoring.score,
    scoring.metrics,
    serving.export,
    serving.serve,
    zoo.models,
    reproduction.reproduce,
):
    cli.add_command(_command)


def main() -> None:
    """Run a command, and report a usage, input or file error in one line."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        status = cli.main(prog_name="lpn-tf", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.ClickException as error:
        status = _report_error(error.format_message(), error.exit_code)
    except click.Abort:
        status = _report_error("interrupted", 130)
    except LpnError as error:
        status = _report_error(str(error), 1)
    except OSError as error:
        prefix = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        status = _report_error(f"{prefix}{error.strerror or error}", 1)
    sys.exit(status)


def _report_error(message: str, status: int) -> int:
    click.echo(f"lpn-tf: {' '.join(message.splitlines())}", err=True)
    return status
