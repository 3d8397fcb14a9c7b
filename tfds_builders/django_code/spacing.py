"""Gives ordinary spacing to a line of Python that has a space between all its tokens.

A formatter cannot do this: many lines are fragments or Python 2, and no token may change.
"""

import keyword
import re

_STRING = r"""[A-Za-z]{0,2}(?P<quote>"{3}|'{3}|"|')(?:\\.|[^\\])*?(?P=quote)"""
_TOKEN = re.compile(rf"{_STRING}|\S+")
_KEYWORDS = frozenset(keyword.kwlist) - {"True", "False", "None", "async", "await"}
_OPENING = ("(", "[", "{")
_CLOSING = (")", "]", "}")
_PREFIXES = ("-", "+", "~", "*", "**", "@")


def normalize_spacing(line: str) -> str:
    """Convert `a . b ( c , d = - 1 )` to `a.b(c, d=-1)`, changing only spaces between tokens."""
    pieces: list[str] = []
    scopes = [""]  # The open brackets, and each `lambda` until its colon.
    previous = ""
    binds_next = True
    for match in _TOKEN.finditer(line):
        token, scope = match[0], scopes[-1]
        is_keyword_argument = token == "=" and scope in ("(", "lambda")
        binds_previous = (
            token in (*_CLOSING, ",", ":", ";")
            or is_keyword_argument
            or (token in ("(", "[", ".") and _is_operand(previous))
        )
        # `from . import a` needs its space, and `1 .real` would otherwise begin a float.
        needs_space = token == "import" or (token == "." and previous.isdigit())
        if pieces and (needs_space or not (binds_next or binds_previous)):
            pieces.append(" ")
        pieces.append(token)

        binds_next = (
            token in (*_OPENING, ".")
            or is_keyword_argument
            or (token == ":" and scope == "[")
            or (token in _PREFIXES and not _is_operand(previous))
        )
        if token in (*_OPENING, "lambda"):
            scopes.append(token)
        elif (token in _CLOSING and scope) or (token == ":" and scope == "lambda"):
            scopes.pop()
        previous = token
    return "".join(pieces)


def _is_operand(token: str) -> bool:
    """Return whether an expression can end with this token."""
    return token not in _KEYWORDS and re.search(r"""(?:[\w)\]}'"]|\d\.)$""", token) is not None
