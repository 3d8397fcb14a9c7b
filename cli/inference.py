"""`lpn-tf generate` and `lpn-tf explain`"""

import sys
from collections import deque
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

import click

import lpn_tf
from lpn_cli import options
from lpn_cli.reporting import print_json, print_output_diagnostics
from lpn_tf import pages
from lpn_tf.core.config import MAX_BEAM
from lpn_tf.core.outputs import Explanation, Output
from lpn_tf.pages.views import escape_control_characters

_FIELD_COLORS = ("green", "cyan", "magenta", "yellow", "blue")
_SPAN_COLUMN_WIDTH = 36


@click.command()
@click.argument("model", required=False)
@options.add_record_options
@options.beam
@click.option(
    "--n-best",
    type=click.IntRange(1, MAX_BEAM),
    default=1,
    help="The number of outputs for each record.",
)
@options.add_check_options
@click.option(
    "--server",
    metavar="URL",
    help="Query TF Serving or `lpn-tf serve`. MODEL is then the served name, if URL lacks it.",
)
@options.as_json
@options.report_warnings
def generate(
    model: str | None,
    input_path: str | None,
    fields: dict[str, str],
    encoding: str | None,
    n_best: int,
    server: str | None,
    as_json: bool,
    **search_options: Any,
) -> None:
    """Generate code for each record. The exit status is 1 if any record has an error."""
    context = click.get_current_context()
    if server is not None:
        for name in search_options:
            if context.get_parameter_source(name) != click.core.ParameterSource.DEFAULT:
                option = f"--{name.replace('_', '-')}"
                raise click.UsageError(f"{option} cannot go with --server, which runs the search")
        from lpn_tf.serving.client import Client

        client = context.with_resource(Client(server, model))
        records = options.read_records(input_path, fields, encoding, client.schema)
        outputs = client.stream(records, n_best=n_best)
    elif model is None:
        raise click.UsageError("Missing argument 'MODEL'.")
    else:
        loaded_model = lpn_tf.load(model)
        records = options.read_records(input_path, fields, encoding, loaded_model.schema)
        outputs = loaded_model.stream(records, n_best=n_best, **search_options)
    has_error = False
    for number, output in enumerate(outputs, 1):
        has_error |= bool(output.error)
        print_output_diagnostics(number, output)
        if as_json:
            print_json(output.to_dict())
        elif not (fields and output.error):
            click.echo("\n" if number > 1 else "", nl=False)
            _print_candidates(output, has_headings=n_best > 1)
    context.exit(int(has_error))


@click.command()
@click.argument("model")
@options.add_record_options
@options.beam
@click.option("--html", type=Path, metavar="FILE", help="Also write a page with the attention map.")
@options.as_json
@options.report_warnings
def explain(
    model: str,
    input_path: str | None,
    fields: dict[str, str],
    encoding: str | None,
    beam: int | None,
    html: Path | None,
    as_json: bool,
) -> None:
    """Generate code, and show which field and predictor each span came from."""
    if html:
        pages.check_destination(html, input_path)
    loaded_model = lpn_tf.load(model)
    records = options.read_records(input_path, fields, encoding, loaded_model.schema)
    has_error = False

    def print_explanations() -> Iterator[Explanation]:
        nonlocal has_error
        explanations = loaded_model.stream_explanations(records, beam=beam)
        for number, explanation in enumerate(explanations, 1):
            has_error |= bool(explanation.output.error)
            print_output_diagnostics(number, explanation.output)
            if as_json:
                print_json(explanation.to_dict())
            elif not explanation.output.error:
                click.echo(("\n" if number > 1 else "") + _format_explanation(explanation))
            yield explanation

    if html:
        pages.write_explanations(html, print_explanations())
    else:
        deque(print_explanations(), maxlen=0)
    click.get_current_context().exit(int(has_error))


def _print_candidates(output: Output, has_headings: bool) -> None:
    for rank, candidate in enumerate((output, *output.alternatives), 1):
        if has_headings:
            suffix = "" if candidate.complete else ", cut off"
            suffix += ", invalid syntax" if candidate.valid_syntax is False else ""
            summary = "error" if candidate.error else f"log_prob {candidate.log_prob:.3f}{suffix}"
            click.echo(f"--- {rank}: {summary}")
        code = escape_control_characters(candidate.code) if sys.stdout.isatty() else candidate.code
        # Without `color`, click would strip escape sequences from the user's values.
        click.echo(code, color=True)


def _format_explanation(explanation: Explanation) -> str:
    """Return the code, colored by field with uncertain spans underlined, and a table of spans."""
    colors = dict(zip(explanation.record, cycle(_FIELD_COLORS)))
    code, rows, width = "", [], _SPAN_COLUMN_WIDTH
    for span in explanation.spans:
        color = colors[span.field] if span.field else None
        text = escape_control_characters(span.text)
        code += click.style(text, fg=color, underline=span.uncertain or None)
        if span.notable:
            text = repr(span.text)
            text = text if len(text) <= width else f"{text[: width - 3]}..."
            remark = f"uncertain: {span.probability:.0%}" if span.uncertain else ""
            row = f"  {click.style(text.ljust(width), fg=color)}  {span.origin:32}  {remark}"
            rows.append(row.rstrip())
    return "\n".join(
        [code.rstrip("\n"), "", *rows, f"confidence {explanation.output.confidence:.0%}"]
    )
