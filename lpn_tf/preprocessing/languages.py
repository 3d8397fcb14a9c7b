"""The lexical modes of each language: where literals and comments start, end, and need escapes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

LINE_SEPARATORS = "\x85\u2028\u2029"
CONTROL_CHARACTERS = "".join(map(chr, (*range(0x20), *range(0x7F, 0xA0))))
UNPRINTABLE = "".join(sorted({*CONTROL_CHARACTERS, *LINE_SEPARATORS, *"\ufeff\ufffe\uffff"}))
INITIAL_MODE, ERROR_MODE = "code", "error"

type Escapes = Mapping[str, str | None]


@dataclass(frozen=True)
class Mode:
    """A lexical context, such as code, one kind of string literal, or a comment.

    Attributes:
        transitions: The next mode after each delimiter. The longest match applies.
        escapes: The spelling of each character that is not its own, or None if it has none.
        default: The next mode after any other character, if it is not this one.
        is_code: Whether text here is interpreted as code, and not as data.
        is_escape: Whether a backslash precedes, so that only a quote or a backslash is itself.
        is_final: Whether an output may end here.
        has_brackets: Whether brackets here must be nested.
        quoting: The delimiter and mode of a literal that can safely stand for a whole value here.
    """

    transitions: Mapping[str, str] = field(default_factory=dict)
    escapes: Escapes = field(default_factory=dict)
    default: str | None = None
    is_code: bool = False
    is_escape: bool = False
    is_final: bool = False
    has_brackets: bool = False
    quoting: tuple[str, str] | None = None


type Modes = dict[str, Mode]

_REJECT_UNPRINTABLE: Escapes = dict.fromkeys(UNPRINTABLE.replace("\t", ""))
_CODE_ESCAPES = {key: None for key in _REJECT_UNPRINTABLE if key != "\n"}
_create_code_mode = partial(Mode, escapes=_CODE_ESCAPES, is_code=True, is_final=True)


def _get_backslash_escapes(quote: str, use_octal: bool = False) -> Escapes:
    """Return C-style escapes. Java needs octal, as it expands \\u000a before it reads a literal."""
    numeric = {
        c: f"\\{ord(c):03o}" if use_octal and ord(c) < 256 else f"\\u{ord(c):04x}"
        for c in UNPRINTABLE
    }
    return numeric | {"\\": "\\\\", quote: f"\\{quote}", "\n": "\\n", "\r": "\\r", "\t": "\\t"}


def _create_literal(
    name: str,
    delimiter: str,
    escapes: Escapes,
    *,
    has_backslash: bool = True,
    is_multiline: bool = False,
    next_mode: str = INITIAL_MODE,
    extra_transitions: Mapping[str, str] | None = None,
) -> Modes:
    """Return the mode `name` of a literal that `delimiter` closes, and that after a backslash."""
    transitions = {delimiter: next_mode, **(extra_transitions or {})}
    if not is_multiline:
        transitions["\n"] = ERROR_MODE
    if not has_backslash:
        return {name: Mode(transitions, escapes)}
    transitions["\\"] = f"{name}\\"
    return {name: Mode(transitions, escapes), f"{name}\\": Mode(default=name, is_escape=True)}


def _create_comments(line_start: str, has_blocks: bool = False, rejected: str = "") -> tuple:
    """Return the transitions into comments, and their modes. `rejected` cannot occur in one."""
    escapes = {**_REJECT_UNPRINTABLE, **dict.fromkeys(rejected)}
    modes = {line_start: Mode({"\n": INITIAL_MODE}, escapes, is_final=True)}
    if has_blocks:
        modes["/*"] = Mode({"*/": INITIAL_MODE}, {**_CODE_ESCAPES, **dict.fromkeys(f"*{rejected}")})
    return {start: start for start in modes}, modes


def _create_python_modes() -> Modes:
    transitions, modes = _create_comments("#")
    for delimiter in ('"', "'", '"""', "'''"):
        quote, is_multiline = delimiter[0], len(delimiter) > 1
        create = partial(_create_literal, delimiter=delimiter, is_multiline=is_multiline)
        plain = dict(_get_backslash_escapes(quote))
        if is_multiline:
            del plain["\n"]
        raw = {**_REJECT_UNPRINTABLE, quote: None, "\\": None}
        formatted, expression = f"f{delimiter}", f"f{delimiter}{{"
        modes |= create(delimiter, escapes=plain) | create(f"r{delimiter}", escapes=raw)
        modes |= create(
            formatted,
            escapes=plain | {"{": "{{", "}": "}}"},
            extra_transitions={"{{": formatted, "{": expression},
        )
        modes[expression] = Mode({"}": formatted}, _CODE_ESCAPES, is_code=True)
        transitions |= {prefix + delimiter: prefix + delimiter for prefix in ("", "r", "f")}
        transitions |= {prefix + delimiter: f"r{delimiter}" for prefix in ("R", "rb")}
    return {INITIAL_MODE: _create_code_mode(transitions, has_brackets=True), **modes}


def _create_quoted_modes(
    delimiters: tuple[str, ...],
    get_escapes: Callable[[str], Escapes],
    comments: tuple = ({}, {}),
    **literal_options: bool,
) -> Modes:
    """Return the modes of a language with nested brackets, and no prefixes on its literals."""
    transitions, modes = comments[0] | {d: d for d in delimiters}, dict(comments[1])
    for delimiter in delimiters:
        options = {"is_multiline": len(delimiter) > 1} | literal_options
        modes |= _create_literal(delimiter, delimiter, get_escapes(delimiter[0]), **options)  # type: ignore[arg-type]
    return {INITIAL_MODE: _create_code_mode(transitions, has_brackets=True), **modes}


def _create_shell_modes() -> Modes:
    transitions = {"'": "'", '"': '"', "$'": "$'", "\\": "\\", " #": "#", "\n#": "#"}
    _, modes = _create_comments("#")
    create = partial(_create_literal, is_multiline=True)
    modes |= create("'", "'", {"\0": None, "'": "'\\''"}, has_backslash=False)
    modes |= create("$'", "'", {"\0": None, "'": "\\'", "\\": "\\\\"})
    escapes = {"\0": None} | {c: f"\\{c}" for c in '\\"$`'}
    modes |= create('"', '"', escapes, extra_transitions={"$(": "$(", "`": "`", "${": "${"})
    for start, end in (("$(", ")"), ("`", "`"), ("${", "}")):
        modes[start] = Mode({end: '"'}, _CODE_ESCAPES, is_code=True)
    modes["\\"] = Mode(default=INITIAL_MODE, is_escape=True)
    return {INITIAL_MODE: _create_code_mode(transitions, quoting=("'", "'")), **modes}


def _create_yaml_modes() -> Modes:
    """Return YAML's modes. A quote opens a literal only at the start of a scalar."""
    _, modes = _create_comments("#")
    create = partial(_create_literal, is_multiline=True)
    modes |= create('"', '"', _get_backslash_escapes('"'))
    modes |= create("'", "'", {**_REJECT_UNPRINTABLE, "'": "''"}, has_backslash=False)
    start = {'"': '"', "'": "'", "#": "#", "- ": "value", ": ": "value"}
    start |= dict.fromkeys("\n[{,:", INITIAL_MODE)
    return modes | {
        INITIAL_MODE: _create_code_mode(start | {" ": INITIAL_MODE}, default="plain"),
        "value": _create_code_mode(start | {" ": "value"}, default="plain", quoting=('"', '"')),
        "plain": _create_code_mode({": ": "value", "\n": INITIAL_MODE, " #": "#"}),
    }


LANGUAGE_MODES: dict[str, Callable[[], Modes]] = {
    "python": _create_python_modes,
    "java": lambda: _create_quoted_modes(
        ('"', "'", '"""'),
        partial(_get_backslash_escapes, use_octal=True),
        _create_comments("//", has_blocks=True, rejected="\\"),
    ),
    "json": lambda: _create_quoted_modes(('"',), _get_backslash_escapes),
    "sql": lambda: _create_quoted_modes(
        ("'", '"', "`"),
        lambda quote: {quote: 2 * quote, "\0": None},
        _create_comments("--", has_blocks=True),
        has_backslash=False,
        is_multiline=True,
    ),
    "shell": _create_shell_modes,
    "yaml": _create_yaml_modes,
    # The language `text` has one of these three, by what its training code shows.
    "backslash-escapes": lambda: _create_quoted_modes(('"', "'"), _get_backslash_escapes),
    "unknown-escapes": lambda: _create_quoted_modes(
        ('"', "'"), lambda quote: {**_REJECT_UNPRINTABLE, quote: None, "\\": None}
    ),
    "no-literals": lambda: {INITIAL_MODE: _create_code_mode()},
}
