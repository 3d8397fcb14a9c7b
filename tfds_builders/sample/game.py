"""Generates the cards of a synthetic game.

Generating a card's code requires copying (names, numbers), changes of case (faction, rarity), and
attention (the description's clauses come in any order).
"""

import random

ADJECTIVES = """Amber Ashen Bold Brass Cinder Dusk Elder Ember Feral Frost Gilded Grim Hollow Iron
    Ivory Jade Lunar Marsh Misty Noble Pale Quiet Rusty Salt Silent Storm Thorn Velvet Wild Young"""
NOUNS = """Archer Badger Beacon Crab Drake Falcon Fox Giant Golem Herald Heron Knight Lantern
    Mantis Monk Moth Oracle Otter Pilgrim Raven Scout Serpent Sprite Stag Toad Viper Warden
    Wisp Wolf Yak"""
FACTIONS = ("Flame", "Tide", "Grove", "Stone", "Sky", "Shadow")
RARITIES = ("Common", "Rare", "Epic", "Mythic")
TARGETS = {"an enemy": "ENEMY", "an ally": "ALLY", "all units": "ALL", "your hero": "HERO"}
CLAUSES = (
    ("Deal {n} damage to {target}.", "Damage({n}, {TARGET})"),
    ("Restore {n} health to {target}.", "Heal({n}, {TARGET})"),
    ("Give {target} +{n}/+{m}.", "Boost({n}, {m}, {TARGET})"),
    ("Freeze {target}.", "Freeze({TARGET})"),
    ("Draw {n} cards.", "Draw({n})"),
    ("Gain {n} armor.", "Armor({n})"),
    ("Summon {n} {token} tokens.", 'Summon("{token}", {n})'),
)


def generate_cards(count: int, seed: int) -> list[dict[str, str]]:
    """Return `count` cards with distinct names. The result depends only on `seed`."""
    rng = random.Random(seed)
    cards: dict[str, dict[str, str]] = {}
    while len(cards) < count:
        card = _generate_card(rng)
        cards.setdefault(card["name"], card)
    return list(cards.values())


def _generate_card(rng: random.Random) -> dict[str, str]:
    words = [_generate_word(rng, ADJECTIVES) for _ in range(rng.choice((0, 1, 1, 1, 1, 2)))]
    words.append(_generate_word(rng, NOUNS))
    name = " ".join(words)
    kind = rng.choice(("Unit", "Unit", "Spell"))
    cost, faction, rarity = rng.randint(0, 10), rng.choice(FACTIONS), rng.choice(RARITIES)
    attack, health = (rng.randint(0, 12), rng.randint(1, 12)) if kind == "Unit" else ("", "")
    clauses = [_generate_clause(rng, *forms) for forms in rng.sample(CLAUSES, rng.randint(1, 3))]
    code = [
        f"class {''.join(words)}({kind}):",
        f'    info = Info("{name}", {cost}, {faction.upper()}, {rarity.upper()})',
        *([f"    stats = Stats({attack}, {health})"] if kind == "Unit" else []),
        "",
        "    def play(self, game):",
        *(f"        game.run({effect})" for _, effect in clauses),
    ]
    return {
        "name": name,
        "cost": str(cost),
        "attack": str(attack),
        "health": str(health),
        "type": kind,
        "faction": faction,
        "rarity": rarity,
        "description": " ".join(text for text, _ in clauses),
        "code": "\n".join(code),
    }


def _generate_clause(rng: random.Random, text: str, effect: str) -> tuple[str, str]:
    target = rng.choice(list(TARGETS))
    slots = {
        "n": rng.randint(2, 9),
        "m": rng.randint(1, 9),
        "target": target,
        "TARGET": TARGETS[target],
        "token": _generate_word(rng, NOUNS),
    }
    return text.format_map(slots), effect.format_map(slots)


def _generate_word(rng: random.Random, vocabulary: str) -> str:
    """Return a word of `vocabulary`, or a random one that a model can only copy."""
    if rng.random() < 0.5:
        return rng.choice(vocabulary.split())
    pattern = "cv" * rng.randint(1, 3) + "c"
    letters = {"c": "bcdfghjklmnpqrstvwxz", "v": "aeiouy"}
    return "".join(rng.choice(letters[kind]) for kind in pattern).capitalize()
