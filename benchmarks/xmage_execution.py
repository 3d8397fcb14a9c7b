"""Evaluates a model of XMage cards by compiling and instantiating its outputs.

It needs the dataset `xmage_cards`, the XMage tree that the dataset was built from, a classpath with
that tree's compiled core, and a JDK. It prints a Markdown table. docs/xmage.md defines the columns.
"""

import json
import os
import re
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

import click
from tqdm import tqdm

import lpn_tf
from lpn_tf.data.datasets import load_dataset
from lpn_tf.integrations.xmage import java, labels
from lpn_tf.integrations.xmage.cards import CARDS_DIRECTORY, Card
from lpn_tf.integrations.xmage.checker import CardChecker
from lpn_tf.integrations.xmage.classes import CardClass, format_class, parse_class
from lpn_tf.integrations.xmage.formatting import format_file
from lpn_tf.integrations.xmage.repair import Repairer
from lpn_tf.integrations.xmage.results import CardResult, Status
from lpn_tf.integrations.xmage.rules import split_abilities, split_words
from lpn_tf.integrations.xmage.tree import XmageTree
from lpn_tf.integrations.xmage.writer import CardWriter

SYSTEMS = ("real", "keywords", "retrieval", "first", "project", "checked")
_INSPECTOR_PATH = Path(__file__).parent / "workers" / "ObjectGraph.java"


class Reference(NamedTuple):
    """A card, its class in the model's form, its real file, and that file's object graph."""

    card: Card
    code: str
    source: str
    graph: str


class Score(NamedTuple):
    compiles: bool
    text_match: bool
    equivalent: bool


class Benchmark:
    """Runs and scores each of `SYSTEMS` on the cards of one split."""

    def __init__(
        self, tree: XmageTree, classpath: str, checker: CardChecker, split: str, stride: int
    ) -> None:
        self.tree, self.classpath, self.checker = tree, classpath, checker
        corpus = load_dataset("xmage_cards")
        paths = {p.stem.lower(): p for p in (tree.root / CARDS_DIRECTORY).glob("*/*.java")}
        self.references = []
        for values, code in corpus.splits[split][::stride]:
            card = Card(**dict(zip(corpus.schema.names, values, strict=True)))
            path = paths[card.class_name.lower()]
            source = re.sub(rf"\b(?<!\.){path.stem}", card.class_name, path.read_text("utf-8"))
            graph = checker.execute(card, source).inspection
            self.references.append(Reference(card, code, source, graph))
        self.cards = [reference.card for reference in self.references]

    def score_source(self, reference: Reference, source: str) -> Score:
        """Compile and instantiate a Java file, and compare it with `reference`."""
        card = reference.card
        execution = self.checker.execute(card, source)
        if not execution.is_instantiated:
            return Score(execution.status != "compile_error", False, False)
        lines = java.split_statements(java.mask(source))
        expected_words = split_words(card, "\n".join(split_abilities(card)))
        has_same_words = sorted(split_words(card, execution.text)) == sorted(expected_words)
        is_equivalent = execution.inspection == reference.graph
        # A graph shows neither the methods of the card's own classes nor the bodies of its lambdas.
        if _defines_classes(reference.code) or f"{card.class_name}$" in reference.graph:
            is_equivalent &= _list_own_code(source) == _list_own_code(reference.code) or (
                source == reference.source
            )
        return Score(True, has_same_words and not labels.sets_own_text(lines), is_equivalent)

    def generate_sources(self, system: str, model_name: str) -> Iterator[tuple[str, list[str]]]:
        """Yield the label and the Java files of each table row that `system` gives."""
        records = [card.to_record() for card in self.cards]
        if system == "real":
            yield "The real classes", [reference.source for reference in self.references]
        elif system == "keywords":
            yield "Keywords-only template", self._add_imports(list(self._fill_keywords()))
        elif system == "retrieval":
            with tempfile.TemporaryDirectory() as directory:
                baseline = lpn_tf.train("xmage_cards", directory, config="retrieval", quiet=True)
                codes = [output.code for output in baseline.generate(records)]
            yield (
                "`retrieval`",
                self._add_imports(list(map(_replace_header, self.cards, codes, strict=True))),
            )
        elif system == "first":
            outputs = lpn_tf.load(model_name).generate(records)
            yield "First output", self._add_imports([output.code for output in outputs])
        elif system == "project":
            outputs = lpn_tf.load(model_name).generate(records, project=self.tree.project)
            yield "`generate --project`", self._add_imports([output.code for output in outputs])
        else:
            results = self._write_cards(model_name)
            yield "`lpn-tf xmage --classpath`", [result.source for result in results]
            yield "The same, with drafts uncommented", list(map(self._uncomment_drafts, results))

    def _write_cards(self, model_name: str) -> list[CardResult]:
        """Do what `lpn-tf xmage --classpath` does, and report its time and statuses."""
        start_time = time.monotonic()
        with CardChecker(self.classpath) as checker:
            writer = CardWriter(lpn_tf.load(model_name), XmageTree(self.tree.root), checker)
            results = list(tqdm(writer.write_cards(self.cards), total=len(self.cards)))
        seconds = (time.monotonic() - start_time) / len(results)
        statuses = Counter(a.status.value for result in results for a in result.abilities)
        click.echo(f"{seconds:.2f} seconds a card; abilities: {dict(statuses)}", err=True)
        return results

    def _add_imports(self, codes: Sequence[str]) -> list[str]:
        return [
            self.tree.project.add_imports(f"package {card.package};\n{code}")
            for card, code in zip(self.cards, codes, strict=True)
        ]

    def _fill_keywords(self) -> Iterator[str]:
        """Like `gen-card.pl`, fill in only the header and the keywords that have a class."""
        repairer = Repairer(self.tree.project)
        for card in self.cards:
            blocks = []
            for text in split_abilities(card):
                for block in repairer.list_keyword_blocks(text):
                    code = f"package {card.package};\n{format_class(card, CardClass([block]))}"
                    if self.checker.execute(
                        card, self.tree.project.add_imports(code)
                    ).is_instantiated:
                        blocks.append(block)
                        break
            yield format_class(card, CardClass(blocks))

    def _uncomment_drafts(self, result: CardResult) -> str:
        abilities = [ability._replace(status=Status.UNCHECKED) for ability in result.abilities]
        return format_file(result.card, abilities, self.tree.project)


def _replace_header(card: Card, code: str) -> str:
    """Give a retrieved class the name, cost and types of `card`."""
    parts = parse_class(java.mask(code).split("\n"))
    return format_class(card, parts) if parts else code


def _defines_classes(code: str) -> bool:
    return len(re.findall(r"\b(?:class|enum) \w", java.mask(code))) > 1


def _list_own_code(source: str) -> list[str]:
    """Return the tokens of a file's other classes, and of its statements that have lambdas."""
    lines = java.split_statements(java.mask(source))
    parts = parse_class(line for line in lines if not re.match("//|import |package ", line))
    if parts is None:
        return []
    lambdas = [line for block in parts.blocks for line in block if re.search("->|::", line)]
    return [*lambdas, *parts.helpers]


def _format_row(label: str, scores: Sequence[Score]) -> str:
    matches = [score for score in scores if score.text_match]
    columns = [*zip(*scores, strict=True), [score.equivalent for score in matches]]
    cells = [f"{100 * sum(column) / len(column):.1f}" if column else "" for column in columns]
    return f"| {label} | {len(scores)} | {' | '.join(cells)} |"


@click.command(help=__doc__)
@click.option("--project", type=Path, required=True, help="A clone of magefree/mage.")
@click.option("--classpath", required=True, help="Its compiled core and libraries.")
@click.option("--model", default="xmage", show_default=True)
@click.option("--split", type=click.Choice(["dev", "test"]), default="test", show_default=True)
@click.option("--stride", default=1, help="Use only every Nth card.")
@click.option("--system", "systems", type=click.Choice(SYSTEMS), multiple=True, default=SYSTEMS)
@click.option("--predictions", type=click.File("w"), help="Write each file and its scores here.")
def main(
    project: Path,
    classpath: str,
    model: str,
    split: str,
    stride: int,
    systems: Sequence[str],
    predictions: TextIO | None,
) -> None:
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(["javac", "-d", directory, _INSPECTOR_PATH], check=True)
        with CardChecker(classpath + os.pathsep + directory, inspector="ObjectGraph") as checker:
            benchmark = Benchmark(XmageTree(project), classpath, checker, split, stride)
            references = benchmark.references
            click.echo("| | Cards | Compiles | Text match | Equivalent | Of text matches |")
            click.echo("|---" * 6 + "|")
            for system in systems:
                for label, sources in benchmark.generate_sources(system, model):
                    scores = list(map(benchmark.score_source, references, sources, strict=True))
                    click.echo(_format_row(label, scores))
                    for is_defining, part in (
                        (False, "no classes of its own"),
                        (True, "classes of its own"),
                    ):
                        pairs = zip(scores, references, strict=True)
                        selected = [s for s, r in pairs if _defines_classes(r.code) == is_defining]
                        click.echo(_format_row(f"– real class has {part}", selected))
                    for reference, source, score in zip(references, sources, scores, strict=True):
                        row = {"system": label, "name": reference.card.name, "code": source}
                        if predictions:
                            print(json.dumps(row | score._asdict()), file=predictions, flush=True)


if __name__ == "__main__":
    main()
