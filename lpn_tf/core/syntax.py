"""Parsers that validate generated code, compare it, and infer the language of a dataset."""

import ast
import importlib
import json
import logging
import re
import textwrap
import threading
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from lpn_tf.core.schema import Language

if TYPE_CHECKING:
    import tree_sitter

# The prefix and the candidate suffixes that complete a Python fragment, by its first token. The
# placeholder is not `pass`, so that `else:` and `else: pass` have different syntax trees.
_BODY = "\n __omitted__"
_IF, _TRY, _FINALLY = f"if __omitted__:{_BODY}\n", f"try:{_BODY}\n", f"\nfinally:{_BODY}"
_FRAGMENT_PREFIXES = {"elif": _IF, "else": _IF, "except": _TRY, "finally": _TRY}
_FRAGMENT_SUFFIXES = {
    "try": ("", _FINALLY, _BODY + _FINALLY),
    "@": ("", _BODY, f"\ndef __omitted__():{_BODY}"),
}

_SQL_DIALECTS = ("sqlite", "postgres", "mysql", "tsql", "bigquery", "snowflake", "oracle")
_SQL_NODES_PER_CHARACTER = 4
"""Bounds sqlglot's backtracking, which is exponential in the nesting depth of some constructs."""
_SQL_PATTERN = re.compile(
    r"""(?isx) \b(?: select\b.+\bfrom | (?:insert|replace|merge)\s+(?:or\s+\w+\s+)?into
    | update\s+\S+\s+set | delete\s+from | (?:grant|revoke)\b.+\bon
    | (?:create|alter|drop|truncate)\s+(?:\w+\s+){0,3}
      (?:table|view|index|schema|database|user|role|trigger|function|procedure|sequence|type)
    | (?-i:SELECT|CALL|EXEC|SET|COMMENT|AND|OR|LIKE|BETWEEN|IN|IS) )\b"""
)
_SHELL_COMMAND_PATTERN = re.compile(
    r"""(?mx)
      ^\#!.*sh\b                                        # a shebang line
    | ^(?:export\ )?[A-Z_][A-Z0-9_]*=\S                 # an environment variable
    | ^\ *[a-z./~$][\w./~$-]*(?:\ .*)?\ (?:             # a command name, followed by
        --?[A-Za-z] | (?:\||&&|\d?>>?)\ ?\S | \$[\w({]  # an option, an operator or an expansion,
        | [\w~.*-]*/[\w.*] | [\w*-]+\.[a-z]{1,4}(?:\ |$)  # a path or a file name,
        | "[^"\n]*"$ | '[^'\n]*'$                       # or a final quoted argument
    )"""
)
_SAMPLE_SIZE = 200
_PARSER_LOCK = threading.Lock()
"""Threads share the tree-sitter parsers, and the warning filters that `_parse_python` replaces."""


def check_syntax(code: str, language: Language) -> bool | None:
    """Return whether `code` parses, or None for `text`. Blank code never parses."""
    if language == "text":
        return None
    return _parse_code(code, language) is not None


def dump_python_ast(code: str) -> str | None:
    """Return the syntax tree of Python code or of a fragment as text, or None if it is invalid."""
    module = _parse_code(code, "python")
    try:
        return ast.dump(module) if module else None
    except RecursionError, ValueError:  # The tree is too deep, or an integer has too many digits.
        return None


def guess_language(codes: Sequence[str]) -> Language:
    """Return the language of the first rule in `_LANGUAGE_RULES` that `codes` satisfy, or `text`.

    Parsing is not sufficient: prose is valid shell and YAML, and logical forms are valid Python.
    Each rule therefore also requires constructs that are typical of its language.
    """
    sample = codes[:: len(codes) // _SAMPLE_SIZE + 1]
    for rule in _LANGUAGE_RULES:
        failure_count = typical_count = 0
        for code in sample:
            tree = _parse_code(code, rule.language)
            failure_count += tree is None
            typical_count += tree is not None and bool(rule.is_typical(code, tree))
            if len(sample) - failure_count < rule.min_parsed_fraction * len(sample):
                break
        else:
            if typical_count > rule.min_typical_fraction * len(sample):
                return rule.language
    return "text"


def _parse_code(code: str, language: Language) -> Any:
    """Return the syntax tree of `code` in the representation of its parser, or None."""
    if not code.strip() or re.search("[\0\ud800-\udfff]", code):
        return None
    try:
        with _PARSER_LOCK:
            return _PARSERS[language](code)
    except RecursionError, MemoryError:
        return None


def _parse_python(code: str) -> ast.Module | None:
    code = textwrap.dedent(code).strip()
    first_token = re.findall(r"^\w+|^.", code)[0]
    with warnings.catch_warnings(action="ignore"):
        for suffix in _FRAGMENT_SUFFIXES.get(first_token, ("", _BODY)):
            try:
                return ast.parse(_FRAGMENT_PREFIXES.get(first_token, "") + code + suffix)
            except SyntaxError, ValueError:
                continue
    return None


def _parse_json(code: str) -> list[Any] | None:
    """Return the document in a list, which distinguishes `null` from a syntax error."""

    def reject_constant(name: str) -> NoReturn:
        raise ValueError(f"{name} is not JSON")

    try:
        return [json.loads(code, parse_int=float, parse_constant=reject_constant)]
    except ValueError:
        return None


def _parse_yaml(code: str) -> list[Any] | None:
    """Return the root node of each document. Tags are not constructed, nor aliases expanded."""
    import yaml

    try:
        return list(yaml.compose_all(code, yaml.SafeLoader)) or None
    except yaml.YAMLError, ValueError, OverflowError:  # An escape can exceed U+10FFFF.
        return None


def _parse_sql(code: str) -> list[Any] | None:
    """Return the statements or expressions of `code` in the first dialect that parses it."""
    import sqlglot

    # sqlglot logs a warning for each statement that it can only tokenize.
    logger, log_filter = logging.getLogger("sqlglot"), logging.Filter("no logger")
    logger.addFilter(log_filter)
    try:
        for dialect in _SQL_DIALECTS:
            try:
                trees = sqlglot.parse(code, dialect, max_nodes=_SQL_NODES_PER_CHARACTER * len(code))
            except RecursionError:
                raise
            except Exception:  # Malformed input also raises built-in errors inside sqlglot.
                continue
            # Any two words parse as an expression and its alias.
            if any(trees) and not any(isinstance(tree, sqlglot.exp.Alias) for tree in trees):
                return trees
        return None
    finally:
        logger.removeFilter(log_filter)


def _parse_with_tree_sitter(code: str, grammar: str) -> tree_sitter.Node | None:
    root = _create_tree_sitter_parser(grammar).parse(code.encode()).root_node
    return None if root.has_error else root


@cache
def _create_tree_sitter_parser(grammar: str) -> tree_sitter.Parser:
    import tree_sitter

    module = importlib.import_module(f"tree_sitter_{grammar}")
    return tree_sitter.Parser(tree_sitter.Language(module.language()))


def _has_python_statement(code: str, module: ast.Module) -> bool:
    """Exclude expressions, `key: value` (typical of YAML) and `NAME=value` (typical of shell)."""
    return not re.fullmatch(r"(?:[A-Z_][A-Z0-9_]*=\S.*+\s*)++", code) and any(
        node.value if isinstance(node, ast.AnnAssign) else not isinstance(node, ast.Expr)
        for node in module.body
    )


def _has_python_string_expression(code: str, module: ast.Module) -> bool:
    """Match calls and literals with a string, unless spaced as a tokenized logical form."""
    return not re.search(r"\w \( ", code) and any(
        isinstance(node, ast.Constant) and isinstance(node.value, str)
        for statement in module.body
        # A YAML sequence item parses as a unary minus.
        if isinstance(statement, ast.Expr) and not code.lstrip().startswith("-")
        for node in ast.walk(statement)
    )


def _has_java_construct(code: str, root: tree_sitter.Node) -> bool:
    return '"' in code or any(node.type != "expression_statement" for node in root.named_children)


class _LanguageRule(NamedTuple):
    """The fractions of a sample that must parse as `language`, and must be typical of it."""

    language: Language
    min_parsed_fraction: float
    min_typical_fraction: float
    is_typical: Callable[[str, Any], object]


_PARSERS: dict[Language, Callable[[str], Any]] = {
    "python": _parse_python,
    "java": lambda code: _parse_with_tree_sitter(code, "java"),
    "json": _parse_json,
    "sql": _parse_sql,
    "shell": lambda code: _parse_with_tree_sitter(code, "bash"),
    "yaml": _parse_yaml,
}
# Stricter grammars come first: JSON is valid Python and YAML, and most Python is valid YAML.
_LANGUAGE_RULES = (
    _LanguageRule("json", 0.95, 0.1, lambda _, tree: isinstance(tree[0], dict | list | str)),
    _LanguageRule("java", 0.8, 0.1, _has_java_construct),
    _LanguageRule("python", 0.8, 0.1, _has_python_statement),
    _LanguageRule("sql", 0.8, 0.3, lambda code, _: _SQL_PATTERN.search(code)),
    _LanguageRule("python", 0.95, 0.0, _has_python_string_expression),
    _LanguageRule("yaml", 0.8, 0.7, lambda _, roots: any(root.id != "scalar" for root in roots)),
    _LanguageRule("shell", 0.8, 0.3, lambda code, _: _SHELL_COMMAND_PATTERN.search(code)),
)
