"""`lpn-tf reproduce`"""

from pathlib import Path

import click

from lpn_cli import options
from lpn_tf.reproduction import runner
from lpn_tf.reproduction.plot import plot_compression
from lpn_tf.reproduction.tables import TABLES


@click.command()
@click.argument("table", type=click.Choice(list(TABLES)))
@click.option("--output", type=Path, default="runs/reproduce", show_default=True, metavar="DIR")
@click.option("--results", type=Path, metavar="FILE", help="[default: results.json in --output]")
@click.option("--only", default="", metavar="TEXT", help="Run the experiments whose name has TEXT.")
@click.option(
    "--plot", type=Path, metavar="FILE", help="Draw the compression table, as .png or .svg."
)
@options.manual_dir
def reproduce(
    table: str, output: Path, results: Path | None, only: str, plot: Path | None, manual_dir: Path
) -> None:
    """Run a table's experiments, and print it beside the published figures.

    This takes hours. The same command resumes, and repeats no experiment that has a result.
    """
    if plot and table != "compression":
        raise click.UsageError("only the compression table has a plot")
    all_results = runner.reproduce(table, output, results=results, only=only, manual_dir=manual_dir)
    click.echo(runner.format_markdown(table, all_results))
    if plot:
        plot_compression(all_results, plot)
