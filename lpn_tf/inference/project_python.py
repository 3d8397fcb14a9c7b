"""The names that Python code defines, imports and uses."""

import ast
import builtins
import symtable
import warnings
from collections.abc import Iterator
from pathlib import Path

SUFFIX = ".py"

_PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)


def index_file(path: Path, root: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Return the import statements, by name, of the module's own names and of those it imports."""
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(path.read_bytes()).body
    except _PARSE_ERRORS:
        return {}, {}
    package = _get_package_parts(path.resolve().parent, root.resolve())
    module = package if path.stem == "__init__" else [*package, path.stem]
    defined, imported = {}, {}
    for node in statements:
        match node:
            case (
                ast.ClassDef(name=name)
                | ast.FunctionDef(name=name)
                | ast.AsyncFunctionDef(name=name)
                | ast.Assign(targets=[ast.Name(id=name)])
                | ast.AnnAssign(target=ast.Name(id=name))
            ) if module and all(map(str.isidentifier, module)):
                defined[name] = f"from {'.'.join(module)} import {name}"
            case ast.Import(names=aliases):
                for alias in aliases:
                    name = alias.asname or alias.name.partition(".")[0]
                    imported[name] = f"import {ast.unparse(alias)}"
            case ast.ImportFrom(module=source, names=aliases, level=level):
                parents = package[: len(package) - level + 1] if level else []
                parts = [*parents, *(source.split(".") if source else [])]
                for alias in aliases if parts and all(map(str.isidentifier, parts)) else ():
                    statement = f"from {'.'.join(parts)} import {ast.unparse(alias)}"
                    imported[alias.asname or alias.name] = statement
    return defined, imported


def find_free_names(code: str) -> dict[str, set[str]]:
    """Return the global names that `code` reads but does not bind. Invalid code has none."""
    try:
        with warnings.catch_warnings(action="ignore"):
            table = symtable.symtable(code, "<generated>", "exec")
    except _PARSE_ERRORS:
        return {}
    symbols = [symbol for symbol in _iterate_symbols(table) if symbol.is_global()]
    bound = {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}
    names = {symbol.get_name() for symbol in symbols} - bound - set(vars(builtins))
    return {name: set() for name in names if not name.startswith("__")}


def insert_imports(code: str, imports: str) -> str:
    """Insert `imports` at the start, or after the `__future__` imports."""
    before, marker, after = code.rpartition("from __future__ import ")
    if not marker:
        return f"{imports}\n\n\n{code}"
    return before + marker + after.replace("\n", f"\n{imports}\n", 1)


def _get_package_parts(directory: Path, root: Path) -> list[str]:
    """Return the package of `directory`, whose top is the outermost one with `__init__.py`."""
    packages = [d for d in (directory, *directory.parents) if (d / "__init__.py").is_file()]
    top = packages[-1].parent if packages else root
    return list(directory.relative_to(top).parts) if directory.is_relative_to(top) else []


def _iterate_symbols(table: symtable.SymbolTable) -> Iterator[symtable.Symbol]:
    yield from table.get_symbols()
    for child in table.get_children():
        yield from _iterate_symbols(child)
