"""Rewrites XMage's card classes into the model's form, so that equal behavior has equal text."""

import re
from collections.abc import Sequence
from itertools import chain, groupby
from typing import NamedTuple

from rapidfuzz import fuzz

from lpn_tf.integrations.xmage import java
from lpn_tf.integrations.xmage.cards import COLORS, Card
from lpn_tf.integrations.xmage.classes import (
    DECLARATION,
    LINE_BREAK_CALL,
    CardClass,
    parse_class,
    rename_variables,
)
from lpn_tf.integrations.xmage.rules import split_abilities
from lpn_tfds.xmage_cards.default_arguments import DefaultArguments

_MIN_COMMENT_SIMILARITY = 55
_MANA_ABILITIES = {f"{{T}}: Add {{{symbol}}}.": f"{color}mana" for symbol, color in COLORS.items()}
_ADD_METHODS = ("addCost", "addEffect", "addTarget")
_ADD_CALL = re.compile(rf"([\w.]+(?:\(\))?)\.({'|'.join(_ADD_METHODS)})\(.*;")
_REWRITES = (
    (r"(?m)^(?:package|import) .*\n", ""),
    (r"(?m)^(addAbility\(|getSpellAbility\(|(?:sub|super)type\.|staticText =)", r"this.\1"),
    (r"(?m)^(power|toughness)(?= = new MageInt)", r"this.\1"),
    (r"\.createInstance\(1\)", ".createInstance()"),
    (r"(?m)^final (?=[A-Z])", ""),
)


class CanonicalClass(NamedTuple):
    """A class in the model's form, and the (text, block) of each ability that needs no helper."""

    parts: CardClass
    abilities: list[tuple[str, list[str]]]


def canonicalize_class(
    card: Card, source: str, defaults: DefaultArguments
) -> CanonicalClass | None:
    """Rewrite the Java file `source`, or return None if it is no subclass of `CardImpl`."""
    code = "\n".join(map(defaults.remove_defaults, java.split_statements(java.mask(source))))
    if not (declaration := re.search(r"public (?:final )?class (\w+) extends CardImpl \{", code)):
        return None
    code = re.sub(rf"\b(?<!\.){declaration[1]}", card.class_name, code)
    for owner, member in re.findall(r"(?m)^import static [\w.]*\.(\w+)\.(\w+);", code):
        code = re.sub(rf"(?<![\w.]){member}\b", f"{owner}.{member}", code)
    for pattern, replacement in _REWRITES:
        code = re.sub(pattern, replacement, code)
    if not (parsed := parse_class(code.split("\n"))):
        return None

    members, helpers = _drop_comments(parsed.members), _drop_comments(parsed.helpers)
    fields = _parse_fields(members)
    if fields is None or any(f"{card.class_name}.{f}" in line for f in fields for line in helpers):
        fields = {}
    else:
        members = []
    texts = split_abilities(card)
    statements = _redeclare_variables(list(chain(*parsed.blocks)))
    aligned = _align_statements(card, texts, statements)
    blocks = [_prepend_fields(block, fields) for block in aligned or [_drop_comments(statements)]]
    blocks = rename_variables(filter(None, blocks))

    variables = [{m[2] for m in map(DECLARATION.match, block) if m} for block in blocks]
    shared = {
        name
        for index, names in enumerate(variables)
        for name in names
        if any(_count_uses(name, block) for block in blocks[index + 1 :])
    }
    blocks = [_simplify_block(block, shared) for block in blocks]
    own_names = shared | set(re.findall(r"\b(?:class|enum) (\w+)", "\n".join(helpers)))
    abilities = [
        (text, rename_variables([block])[0])
        for text, block in (zip(texts, blocks, strict=True) if aligned and not members else ())
        if not any(_count_uses(name, block) for name in own_names)
    ]
    return CanonicalClass(CardClass(blocks, members, helpers), abilities)


def _drop_comments(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if not line.startswith("//")]


def _count_uses(name: str, lines: Sequence[str]) -> int:
    return len(re.findall(rf"(?<![\w.]){name}\b", "\n".join(lines)))


def _parse_fields(members: list[str]) -> dict[str, list[str]] | None:
    """Return the statements that initialize each static field, or None for any other member."""
    fields: dict[str, list[str]] = {}
    for line in members:
        statement = re.sub(r"^(?:(?:private|public|protected|static|final) )+", "", line)
        if (declaration := DECLARATION.match(statement)) and line.endswith(";"):
            fields[declaration[2]] = [statement]
        elif line.partition(".")[0] in fields and line.endswith(";"):
            fields[line.partition(".")[0]].append(line)
        elif line not in ("static {", "}"):
            return None
    return fields


def _prepend_fields(block: list[str], fields: dict[str, list[str]]) -> list[str]:
    """Declare each field that `block` uses, directly or not, as a local variable."""
    pending = dict(fields)

    def declare_fields(lines: list[str]) -> list[str]:
        declarations = []
        for name in fields:
            if name in pending and _count_uses(name, lines):
                declarations += declare_fields(pending.pop(name))
        return declarations + lines

    return declare_fields(block)


def _redeclare_variables(lines: list[str]) -> list[str]:
    """Turn each assignment to a local variable into a declaration."""
    types: dict[str, str] = {}
    result = []
    for line in lines:
        if declaration := DECLARATION.match(line) or re.fullmatch(r"([A-Z]\w*) (\w+);", line):
            types[declaration[2]] = declaration[1]
        if (name := line.partition(" = ")[0]) in types:
            result.append(f"{types[name]} {line}")
        elif not declaration or " = " in line:
            result.append(line)
    return result


def _align_statements(card: Card, texts: list[str], lines: list[str]) -> list[list[str]] | None:
    """Return the statements of each ability in `texts`, or None if the comments do not tell.

    A statement belongs to the keyword that it adds, or else to the comment above it.
    """
    keywords = [
        (index, _MANA_ABILITIES.get(text) or re.sub(r"[^a-z]", "", text.lower()))
        for index, text in enumerate(texts)
        if text in _MANA_ABILITIES or not re.search(r"[.:]", text)
    ]
    blocks: list[list[str]] = [[] for _ in texts]
    index = 0
    for is_comment, group in groupby(java.group_by_braces(lines), lambda g: g[0][:2] == "//"):
        statements = list(group)
        if is_comment:
            comment = " ".join(java.unmask(statement[0][2:]) for statement in statements)
            comment = card.replace_self_references(
                Card(description=comment).normalize().description
            )
            scores = [_score_comment(comment, card.replace_self_references(t)) for t in texts]
            if max(scores, default=0) >= _MIN_COMMENT_SIMILARITY:
                index = scores.index(max(scores))
            continue
        for statement in statements if texts else ():
            added = re.match(r"this\.addAbility\((?:new )?(\w+)Ability\b", statement[0])
            matches = [i for i, key in keywords if added and key.startswith(added[1].lower())]
            keyword_index = next((i for i in matches if not blocks[i]), None)
            blocks[index if keyword_index is None else keyword_index] += _drop_comments(statement)
            if keyword_index == index:
                index = min(index + 1, len(texts) - 1)
    return blocks if blocks and all(blocks) else None


def _score_comment(comment: str, text: str) -> float:
    return max(fuzz.ratio(comment.lower(), part.lower()) for part in (text, *text.split("\n")))


def _simplify_block(block: list[str], shared: set[str]) -> list[str]:
    """Inline the variables that are one argument, and order costs, effects and targets."""
    code = "\n".join(block).replace(LINE_BREAK_CALL, "")
    for declaration in filter(None, map(DECLARATION.match, block)):
        if declaration[2] not in shared and declaration[0].endswith(";"):
            code = _simplify_variable(code, declaration[2])
    lines = []
    for receiver, group in groupby(code.split("\n"), lambda s: (m := _ADD_CALL.match(s)) and m[1]):
        run = list(group)
        lines += (
            sorted(run, key=lambda s: s[len(receiver) :].partition("(")[0]) if receiver else run
        )
    return lines


def _simplify_variable(code: str, name: str) -> str:
    count = 1
    while count:
        setter = rf"(?m)^((?:OneShot)?Effect {name} = .*);\n{name}(\.(?:setText|concatBy)\(.*;)"
        code, count = re.subn(setter, r"\1\2", code)
    if not (declaration := re.search(rf"(?m)^(.+) {name} = (.*);\n", code)):
        return code
    java_type, value = declaration.groups()
    before, after = code[: declaration.start()], code[declaration.end() :]
    argument = rf"(?:(?<=\()|(?<=, )){name}(?=[,)])"
    use_count = _count_uses(name, [after])
    if use_count == len(re.findall(argument, after)) and (use_count < 2 or java_type == "String"):
        return before + re.sub(argument, lambda _: value, after)

    ability_uses = rf"(?m)^{name}\.add(?:Cost|Effect|Target|Mode|Hint)\(|addAbility\({name}[,)]"
    if java_type.endswith("Ability") and use_count == len(re.findall(ability_uses, after)):
        java_type = "Ability"
    elif (new := re.match(r"new (Filter\w*)\(", value)) and value.count("(") == 1:
        java_type = new[1]
    return f"{before}{java_type} {name} = {value};\n{after}"
