"""The names that Java code defines, imports and uses."""

import re
from functools import cache
from pathlib import Path

import tree_sitter
import tree_sitter_java

SUFFIX = ".java"

_PACKAGE = re.compile(r"(?m)^\s*package\s+([\w.]+)\s*;")
_IMPORT = re.compile(r"\bimport\s+([\w.]+\.([A-Z]\w*))\s*;")
_JAVA_LANG = re.compile(
    r"Boolean|Byte|Character|CharSequence|Class|Cloneable|Comparable|Double|Enum|Error|Float"
    r"|Integer|Iterable|Long|Math|Number|Object|Record|Runnable|Short|String(?:Builder|Buffer)?"
    r"|System|Thread|Throwable|Void|AutoCloseable|AssertionError|(?:Runtime|Illegal(?:Argument"
    r"|State)|NullPointer|UnsupportedOperation|IndexOutOfBounds|NumberFormat|ClassCast|Arithmetic"
    r"|Interrupted|CloneNotSupported)?Exception"
)
_LANGUAGE = tree_sitter.Language(tree_sitter_java.language())
_NAMES_QUERY = """
(type_identifier) @used
(field_access object: (identifier) @used)
(method_invocation object: (identifier) @used)
(method_reference . (identifier) @used)
(scoped_type_identifier (_) (type_identifier) @member)
(type_parameter (type_identifier) @defined)
(import_declaration (scoped_identifier name: (identifier) @defined))
(class_declaration name: (_) @defined)
(enum_declaration name: (_) @defined)
(interface_declaration name: (_) @defined)
(record_declaration name: (_) @defined)
(enum_constant name: (_) @defined)
(variable_declarator name: (_) @defined)
"""


def index_file(path: Path, root: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Return the import statements, by name, of the file's own type and of those it imports."""
    source = path.read_text("utf-8", "replace")
    package = _PACKAGE.search(source)
    defined = {path.stem: f"import {package[1]}.{path.stem};"} if package else {path.stem: ""}
    return defined, {name: f"import {qualified};" for qualified, name in _IMPORT.findall(source)}


def find_free_names(code: str) -> dict[str, set[str]]:
    """Return the types that `code` uses but does not declare, each with the constants it reads."""
    root = tree_sitter.Parser(_LANGUAGE).parse(code.encode(errors="replace")).root_node
    captures = tree_sitter.QueryCursor(_compile_query()).captures(root)
    defined = set(map(_get_text, captures.get("defined", [])))
    names: dict[str, set[str]] = {}
    for node in set(captures.get("used", [])) - set(captures.get("member", [])):
        name = _get_text(node)
        if name[:1].isupper() and name not in defined and not _JAVA_LANG.fullmatch(name):
            field = node.parent and node.parent.child_by_field_name("field")
            names.setdefault(name, set()).update([_get_text(field)] if field else [])
    return names


def find_missing_constants(path: Path, constants: set[str]) -> set[str]:
    """Return the `constants` that the type in `path` lacks. A subclass may inherit any."""
    words = _read_words(path)
    return constants - words - {"class", "this"} if words else set()


def insert_imports(code: str, imports: str) -> str:
    """Insert `imports` after the package declaration, or else at the start."""
    if package := _PACKAGE.search(code):
        return f"{code[: package.end()]}\n\n{imports.strip()}{code[package.end() :]}"
    return f"{imports.strip()}\n\n{code}".lstrip()


@cache
def _compile_query() -> tree_sitter.Query:
    return tree_sitter.Query(_LANGUAGE, _NAMES_QUERY)


@cache
def _read_words(path: Path) -> frozenset[str]:
    source = path.read_text("utf-8", "replace")
    is_subclass = re.search(
        rf"\b(?:class|interface) {re.escape(path.stem)}\b[^{{]*\bextends\b", source
    )
    return frozenset(() if is_subclass else re.findall(r"\w+", source))


def _get_text(node: tree_sitter.Node) -> str:
    return (node.text or b"").decode()
