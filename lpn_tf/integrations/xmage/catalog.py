"""Reads card data from XMage's data file, from Scryfall's JSON or from Forge's card scripts."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from lpn_tf.core.errors import LpnError
from lpn_tf.integrations.xmage.cards import SUPERTYPES, Card

DATA_FILE = "Utils/mtg-cards-data.txt"
SETS_FILE = "Utils/mtg-sets-data.txt"
FORGE_DIRECTORY = "forge-gui/res/cardsfolder"
SUPPORTED_LAYOUTS = ("normal", "saga", "class", "case", "mutate", "prototype")

_CARD_TYPES = (
    *("Artifact", "Battle", "Conspiracy", "Creature", "Enchantment"),
    *("Instant", "Kindred", "Land", "Planeswalker", "Sorcery"),
)


class Printing(NamedTuple):
    """A card, and the name and code of a set that has it."""

    card: Card
    set_name: str = ""
    set_code: str = ""


def parse_data_file(text: str, sets_text: str = "") -> list[Printing]:
    """Parse `mtg-cards-data.txt`. `sets_text` is `mtg-sets-data.txt`, which has the set codes.

    A line is `name|set|number|rarity|cost|type|power|toughness|rules|`, with `$` between rules
    lines. A planeswalker or battle has one value in place of power and toughness. The faces of a
    multi-faced card are lines with different names and the same set and number.
    """
    set_codes = dict(re.findall(r"(?m)^([^|\n]+)\|([^|\n]+)", sets_text))
    rows = [fields for line in text.split("\n") if len(fields := line.split("|")) >= 9]
    face_names = defaultdict(set)
    for name, set_name, number, *_ in rows:
        face_names[set_name, number.rstrip("ab")].add(name)

    printings = []
    for name, set_name, number, _, cost, type_line, power, toughness, rules, *_ in rows:
        loyalty = ""
        if re.search("Planeswalker|Battle", type_line) and not rules.strip():
            loyalty, power, toughness, rules = power, "", "", toughness
        if "Spacecraft" in type_line and (size := re.fullmatch(r"(.*)\$(\S*)/(\S*)", rules)):
            rules, power, toughness = size.groups()
        # The file has `$` for the bar after a die result, too.
        rules = re.sub(r"(?<=\$)(\d+(?:--\d+|\+)?)\$", r"\1 | ", rules).replace("$", "\n")
        is_multi_faced = number and len(face_names[set_name, number.rstrip("ab")]) > 1
        layout = "split" if "//" in name else "multi-faced" if is_multi_faced else "normal"
        card = Card(name, cost, type_line, power, toughness, loyalty, rules, layout)
        printings.append(Printing(card, set_name, set_codes.get(set_name, "")))
    return printings


def read_data_file(project: Path) -> list[Printing]:
    """Read the card data of the XMage tree `project`."""
    if not (project / DATA_FILE).is_file():
        raise LpnError(f"{project / DATA_FILE} does not exist; give card data with --scryfall")
    paths = (project / DATA_FILE, project / SETS_FILE)
    return parse_data_file(*(p.read_text("utf-8", "replace") for p in paths if p.is_file()))


def read_scryfall(path: Path) -> list[Printing]:
    """Read a JSON file with a Scryfall card object, a list object or an array of cards."""
    try:
        data = json.loads(path.read_bytes())
        objects = data if isinstance(data, list) else data.get("data", [data])
        return list(map(_parse_scryfall_card, objects))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise LpnError(f"cannot read {path} as Scryfall's JSON: {error!r}") from error


def parse_forge_scripts(scripts: Iterable[str]) -> Iterator[Card]:
    """Yield the front face of each of Forge's card scripts."""
    for script in scripts:
        values = dict(reversed(re.findall(r"(?m)^(\w+):(.*?)\s*$", script)))
        symbols = values.get("ManaCost", "").replace("no cost", "").replace("/", "").split()
        words = values.get("Types", "").split()
        types = [word for word in words if word in (*SUPERTYPES, *_CARD_TYPES)]
        subtypes = [word for word in words if word not in (*types, "-")]
        power, _, toughness = values.get("PT", "").partition("/")
        yield Card(
            name=values.get("Name", ""),
            cost="".join(f"{{{symbol}}}" for symbol in symbols),
            type=" ".join([*types, "—", *subtypes] if subtypes else types),
            power=power,
            toughness=toughness,
            loyalty=values.get("Loyalty", ""),
            description=values.get("Oracle", "").replace("\\n", "\n"),
            layout=values.get("AlternateMode", "normal").lower(),
        )


def merge_printings(printings: Iterable[Printing]) -> dict[str, Card]:
    """Return the normalized card of each name's last printing, with a supported layout if any.

    Sets with variants give one number to unrelated cards, which then look like faces.
    """
    cards: dict[str, Card] = {}
    for card, *_ in printings:
        is_normal = card.name in cards and cards[card.name].layout == "normal"
        cards[card.name] = replace(card, layout="normal") if is_normal else card
    return {card.name: card for card in map(Card.normalize, cards.values())}


def _parse_scryfall_card(data: dict[str, Any]) -> Printing:
    keys = ("mana_cost", "type_line", "power", "toughness", "loyalty", "oracle_text")
    values = [str(data.get(key) or "") for key in keys]
    layout = data.get("layout", "multi-faced" if "card_faces" in data else "normal")
    card = Card(str(data["name"]), *values, str(layout))  # type: ignore[call-arg]
    return Printing(card, str(data.get("set_name", "")), str(data.get("set", "")))
