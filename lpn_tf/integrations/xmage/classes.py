"""The model's form of a card class: a header, a block of statements per ability, and helpers.

There are no imports, comments or indentation. A blank line precedes each block, and a block
declares its own variables, so blocks can be checked alone and recombined.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lpn_tf.integrations.xmage import java
from lpn_tf.integrations.xmage.cards import Card

DECLARATION = re.compile(r"([A-Z][\w.]*(?:<[\w<>?, ]*>)?) (\w+) = (.*)")
HEADER_STATEMENT = re.compile(
    r"super\(|this\.(?:(?:sub|super)type\.add\(|(?:power|toughness) = |setStartingLoyalty\()"
)

_VARIABLE_NAMES = ("filter", "ability", "effect", "target", "mode", "condition", "cost", "token")
_SPELL_EFFECT = "this.getSpellAbility().addEffect("
LINE_BREAK_CALL = "." + java.mask('concatBy("<br>")')


class CardClass(NamedTuple):
    """The parts of a class that the printed characteristics do not determine, as masked lines.

    Attributes:
        blocks: The constructor's statements for each ability.
        members: Fields and methods, other than the constructors and `copy`.
        helpers: The other top-level classes of the file.
    """

    blocks: Sequence[Sequence[str]]
    members: Sequence[str] = ()
    helpers: Sequence[str] = ()


def format_class(card: Card, parts: CardClass) -> str:
    """Return the class of `card` in the model's form."""
    lines = list_class_lines(card, parts._replace(blocks=link_blocks(parts.blocks)))
    return java.unmask("\n".join(lines))


def list_class_lines(card: Card, parts: CardClass) -> list[str]:
    """Return the masked lines of the class. `parts.blocks` must come from `link_blocks`."""
    name = card.class_name
    return [
        f"public final class {name} extends CardImpl {{",
        *parts.members,
        f"public {name}(UUID ownerId, CardSetInfo setInfo) {{",
        *map(java.mask, _format_header(card)),
        *(line for block in parts.blocks for line in ("", *block)),
        "}",
        *(f"private {name}(final {name} card) {{", "super(card);", "}"),
        *("@Override", f"public {name} copy() {{", f"return new {name}(this);", "}"),
        "}",
        *parts.helpers,
    ]


def parse_class(lines: Iterable[str]) -> CardClass | None:
    """Split the masked lines of a class at blank lines, or return None if it has no constructor."""
    groups = java.group_by_braces(lines)
    index = next((i for i, group in enumerate(groups) if group[0].startswith("public ")), None)
    if index is None:
        return None
    members, statements = [], None
    for member in java.group_by_braces(groups.pop(index)[1:-1]):
        if statements is None and re.match(r"public \w+\(UUID \w+, CardSetInfo \w+\)", member[0]):
            statements = member[1:-1]
        elif not re.search(r"^\w+ \w+\((?:final )?\w+ card\)| copy\(\) \{", " ".join(member[:2])):
            members += member
    if statements is None:
        return None
    body = "\n".join(line for line in statements if not HEADER_STATEMENT.match(line))
    blocks = [block.split("\n") for block in re.split(r"\n\n+", body.strip()) if block]
    return CardClass(blocks, members, [line for group in groups for line in group])


def rename_variables(blocks: Iterable[Sequence[str]]) -> list[list[str]]:
    """Name each declared variable after its type, with a number from the second on."""
    names: dict[str, str] = {}
    counts = Counter[str]()

    def rename_line(line: str) -> str:
        declaration = DECLARATION.match(line)
        code = declaration[3] if declaration else line
        code = re.sub(r"(?<![\w.])[a-zA-Z]\w*\b(?!\()", lambda m: names.get(m[0], m[0]), code)
        if not declaration:
            return code
        words = re.findall("[A-Z][a-z]*", declaration[1].partition("<")[0])
        matches = (word.lower() for word in reversed(words) if word.lower() in _VARIABLE_NAMES)
        stem = "filter" if words[0] == "Filter" else next(matches, "value")
        counts[stem] += 1
        names[declaration[2]] = stem + str(counts[stem] if counts[stem] > 1 else "")
        return f"{declaration[1]} {names[declaration[2]]} = {code}"

    return [list(map(rename_line, block)) for block in blocks]


def link_blocks(independent_blocks: Iterable[Sequence[str]]) -> list[list[str]]:
    """Give blocks distinct variable names, and a line of text each if they share the spell."""
    blocks = rename_variables(independent_blocks)
    firsts = [
        (block, indices[0])
        for block in blocks
        if (indices := [i for i, line in enumerate(block) if line.startswith(_SPELL_EFFECT)])
    ]
    for block, index in firsts[1:]:
        if block[index].endswith("));") and ".concatBy(" not in block[index]:
            block[index] = f"{block[index][:-2]}{LINE_BREAK_CALL});"
    return blocks


def _format_header(card: Card) -> list[str]:
    """Return the statements that set the card's cost, types, power, toughness and loyalty."""
    types = ", ".join(f"CardType.{_format_constant(name)}" for name in card.card_types)
    cost = java.format_string_literal(card.cost)
    lines = [f"super(ownerId, setInfo, new CardType[]{{{types}}}, {cost});"]
    lines += [f"this.supertype.add(SuperType.{name.upper()});" for name in card.supertypes]
    lines += [f"this.subtype.add(SubType.{_format_constant(name)});" for name in card.subtypes]
    # A Spacecraft's power and toughness are arguments of its station ability.
    if card.power and "Spacecraft" not in card.subtypes:
        lines.append(f"this.power = new MageInt({_parse_number(card.power)});")
        lines.append(f"this.toughness = new MageInt({_parse_number(card.toughness)});")
    if card.loyalty:
        lines.append(f"this.setStartingLoyalty({_parse_number(card.loyalty)});")
    return lines


def _format_constant(name: str) -> str:
    return re.sub(r"[^A-Z0-9]+", "_", name.upper().replace("'", ""))


def _parse_number(value: str) -> int:
    """Return the constant part of a printed value: 1 for `1+*`, and 0 for `*` or `X`."""
    return int(match[0]) if (match := re.search(r"-?\d{1,9}", value)) else 0
