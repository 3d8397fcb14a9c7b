"""Approximate parsers in TensorFlow ops, by which the search ranks valid code first.

Between a pair of brackets, these languages are nearly regular. So a parser shortens each token,
and then repeatedly replaces each valid innermost pair of brackets with a nonterminal:

    §  an identifier, or the end of a keyword    "  a string    0  a number
    P  (expressions)    A  (arguments)    D  (declarations)    W  (aliases)
    I  [items]          S  [slices]       B  {block or map}    L  {array}

A grammar should accept all valid code, and may accept some invalid code. Patterns must stay under
about 20,000 characters, or RE2 cannot build their DFA, and logs that on every match.
"""

import keyword
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import tensorflow as tf

type _Rewrites = Sequence[tuple[str, str]]

_STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_LONG_STRING = r'''"""(?:[^\\]|\\.)*?"""|\'\'\'(?:[^\\]|\\.)*?\'\'\''''
_NUMBER = r"\b0[xXoObB]\w+|(?:\b\d[\d_]*(?:\.[\d_]*)?|\B\.\d[\d_]*)(?:[eE][-+]?\d+)?[jJlLfFdD]?"
_NO_BRACKET = r"[^][(){}\n\x01"
_JAVA_MODIFIERS = [
    "public",
    "protected",
    "private",
    "static",
    "final",
    "abstract",
    "default",
    "synchronized",
    "transient",
    "volatile",
    "native",
]
_JAVA_KEYWORDS = [
    "assert",
    "break",
    "case",
    "catch",
    "class",
    "continue",
    "do",
    "else",
    "enum",
    "extends",
    "finally",
    "for",
    "if",
    "implements",
    "import",
    "instanceof",
    "interface",
    "new",
    "package",
    "return",
    "switch",
    "throw",
    "throws",
    "try",
    "while",
]


class _Grammar(NamedTuple):
    """RE2 patterns. `tokens` apply once, and `reductions` until the text stops changing.

    The result must then match `accepted`, or for the start of an output `accepted_prefix`, and must
    not match `rejected`.
    """

    tokens: _Rewrites
    reductions: _Rewrites
    accepted: str
    accepted_prefix: str = "(?s).*"
    rejected: str | None = None


def matches_grammar(code: tf.Tensor, language: str, is_prefix: bool = False) -> tf.Tensor:
    """Return whether each string of `code` appears valid or, with `is_prefix`, could become so.

    `language` is a key of `GRAMMARS`.
    """
    grammar = GRAMMARS[language]()
    # The mark stops a later, more general rule from taking the pair around a new nonterminal.
    reductions = [(pattern, f"{symbol}\x01") for pattern, symbol in grammar.reductions]
    reductions.append((r"\x01", ""))

    def reduce(_: tf.Tensor, text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        reduced = _apply_rewrites(text, reductions)
        return tf.reduce_any(reduced != text), reduced

    initial = tf.constant(True), _apply_rewrites(code, grammar.tokens)
    _, text = tf.while_loop(lambda is_changed, _: is_changed, reduce, initial)
    match = tf.strings.regex_full_match
    if is_prefix:
        return match(text, grammar.accepted_prefix) & match(text, r"[^])}]*")
    is_accepted = match(text, grammar.accepted)
    return is_accepted & ~match(text, grammar.rejected) if grammar.rejected else is_accepted


def _apply_rewrites(text: tf.Tensor, rewrites: _Rewrites) -> tf.Tensor:
    for pattern, replacement in rewrites:
        text = tf.strings.regex_replace(text, pattern, replacement)
    return text


def _join(item: str, separator: str = ",") -> str:
    """Return the pattern of one or more of `item`."""
    return f"(?:{item})(?:{separator}(?:{item}))*"


def _get_token_rewrites(string: str, comment: str, keywords: Iterable[str]) -> _Rewrites:
    """Return the rewrites that shorten strings, numbers and words, and remove comments."""
    unclosed_string = r"""["'].*"""  # A prefix can end inside a string.
    return (
        (f"(?s)({string}|{unclosed_string})|{comment}", r"\1"),
        (f"(?s){string}", "\x02"),
        (f"(?s){unclosed_string}", "'"),
        (r"\x02", '"'),
        (r"([^.\w])0\d*[89]\d*\b", r"\1?"),  # Not an octal number
        (_NUMBER, "0"),
        (rf"\b({'|'.join(keywords)})\b|[\pL_$][\pL\pN\pM_$]*", r"\1§"),
    )


def _create_python_grammar() -> _Grammar:
    atom = r'(?:[§0PIB]|"+|\.\.\.)(?:\.§|[PAIS])*'
    prefix = f"[-+~]|not§|await§|lambda§{_NO_BRACKET}:]*:"
    operator = r"(?:[-+*/%@&|^<>]|\*\*|//|<<|>>|[<>=!:]=|(?:and|or|is|in|not§in)§)"
    operation = _join(f"(?:{prefix})*{atom}", operator)
    value = f"(?:{operation}(?:if§{operation}else§{operation})*)"
    values = f"(?:{_join(rf'\*?{value}')},?)"
    target = rf"\*?(?:[§PI]|{atom}(?:\.§|[IS]))"
    targets = f"(?:{_join(target)},?)"
    loops = f"(?:(?:async§)?for§{targets}in§{operation}(?:if§{operation})*)+"
    result = f"(?:(?:yield§(?:from§)?)?{values}|yield§)"
    pair, named = rf"(?:{value}:|\*\*){value}", rf"(?:§=|\*\*?){value}"
    required = rf"(?:§(?::{value})?|/)"
    optional = rf"(?:§(?::{value})?={value}|/)"
    variadic = rf"\*{_NO_BRACKET}]*"
    alias, path = "(?:as§§)?", r"§(?:\.§)*"
    statement = "|".join(
        (
            f"(?:{targets}=)*{result}",
            rf"{target}(?:(?:[-+*/%@&|^]|\*\*|//|<<|>>|:{value})={result}|:{value})",
            f"(?:return|assert|del|global|nonlocal)§{values}|(?:return|pass|break|continue)§",
            f"raise§(?:{value}(?:from§{value})?)?|import§{_join(path + alias)}",
            rf"from§(?:\.*{path}|\.+)import§(?:[*PW]|{_join('§' + alias)})",
        )
    )
    header = "|".join(
        (
            f"(?:if|elif|while)§{value}|(?:else|try|finally)§|(?:async§)?for§{targets}in§{values}",
            rf"except§\*?(?:{values}{alias})?|(?:async§)?with§(?:{_join(f'{value}(?:as§{target})?')}|W)",
            f"(?:async§)?def§§[IS]?[PAD](?:->{value})?|class§§[IS]?[PA]?",
            f"§{values}{alias}(?:if§{value})?",  # `match` and `case` are not reserved.
        )
    )
    line = f" *(?:@{value}|(?:(?:{header}):)?(?:(?:{statement})(?:;|(?m:$)))*)"
    # A line is indented more than the previous one if and only if that one ends with a colon.
    indentation_errors = (
        rf" {{{n}}}(?:[^ \n][^\n]*)?(?::\n {{0,{n}}}[^ ]|[^: \n]\n {{{n + 1}}})" for n in range(41)
    )
    string = rf"(?:\b[rRbBuUfFt]{{1,2}})?(?:{_LONG_STRING}|{_STRING})"
    return _Grammar(
        tokens=(
            *_get_token_rewrites(string, r"#[^\n]*", filter(str.islower, keyword.kwlist)),
            (r"\t", "    "),
            (r"(\S)(?: |\\\n)+", r"\1"),
            (r"^\s*\n|\s+$", ""),
            (r"\n\s*\n", "\n"),
        ),
        reductions=(
            (rf"([[({{]{_NO_BRACKET}]*)\n *", r"\1"),
            (rf"\((?:{result}|{value}{loops})?\)", "P"),
            (rf"\((?:\*?{value},)*{_join(named)},?\)", "A"),
            (
                rf"\((?:{required},)*(?:{required}|(?:{optional},)*(?:{optional}|{variadic})?)\)",
                "D",
            ),
            (rf"\({_NO_BRACKET}]*as§{_NO_BRACKET}]*\)", "W"),
            (rf"\[(?:{values}|{value}{loops})?\]", "I"),
            (rf"\[{_join(f'{value}?(?::{value}?){{0,2}}')}\]", "S"),
            (rf"\{{(?:{values}|{_join(pair)},?|(?:{value}:)?{value}{loops})?\}}", "B"),
        ),
        accepted=rf"(?:{line}(?:\n|$))+",
        accepted_prefix=rf"(?:{line}\n)*[^\n]*",
        rejected=rf"(?s)(?:.*\n)?(?:{'|'.join(indentation_errors)}).*|(?:.*\n)? +[^\n]*:|",
    )


def _create_java_grammar() -> _Grammar:
    type_name = r"§(?:\.§)*I*"
    modifiers = rf"(?:(?:{'|'.join(_JAVA_MODIFIERS)})§|@§(?:\.§)*P?)*"
    atom = rf'(?:[§0"P]|new§{type_name}(?:PB?|[BL])?|switch§PB)(?:\.§|\.class§|::§|::new§|[PI])*'
    operand = rf"(?:[-+!~P])*{atom}(?:\+\+|--)?(?:instanceof§{type_name}§?)?"
    operator = r"(?:[-+*/%&|^<>=]=?|!=|&&|\|\||(?:<<|>>>?)=?)"
    operation = _join(f"(?:[§PD]->)*{operand}|[§PD]->B", operator)
    value = rf"(?:{operation}(?:\?{operation}(?:\?{operation}:{operation})?:{operation})*)"
    declaration = (
        rf"{modifiers}{_join(type_name, r'\|')}(?:\.\.\.)?{_join(f'§I*(?:=(?:{value}|[BL]))?')}"
    )
    simple = (
        f"(?:{declaration}|(?:return§|throw§|assert§(?:{value}:)?)?{value}"
        r"|return§|(?:break|continue)§§?|(?:import|package)§(?:static§)?§(?:\.[§*])*)?;"
    )
    labels = f"(?:(?:if|while|for)§[PD]|case§{value}(?::|->)|default§(?::|->)|§:|else§)*"
    body = (
        f"{labels}(?:{simple}|(?:(?:switch|synchronized)§P)?B|do§Bwhile§P;"
        "|try§[PD]?B(?:catch§DB)*(?:finally§B)?)"
    )
    supertypes = f"(?:(?:extends|implements|throws)§{_join(type_name)})*"
    member = (
        rf"{modifiers}(?:(?:class|@?interface|enum)§§{supertypes}[BL]"
        f"|(?:{type_name})?§[PD]{supertypes}[B;]|B)"
    )
    statements = f"(?:{member}|{body})*"
    type_arguments = r"<(?:[§?,.&I]|extends§|super§)*>"
    return _Grammar(
        tokens=(
            *_get_token_rewrites(
                f"{_LONG_STRING}|{_STRING}", r"//[^\n]*|/\*.*?\*/", _JAVA_MODIFIERS + _JAVA_KEYWORDS
            ),
            (r"\s+", ""),
        ),
        reductions=(
            (f"([§.]){type_arguments}", r"\1"),
            (rf"\[{value}?\]", "I"),
            (rf"\((?:{_join(value)})?\)", "P"),
            (rf"\((?:{_join(f'(?:{declaration}|{value})?', '[,;]')}|{declaration}:{value})\)", "D"),
            (r"(?:^|\{|else§(?:B|[^iB;][^B;]*;))else§", "]"),  # An `else` with no `if` is fatal.
            (rf"\{{(?:{_join('§P?B?')},?;)?{statements}(?:(?:case§[^:]*|default§):)*\}}", "B"),
            (rf"\{{{_join(f'{value}B?|[BL]')},?\}}", "L"),
        ),
        accepted=statements,
        # The statements of the innermost open block, and then an unfinished one.
        accepted_prefix=rf"(?:.*\{{)?(?:{statements}[^;{{]*|[^{{]*(?:for|try)§\([^{{]*)",
        rejected="^$",
    )


def _create_json_grammar() -> _Grammar:
    value = '(?:["IB]|-?0|(?:true|false|null)§)'
    return _Grammar(
        tokens=(
            *_get_token_rewrites(r'"(?:[^"\\\n]|\\.)*"', r"\x00", ("true", "false", "null")),
            (r"\s", ""),
        ),
        reductions=(
            (rf"\[(?:{_join(value)})?\]", "I"),
            (rf"\{{(?:{_join(f'":{value}')})?\}}", "B"),
        ),
        accepted=value,
    )


GRAMMARS: dict[str, Callable[[], _Grammar]] = {
    "python": _create_python_grammar,
    "java": _create_java_grammar,
    "json": _create_json_grammar,
}
