"""`lpn-tf xmage`"""

import contextlib
from pathlib import Path

import click

import lpn_tf
from lpn_cli import options
from lpn_cli.reporting import print_json
from lpn_tf.core.config import MAX_BEAM


@click.command()
@click.argument("card_names", nargs=-1, metavar="CARD_NAME...")
@click.option(
    "--project",
    "project_directory",
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A clone of magefree/mage.",
)
@click.option("--classpath", help="Your compiled XMage and its libraries, to check the code with.")
@click.option("--write", is_flag=True, help="Create each file in the project. Never overwrites.")
@click.option("--set", "set_name", metavar="CODE|NAME", help="Do a set's unimplemented cards.")
@click.option(
    "--scryfall",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Read cards from Scryfall's JSON. With no name or set, do all unimplemented ones.",
)
@click.option(
    "--candidates",
    default=32,
    show_default=True,
    type=click.IntRange(1, MAX_BEAM),
    help="The most candidates to try for one ability.",
)
@click.option(
    "--timeout",
    default=20.0,
    show_default=True,
    type=click.FloatRange(0, 3600, min_open=True),
    help="The seconds that the JVM may take for one candidate.",
)
@click.option("--model", default="xmage", show_default=True, help="A run on `xmage_cards`.")
@options.as_json
@options.report_warnings
def xmage(
    card_names: tuple[str, ...],
    project_directory: Path,
    classpath: str | None,
    write: bool,
    set_name: str | None,
    scryfall: Path | None,
    candidates: int,
    timeout: float,
    model: str,
    as_json: bool,
) -> None:
    """Write XMage classes for Magic cards, and check them by compiling them.

    The files go to standard output unless --write is given. A summary goes to standard error.
    """
    from lpn_tf.integrations.xmage.checker import CardChecker
    from lpn_tf.integrations.xmage.tree import XmageTree
    from lpn_tf.integrations.xmage.writer import CardWriter

    if not (card_names or set_name or scryfall):
        raise click.UsageError("give a CARD_NAME, --set or --scryfall")
    tree = XmageTree(project_directory)
    cards = tree.select_cards(card_names, set_name, scryfall)
    if not cards:
        click.echo("Every card is already implemented.", err=True)
        return
    has_failed = False
    with contextlib.nullcontext() if classpath is None else CardChecker(classpath, timeout) as jvm:
        for result in CardWriter(lpn_tf.load(model), tree, jvm, candidates).write_cards(cards):
            if write and not result.error:
                result = tree.save_file(result)
            if as_json:
                print_json(result.to_dict())
            elif not write and not result.error:
                click.echo(result.source, nl=False)
            click.echo(result.format_summary(), err=True)
            # Most sets have some cards of other layouts, so only a named card fails the command.
            has_failed |= bool(result.error and card_names)
    if has_failed:
        raise click.ClickException("some of the named cards have no file")
