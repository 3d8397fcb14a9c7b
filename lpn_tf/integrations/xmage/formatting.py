"""Formats a card's abilities as a Java file in XMage's style."""

import re
from collections.abc import Sequence

from lpn_tf.inference.project import Project
from lpn_tf.integrations.xmage import java
from lpn_tf.integrations.xmage.cards import Card
from lpn_tf.integrations.xmage.classes import DECLARATION, CardClass, link_blocks, list_class_lines
from lpn_tf.integrations.xmage.results import AbilityResult, Status

_MAX_LINE_LENGTH = 120
_INDENT = "    "
_BREAK_POINT = re.compile(r"(?<=, )|(?<=\()(?=new )|(?<=\))(?=\.[a-z]\w*\([^)])")
_BLANK_LINE_BEFORE = re.compile(r"(?:public|private) \w+\(|static \{|@Override")


def format_file(
    card: Card, abilities: Sequence[AbilityResult], project: Project, author: str = "anonymous"
) -> str:
    """Return the Java file of `card`, with each ability's text as a comment above its code."""
    blocks = link_blocks(() if a.status == Status.TODO else a.block for a in abilities)
    members = _hoist_filters(blocks)
    commented = [
        [*map(java.mask, _format_comments(ability)), *block]
        for ability, block in zip(abilities, blocks, strict=True)
    ]
    code = _indent_lines(list_class_lines(card, CardClass(commented, members)))
    imports = project.resolve_names(code).imports
    jdk_imports = [line for line in imports if line.startswith("import java")]
    author = re.sub(r"[^\w .@-]", "", author)
    sections = (
        f"package {card.package};",
        "\n".join(line for line in imports if line not in jdk_imports),
        "\n".join(jdk_imports),
        f"/**\n * @author {author}\n */\n{code}\n",
    )
    return "\n\n".join(filter(None, sections))


def _format_comments(ability: AbilityResult) -> list[str]:
    text = ability.text.replace("—", "--").replace("•", "*")
    if ability.status != Status.TODO:
        return java.format_comment(text)
    draft = map(java.unmask, ability.block)
    return java.format_comment("\n".join([text, f"TODO: {ability.message}", *draft]))


def _hoist_filters(blocks: list[list[str]]) -> list[str]:
    """Remove the filters that depend on no instance from `blocks`, and return them as fields."""
    fields, initializers = [], []
    for block in blocks:
        instance_names = ["this", "ownerId", "setInfo"]
        for declaration in filter(None, map(DECLARATION.match, list(block))):
            name = declaration[2]
            lines = [declaration[0], *(line for line in block if line.startswith(f"{name}."))]
            pattern = rf"(?<![\w.])(?:{'|'.join(instance_names)})\b|[{{}}]"
            if not name.startswith("filter") or re.search(pattern, "\n".join(lines)):
                instance_names.append(name)
                continue
            block[:] = [line for line in block if line not in lines]
            fields.append(f"private static final {lines[0]}")
            initializers += lines[1:]
    static_block = ["static {", *initializers, "}"] if initializers else []
    return ["", *fields, *static_block] if fields else []


def _indent_lines(lines: Sequence[str]) -> str:
    """Return masked lines as code with indentation, blank lines and wrapped statements."""
    result: list[str] = []
    depth = 0
    for line in lines:
        follows_super = result and result[-1].lstrip().startswith("super(ownerId")
        if (follows_super and line.startswith("this.")) or (
            _BLANK_LINE_BEFORE.match(line) and not result[-1].endswith("@Override")
        ):
            result.append("")
        result += _wrap_line(line, _INDENT * (depth - line.startswith("}"))) if line else [""]
        depth += line.count("{") - line.count("}")
    return java.unmask("\n".join(result))


def _wrap_line(line: str, indent: str) -> list[str]:
    lines = [indent]
    for part in _BREAK_POINT.split(line):
        if lines[-1].strip() and len(lines[-1] + part) > _MAX_LINE_LENGTH:
            lines.append(indent + 2 * _INDENT)
        lines[-1] += part
    return [line.rstrip() for line in lines]
