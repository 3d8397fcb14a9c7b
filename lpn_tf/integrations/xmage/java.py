"""Text operations on Java code that leave its literals and comments unchanged.

`mask` moves the contents of literals and comments to private-use code points, so that a regular
expression over the result matches only code. `unmask` is its inverse.
"""

import re
from collections.abc import Iterable

_OFFSET = 0xF0000
_MASK_TABLE = {code: code + _OFFSET for code in range(0x3000)}
_UNMASK_TABLE = {masked: code for code, masked in _MASK_TABLE.items()}
_LITERAL_OR_COMMENT = re.compile(
    r""""((?:\\.|[^"\\\n])*)"|'((?:\\.|[^'\\\n])+)'|//([^\n]*)|/\*.*?\*/""", re.DOTALL
)
_SPACING = (
    (r"\s+", " "),
    (r'" \+ "', ""),
    (r" ?(\.|::|\[) ?(?<!\.\.\. )|(\() | ([),;\]])", r"\1\2\3"),
    (r"(?<=[\w>]) \(", "("),
    (r"\b(if|for|while|switch|catch|return)\(", r"\1 ("),
    (r",(?! )", ", "),
    (r" ?(?<![=!<>+*/|&^%-])=(?!=) ?", " = "),
    (r"\] ?\{ ?([^{};]*?) ?\}", r"]{\1}"),
)
_STATEMENT_PART = re.compile(
    r"for \([^;{}]*;[^;{}]*;|\]\s*\{[^{};]*\}|//\S*|@Override|[{};]|[^{};/@\]f]+|.", re.DOTALL
)


def mask(code: str) -> str:
    """Return `code` with masked literals and line comments, and without block comments."""

    def mask_match(match: re.Match[str]) -> str:
        if not match.lastindex:
            return " "
        contents = match[match.lastindex].translate(_MASK_TABLE)
        return f"//{contents}" if match.lastindex == 3 else match[0][0] + contents + match[0][0]

    return _LITERAL_OR_COMMENT.sub(mask_match, code)


def unmask(code: str) -> str:
    """Restore the literals and comments of masked code."""
    return code.translate(_UNMASK_TABLE)


def split_statements(code: str) -> list[str]:
    """Return masked `code` as uniformly spaced lines: one per statement, brace or comment.

    A comment inside a statement is dropped.
    """
    lines, current = [], ""
    for part in _STATEMENT_PART.findall(code):
        if part.startswith("//"):
            lines += [] if current.strip() else [part]
            continue
        if part == "}" or (current == "}" and not re.match(r"\s*(?:else\b|catch\b|[),;.])", part)):
            lines.append(current)
            current = ""
        current += " {" if part == "{" else part
        if part in ("{", ";", "@Override"):
            lines.append(current)
            current = ""
    text = "\0".join([*lines, current])
    for pattern, replacement in _SPACING:
        text = re.sub(pattern, replacement, text)
    return [line for line in map(str.strip, text.split("\0")) if line]


def group_by_braces(lines: Iterable[str]) -> list[list[str]]:
    """Group masked lines into the statements or declarations of the outermost level."""
    groups: list[list[str]] = []
    depth = 0
    for line in lines:
        if not groups or (depth <= 0 and not groups[-1][-1].startswith("@")):
            groups.append([])
        groups[-1].append(line)
        depth += line.count("{") - line.count("}")
    return groups


def split_arguments(code: str, start: int) -> tuple[list[str], int]:
    """Return the arguments of the call whose `(` is at `start`, and the index after its `)`."""
    arguments, depth, begin = [], 0, start + 1
    for match in re.compile(r"[(){},]").finditer(code, start):
        depth += (match[0] in "({") - (match[0] in ")}")
        if depth == 0 or (depth == 1 and match[0] == ","):
            arguments.append(code[begin : match.start()].strip())
            begin = match.end()
        if depth == 0:
            break
    return list(filter(None, arguments)), begin


def format_string_literal(text: str) -> str:
    """Return a Java literal whose value is `text`."""
    escaped = re.sub(r'["\\]', r"\\\g<0>", text)
    return '"' + re.sub(r"[\x00-\x1f]", lambda match: f"\\{ord(match[0]):03o}", escaped) + '"'


def format_comment(text: str) -> list[str]:
    """Return `text` as line comments. javac decodes `\\u` escapes even there, so none is left."""
    return [f"// {re.sub(r'\\(?=u)', r'\\ ', line)}".rstrip() for line in text.splitlines()]
