"""`lpn-tf models`"""

import click

from lpn_cli import options
from lpn_cli.reporting import print_json
from lpn_tf import zoo

_ROW_FORMAT = "{:12} {:>6}  {:>11}  {:>4}  {:17}  {}"


@click.command()
@options.as_json
def models(as_json: bool) -> None:
    """List the trained models that ship with lpn-tf, with their sizes and test scores."""
    if not as_json:
        click.echo(_ROW_FORMAT.format("name", "size", "exact match", "BLEU", "dataset", "fields"))
    for model in zoo.models():
        if as_json:
            print_json(model)
            continue
        scores = model["splits"]["test"]["scores"]
        figures = (f"{scores[name]:.1f}" for name in ("exact_match", "sentence_bleu"))
        size, fields = f"{model['bytes'] / 1e6:.1f} MB", ", ".join(model["fields"])
        click.echo(_ROW_FORMAT.format(model["name"], size, *figures, model["dataset"], fields))
