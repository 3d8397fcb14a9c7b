"""`lpn-tf export` and `lpn-tf serve`"""

from pathlib import Path

import click

import lpn_tf
from lpn_cli import options
from lpn_tf.inference.export_layout import format_serving_commands


@click.command()
@click.argument("model")
@click.argument("directory", metavar="DIR", type=click.Path(path_type=Path))
@options.beam
@options.report_warnings
def export(model: str, directory: Path, beam: int | None) -> None:
    """Write a SavedModel for TF Serving to DIR/1, or the next free number."""
    loaded = lpn_tf.load(model)
    click.echo(loaded.export(directory, beam=beam))
    commands = format_serving_commands(directory, loaded.schema.names)
    click.echo(f"\nTo serve and query it (the image is for x86-64 only):\n{commands}", err=True)


@click.command()
@click.argument("model", metavar="MODEL|DIR")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8501,
    show_default=True,
    help="The port, or 0 for any free port.",
)
@options.report_warnings
def serve(model: str, host: str, port: int) -> None:
    """Serve a model or an export behind TF Serving's REST API, with a playground page."""
    from lpn_tf.serving import server

    def print_urls(http_server: server.Server) -> None:
        click.echo(f"{http_server.url}/v1/models/{http_server.servable.name}")
        click.echo(f"The playground is at {http_server.url}/. Ctrl-C stops the server.", err=True)
        if not http_server.loopback_only:
            click.echo("Anyone who can reach this port can use the model.", err=True)

    server.serve(model, host, port, print_urls)
