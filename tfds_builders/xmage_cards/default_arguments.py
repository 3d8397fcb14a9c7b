"""Removes constructor arguments that a shorter overload would supply itself."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from lpn_tf.integrations.xmage import java

_CONSTANT = re.compile(r"true|false|null|\d+|[A-Z]\w*\.[A-Z_]+")
_CONSTRUCTOR = re.compile(r"(?m)^public ([A-Z]\w*)(\(.*\)) \{\n(?:this(\(.*\));\n\})?")


class _Overload(NamedTuple):
    """A constructor that only delegates. `defaults` has its constant arguments by index."""

    parameter_types: list[str]
    defaults: dict[int, str]


class DefaultArguments:
    """The delegating constructors of a library, read from its Java sources."""

    def __init__(self, sources: Iterable[str]) -> None:
        self._signatures: dict[tuple[str, int], list[list[str]]] = defaultdict(list)
        self._overloads: dict[tuple[str, int], list[_Overload]] = defaultdict(list)
        for source in sources:
            lines = java.split_statements(java.mask(source))
            code = "\n".join(line for line in lines if not line.startswith("//"))
            for name, parameter_list, call in _CONSTRUCTOR.findall(code):
                parameters = [p.split()[-2:] for p in java.split_arguments(parameter_list, 0)[0]]
                types = [parameter[0] for parameter in parameters]
                self._signatures[name, len(types)].append(types)
                arguments = java.split_arguments(call, 0)[0]
                defaults = {i: a for i, a in enumerate(arguments) if _CONSTANT.fullmatch(a)}
                forwarded = [a for i, a in enumerate(arguments) if i not in defaults]
                if defaults and forwarded == [parameter[-1] for parameter in parameters]:
                    self._overloads[name, len(arguments)].append(_Overload(types, defaults))

    def remove_defaults(self, line: str) -> str:
        """Return a masked line in which each `new` has its shortest equivalent argument list."""
        for match in reversed(list(re.finditer(r"\bnew (\w+)\(", line))):
            arguments, end = java.split_arguments(line, match.end() - 1)
            if len(shorter := self._shorten(match[1], arguments)) < len(arguments):
                line = f"{line[: match.end()]}{', '.join(shorter)}){line[end:]}"
        return line

    def _shorten(self, name: str, arguments: list[str]) -> list[str]:
        overloads = self._overloads.get((name, len(arguments)), [])
        for _, defaults in overloads:
            if any(arguments[index] != value for index, value in defaults.items()):
                continue
            # Argument types are unknown, so every constructor that the call could resolve to
            # must have an overload with these defaults.
            targets = [
                [kind for index, kind in enumerate(types) if index not in defaults]
                for types in self._signatures[name, len(arguments)]
                if all(map(_may_have_type, arguments, types, strict=True))
            ]
            if targets and all(_Overload(types, defaults) in overloads for types in targets):
                kept = [value for index, value in enumerate(arguments) if index not in defaults]
                return self._shorten(name, kept)
        return arguments


def _may_have_type(argument: str, java_type: str) -> bool:
    """Return False if `argument` is a constant that a parameter of `java_type` cannot take."""
    if argument in ("true", "false"):
        return java_type.lower() == "boolean"
    if argument.isdigit():
        return java_type in ("int", "Integer")
    if argument.startswith('"'):
        return java_type == "String"
    if enum := re.fullmatch(r"(Zone|Duration|TargetController|SetTargetPointer)\.\w+", argument):
        return java_type == enum[1]
    return not (argument.startswith("new ") and java_type in ("int", "boolean", "Zone"))
