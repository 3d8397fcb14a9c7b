"""How many test cards give the same code as the dataset spells them and as they are printed.

python benchmarks/printed_cards.py RUN hearthstone_cards
"""

import json
import re

import click

import lpn_tf
from lpn_tf.data.datasets import load_dataset

RARITIES = {"C": "Common", "U": "Uncommon", "R": "Rare", "M": "Mythic Rare"}


def format_hearthstone_text(text: str) -> str:
    """Without markup, and with a line for each sentence."""
    return re.sub(r"</?[bi]>|[$#](?=\d)", "", text).replace(" NL ", "\n").replace(". ", ".\n")


def format_magic_text(text: str) -> str:
    """Without markup or the tokeniser's spaces, and with line breaks and curly quotes."""
    text = re.sub(r"< ?/? ?[bi] ?>", "", text).replace("$", "\n")
    text = re.sub(r"\{ *(\S+?) *\}", lambda m: "{T}" if m[1] == "tap" else f"{{{m[1]}}}", text)
    text = re.sub(r'" *(.*?) *"', r"“\1”", text)
    return re.sub(r" +(?=[.,:;)\n])|(?<=[(\n]) +", "", text)


def format_card(card: dict[str, str], dataset: str) -> dict[str, object]:
    """The card as a person would type it: names in capitals, numbers, and no absent fields."""
    if dataset == "mtg_cards":
        card = card | {
            "description": format_magic_text(card["description"]),
            "type": card["type"].replace(" - ", " — "),
            "rarity": RARITIES.get(card["rarity"], card["rarity"]),
        }
    else:
        card = {name: value for name, value in card.items() if value != "-1"}
        card["description"] = format_hearthstone_text(card["description"])
    return {
        name.title(): int(value) if value.isdigit() else value.replace("'", "’")
        for name, value in card.items()
        if value != "NIL"
    }


@click.command(help=__doc__)
@click.argument("model")
@click.argument("dataset", type=click.Choice(["hearthstone_cards", "mtg_cards"]))
@click.option("--cards", default=66)
def main(model: str, dataset: str, cards: int) -> None:
    loaded, corpus = lpn_tf.load(model), load_dataset(dataset)
    records = [
        dict(zip(corpus.schema.names, example.values, strict=True))
        for example in corpus.splits["test"][:cards]
    ]
    typed = [format_card(record, dataset) for record in records]
    outputs = zip(typed, loaded.generate(records), loaded.generate(typed), strict=True)
    different = [card for card, first, second in outputs if first.code != second.code]
    same = len(records) - len(different)
    print(json.dumps({"cards": len(records), "same": same, "different": different}, indent=1))


if __name__ == "__main__":
    main()
