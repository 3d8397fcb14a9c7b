"""Splits rules text into abilities, and compares it with the text that XMage generates."""

import html
import re

from lpn_tf.integrations.xmage.cards import Card

_LAND_MANA = {"Plains": "{W}", "Island": "{U}", "Swamp": "{B}", "Mountain": "{R}", "Forest": "{G}"}
_SPELL_COPYING_KEYWORDS = ("Mayhem {", "Sneak {", "Spectacle {", "Surge {", "Web-slinging {")
"""Their constructors copy the spell's effects, which must therefore be added before them."""
_CHAPTER = r"(?:[IVX]+(?:, [IVX]+)* —|Read ahead$)"
_LEVEL = r"STATION \d|(?:\{\S+\})+: Level \d"
_CONTINUATION = r"• |\+ \{|(?:\{P\})+ —|\d+(?:[—-]\d+|\+| or \w+)? \| "
_KEYWORD_LIST = r"(?!Enchant|Partner with|.*, (?:and|or|from) )[^.:\"—•|]+"
_MANA_CHOICE = r"(?m)^\{t\}: add ((?:\{\w\},? )+or \{\w\})\.$"
_WORD_REWRITES = (
    (r"\bthis (?:card|spell|token)\b", "{this}"),
    (r"\b(?:he|she|him|that card)\b", "it"),
    (r"\bthose cards\b", "them"),
    (r"\{this\} (?:also )?(deal|get|gain)s?\b", r"{this} \1s"),
    # With no other object in the ability, "it" is the card.
    (r"(?m)^(when(?:ever)? \{this\} \w+,(?:(?!target|creature|token).)* on) \{this\}", r"\1 it"),
    (r"\b(?:his|her)\b", "its"),
    ("'", ""),
)


def split_abilities(card: Card) -> list[str]:
    """Return the parts of the rules text that XMage implements independently.

    That is a line, or one keyword of a list. Modes, die results, a Saga's chapters and the lines
    of a level stay together. A basic land type implies a mana ability.
    """
    if "Case" in card.subtypes and card.description:
        return [card.description]
    symbols = [_LAND_MANA[subtype] for subtype in card.subtypes if subtype in _LAND_MANA]
    abilities = [f"{{T}}: Add {symbol}." for symbol in symbols]
    for line in filter(None, card.description.split("\n")):
        previous = abilities[-1] if abilities else ""
        if previous and (
            re.match(_CONTINUATION, line)
            or (re.match(_CHAPTER, line) and re.match(_CHAPTER, previous, re.MULTILINE))
            or (re.match(_LEVEL, previous) and not re.match(_LEVEL, line))
        ):
            abilities[-1] += "\n" + line
        elif re.fullmatch(_KEYWORD_LIST, line):
            abilities += [word[:1].upper() + word[1:] for word in re.split("[,;] ", line)]
        else:
            abilities.append(line)
    if {"Instant", "Sorcery"}.intersection(card.card_types):
        abilities.sort(key=lambda text: text.startswith(_SPELL_COPYING_KEYWORDS))
    return abilities


def split_words(card: Card, text: str) -> list[str]:
    """Return the words and symbols of printed or generated rules, in one spelling."""
    text = re.sub(r"<br/?>", "\n", html.unescape(text.replace("&bull ", "• ")))
    text = Card(description=re.sub(r"<[^<>]*>", "", text)).normalize().description
    text = re.sub(_MANA_CHOICE, _expand_mana_choice, card.replace_self_references(text).lower())
    for pattern, replacement in _WORD_REWRITES:
        text = re.sub(pattern, replacement, text)
    return re.findall(r"\{[^{}]*\}|[+-]?\b(?:\d+|x)\b|[a-z]+|•", text)


def _expand_mana_choice(match: re.Match[str]) -> str:
    """XMage implements "Add {R} or {G}" as one ability for each color."""
    return "\n".join(f"{{t}}: add {symbol}." for symbol in re.findall(r"\{\w\}", match[1]))
