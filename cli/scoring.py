"""`lpn-tf evaluate`, `lpn-tf score` and `lpn-tf metrics`"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

import lpn_tf
from lpn_cli import options
from lpn_cli.reporting import print_diagnostic, print_json
from lpn_tf import pages
from lpn_tf.core.schema import Language
from lpn_tf.data.sources import stream_examples


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("--split", default="test", show_default=True, help="train, dev or test.")
@options.target_file
@options.encoding
@options.skip_invalid
@options.manual_dir
@options.beam
@options.add_check_options
@click.option("--predictions", type=Path, metavar="FILE", help="Write the outputs as JSON Lines.")
@click.option("--report", type=Path, metavar="FILE", help="Write a page of scores and diffs.")
@options.as_json
@options.report_warnings
def evaluate(
    model: str,
    data: str,
    predictions: Path | None,
    report: Path | None,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Score a model on a split of a dataset, or on a file of examples."""
    for path in filter(None, (predictions, report)):
        for input_path in (data, arguments["target_file"]):
            pages.check_destination(path, input_path)
    evaluation = lpn_tf.load(model).evaluate(data, **arguments)
    if predictions:
        evaluation.write_predictions(predictions)
    if report:
        pages.write_report(report, evaluation, f"{Path(model).name} on {Path(data).name}")
    outputs = evaluation.outputs
    errors = [(number, output.error) for number, output in enumerate(outputs, 1) if output.error]
    for number, error in errors:
        print_diagnostic(f"example {number} counts as wrong: {error}")
    counts = {
        "examples": len(outputs),
        "cut_off": sum(not (output.complete or output.error) for output in outputs),
        "errors": len(errors),
    }
    scores = evaluation.scores
    if as_json:
        details = {"intervals": evaluation.intervals, "coverage": evaluation.coverage}
        print_json(scores | counts | details)
        return
    summary = "{examples:,} examples, {cut_off:,} cut off".format(**counts)
    click.echo(summary + (f", {len(errors):,} with an error" if errors else ""))
    _print_scores(scores, evaluation.intervals)
    if evaluation.coverage:
        click.echo("\nconfidence  coverage  exact_match")
    for row in evaluation.coverage:
        click.echo("   >= {confidence:.2f}  {coverage:8.1f}  {exact_match:11.1f}".format(**row))


@click.command()
@click.argument("model")
@click.option(
    "--input", "input_path", required=True, metavar="FILE|-", help="Records with their code."
)
@options.encoding
@options.as_json
@options.report_warnings
def score(model: str, input_path: str, encoding: str | None, as_json: bool) -> None:
    """Print log P(code | record) for each pair."""
    loaded_model = lpn_tf.load(model)
    examples = stream_examples(input_path, loaded_model.schema, encoding=encoding)
    for log_prob in loaded_model.stream_scores(examples):
        if as_json:
            print_json({"log_prob": log_prob})
        else:
            click.echo(f"{log_prob:.4f}")


@click.command()
@click.argument("predictions")
@click.argument("references")
@click.option("--language", type=options.LANGUAGE, help="[default: inferred from REFERENCES]")
@options.encoding
@options.as_json
@options.report_warnings
def metrics(
    predictions: str,
    references: str,
    language: Language | None,
    encoding: str | None,
    as_json: bool,
) -> None:
    """Compare the `code` of two files, row by row."""
    from lpn_tf.inference.evaluation import compare_files

    scores = compare_files(predictions, references, language, encoding)
    if as_json:
        print_json(scores)
    else:
        _print_scores(scores, {})


def _print_scores(
    scores: Mapping[str, float], intervals: Mapping[str, tuple[float, float]]
) -> None:
    for name, value in scores.items():
        interval = "  (95%: {:.1f} to {:.1f})".format(*intervals[name]) if intervals else ""
        click.echo(f"{name:15} {value:5.1f}{interval}")
