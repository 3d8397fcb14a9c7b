"""The printed data of a Magic card, and the names that XMage derives from it."""

import re
import unicodedata
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from lpn_tf.data.dataset_schemas import MAGIC_SELF_REFERENCE

CARDS_DIRECTORY = PurePosixPath("Mage.Sets/src/mage/cards")
SUPERTYPES = ("Basic", "Legendary", "Ongoing", "Snow", "World")
COLORS = {"W": "white", "U": "blue", "B": "black", "R": "red", "G": "green"}
SELF_REFERENCE = "{this}"

_TEXT_REWRITES = (
    (r"\r\n?", "\n"),
    (r"</?(?:i|b|strong)>| ?\([^()\n]*\)", ""),
    ("−", "-"),
    ("’", "'"),
    ("[“”]", '"'),
    ("--|–", "—"),
    (r"\{tap\}", "{T}"),
    (r"\{([2WUBRGC])([WUBRGP])\}", r"{\1/\2}"),
    (r"[^\S\n]+", " "),
    (r"(?m)^ ?\[([+-]?\w+)\]:", r"\1:"),
    (r"(?m)^ ?\* ", "• "),
    (r" ?\n\s*", "\n"),
)


@dataclass(frozen=True)
class Card:
    """One card. All attributes but `layout`, which has Scryfall's names, are the model's fields."""

    name: str = ""
    cost: str = ""
    type: str = ""
    power: str = ""
    toughness: str = ""
    loyalty: str = ""
    description: str = ""
    layout: str = "normal"

    @property
    def class_name(self) -> str:
        """The name in Pascal case. It has only ASCII letters, digits and underscores."""
        words = re.findall(r"[A-Za-z0-9]+", re.sub("['’]", "", self.name.replace("&", " and ")))
        name = "".join(word[0].upper() + word[1:] for word in words)
        return name if name[:1].isalpha() else f"Card{name}"

    @property
    def package(self) -> str:
        return f"mage.cards.{self.class_name[0].lower()}"

    @property
    def path(self) -> PurePosixPath:
        """The path of the card's class, relative to the root of an XMage tree."""
        return CARDS_DIRECTORY / self.class_name[0].lower() / f"{self.class_name}.java"

    @property
    def supertypes(self) -> list[str]:
        return [word for word in self.type.partition("—")[0].split() if word in SUPERTYPES]

    @property
    def card_types(self) -> list[str]:
        return [word for word in self.type.partition("—")[0].split() if word not in SUPERTYPES]

    @property
    def subtypes(self) -> list[str]:
        return re.findall(r"Time Lord|\S+", self.type.partition("—")[2])

    def normalize(self) -> Card:
        """Return the card with one spelling of symbols, and without accents or reminder text."""
        description = _strip_accents(self.description)
        for pattern, replacement in _TEXT_REWRITES:
            description = re.sub(pattern, replacement, description)
        if re.search(r"(?m)^Station$", description):
            description = re.sub(r"(?m)^(\d+\+) \| ", r"STATION \1\n", description)
        return replace(
            self,
            name=" ".join(_strip_accents(self.name).split()),
            cost=re.sub(r"\{(\w+)\}", _format_mana_symbol, self.cost.strip()),
            type=" ".join(re.sub(r" (?:--?|–) ", " — ", self.type).split()),
            description=description.strip(),
            layout="leveler" if re.search(r"(?m)^Level up \{", description) else self.layout,
        )

    def replace_self_references(self, text: str) -> str:
        """Return `text` with `{this}` for the card's name, its short name or "this creature"."""
        names = [self.name] if self.name else []
        if "Legendary" in self.supertypes and names:
            prefixes = [re.split(r",| of | the ", self.name)[0], self.name.split()[0]]
            names += [name for name in prefixes if name not in ("The", *self.subtypes)]
        for name in names:
            text = re.sub(rf"(?<!named )(?<![\w{{-]){re.escape(name)}(?![\w-])", "\0", text)
        return re.sub(rf"\0|{MAGIC_SELF_REFERENCE}", SELF_REFERENCE, text)

    def to_record(self) -> dict[str, str]:
        """Return the model's fields."""
        return {name: value for name, value in vars(self).items() if name != "layout"}

    def to_ability_record(self, text: str) -> dict[str, str]:
        """Return the nameless record for which the model writes only the ability `text`."""
        description = self.replace_self_references(text)
        return Card(type=" ".join(self.card_types), description=description).to_record()


def get_lookup_key(name: str) -> str:
    """Return the key that a card's name shares with its class name, in any case."""
    return Card(_strip_accents(name)).class_name.lower()


def _format_mana_symbol(match: re.Match[str]) -> str:
    return match[0] if match[1].isdigit() else "{" + "/".join(match[1]) + "}"


def _strip_accents(text: str) -> str:
    decomposed = unicodedata.normalize("NFD", text)
    return (
        text if text.isascii() else "".join(c for c in decomposed if not unicodedata.combining(c))
    )
