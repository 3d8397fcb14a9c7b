"""A dataset's spelling and the printed card's become the same string."""

import pytest
import tensorflow as tf

from lpn_tf.data.datasets import SCHEMAS

# Field, the result, and then spellings that must give it.
HEARTHSTONE = [
    ("attack", "", "-1", " NIL "),
    ("cost", "10"),
    ("race", "", "NIL"),
    ("description", "", "NIL"),
    (
        "description",
        "Battlecry: Deal 3 damage, restore 12 Health and give -1 Attack. (Once)",
        "<b>Battlecry</b>: Deal $3 damage, restore #12 Health and give -1 Attack. NL <i>(Once)</i>",
        "Battlecry:  Deal 3 damage,\nrestore 12 Health and give -1 Attack.\n(Once)",
    ),
]
MAGIC = [
    ("power", "-1"),
    ("toughness", "", "NIL"),
    ("cost", "", "NIL"),
    ("cost", "{12}{W/U}{2/G}{B/P}", "{12}{WU}{2G}{BP}", "{12} {W/U} { 2/G } {B/P}"),
    ("type", "Creature - Half-Elf", "Creature — Half-Elf", "Creature   Half-Elf"),
    ("rarity", "C", "Common", "common "),
    ("rarity", "U", "Uncommon"),
    ("rarity", "R", "rare", "r"),
    ("rarity", "M", "Mythic Rare", "mythic"),
    ("rarity", "Special"),
    ("description", "", "NIL"),
    (
        "description",
        "Flying\n{1}{G/W}, {T}: Pay {1}.\n{Q}: Add {S}.",
        "Flying${1}{GW } , { tap }: Pay { 1 } . ${untap }: Add { snow } .",
        "Flying \n\n{1}{G/W}, {t}: Pay {1}.\n{Q}: Add {S}.",
    ),
    (
        "description",
        "Grit - Fear; haste (It can't rest.)",
        "< i > Grit < /i > — Fear ; haste < i > ( It can't rest . ) </ i >",
        "Grit — Fear; haste (It can't rest.)",
    ),
    (
        "description",
        """Oxen have "{T}: Moo." and "Fear" in their owners' hands.""",
        """Oxen have " { tap }: Moo . " and " Fear " in their owners ' hands .""",
    ),
    (
        "description",
        "Choose one -\n• Moo.\n• Graze.",
        "Choose one — $• Moo . $• Graze .",
        "Choose one —\n* Moo.\n- Graze.",
    ),
    ("description", "Equip - Tap a non-Ox.", "Equip-Tap a non-Ox .", "Equip—Tap a non-Ox."),
    (
        "description",
        "+1: Moo.\n-2: It gets -1/-1.",
        "+1 : Moo . $-2 : It gets -1/-1 .",
        "+1: Moo.\n−2: It gets −1/−1.",
    ),
]
CASES = [
    *(("hearthstone_cards", *case) for case in HEARTHSTONE),
    *(("mtg_cards", *case) for case in MAGIC),
    ("overnight", "utterance", "who is in", "who  is in "),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}-{case[1]}")
def test_spellings_agree(case):
    dataset, name, *spellings = case
    schema = SCHEMAS[dataset]
    text = tf.constant(spellings)
    for pattern, replacement in schema.fields[schema.names.index(name)].rewrites:
        text = tf.strings.regex_replace(text, pattern, replacement)

    results = [value.decode().strip() for value in text.numpy()]
    assert results == [spellings[0]] * len(spellings)
