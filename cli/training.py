"""`lpn-tf train`"""

from typing import Any

import click

import lpn_tf
from lpn_cli import options
from lpn_tf.core.presets import PRESETS


@click.command()
@click.argument("data")
@click.option("--output", required=True, metavar="RUN", help="The directory for the model.")
@click.option(
    "--config",
    metavar="NAME|FILE",
    help=f"{', '.join(PRESETS)}, or a TOML file of settings. [default: lpn-plus]",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    callback=options.parse_pairs,
    help="Change one setting of the config.",
)
@click.option(
    "--minutes",
    type=click.FloatRange(0, min_open=True),
    help="The time limit. [default: 5, or 30 from 2,000 examples]",
)
@click.option("--seed", type=int, help="The random seed. [default: 0]")
@click.option("--from", "base", metavar="MODEL", help="Fine-tune this model.")
@click.option("--target", metavar="COLUMN", help="The column that holds the code. [default: code]")
@options.target_file
@click.option("--dev", metavar="FILE", help="Dev examples. [default: a tenth of the rows]")
@click.option("--singular", multiple=True, metavar="COLUMN", help="Read as a singular field.")
@click.option("--text", multiple=True, metavar="COLUMN", help="Read as a text field.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="Omit a column.")
@click.option("--language", type=options.LANGUAGE, help="The code's language. [default: inferred]")
@options.encoding
@options.skip_invalid
@options.manual_dir
@click.option("--quiet", is_flag=True, help="Print no progress.")
@options.report_warnings
def train(data: str, output: str, **arguments: Any) -> None:
    """Train a model on DATA: a dataset's name, or a .csv, .tsv, .jsonl, .json, .xlsx or .parquet
    file.

    If training is interrupted, the same command resumes it.
    """
    if arguments["target"] and arguments["target_file"]:
        raise click.UsageError("--target and --target-file are mutually exclusive")
    click.echo(lpn_tf.train(data, output, **arguments).directory)
