"""Reads the card files of Ling et al. (2016), which have one format for both games."""

import re
from collections.abc import Sequence

from lpn_tfds.base import Row

HOMEPAGE = "https://github.com/google-deepmind/card2code"
NEWLINE = "§"
_MARKER = re.compile(r" (?:NAME|ATK|DEF|COST|DUR|TYPE|PLAYER_CLS|RACE|RARITY)_END(?= |$)")


def parse_cards(lines: Sequence[str], columns: Sequence[str]) -> list[Row]:
    """Split the lines of an `.in` file at their markers, and name the ten values."""
    return [dict(zip(columns, map(str.strip, _MARKER.split(line)), strict=True)) for line in lines]


def parse_code(lines: Sequence[str]) -> list[str]:
    """Restore the newlines of an `.out` file."""
    return [line.replace(NEWLINE, "\n").strip() for line in lines]


def add_code(cards: Sequence[Row], codes: Sequence[str]) -> list[Row]:
    """Return each card with its `code`."""
    return [{**card, "code": code} for card, code in zip(cards, codes, strict=True)]
