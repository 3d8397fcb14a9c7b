"""Candidates that use classes of the user's tree, which may be newer than the model."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from lpn_tf.inference.project import Project
from lpn_tf.integrations.xmage import java
from lpn_tf.integrations.xmage.cards import Card
from lpn_tf.integrations.xmage.rules import split_words

_KEYWORD = re.compile(r"([A-Z][A-Za-z' -]*?)(?: (\d{1,4})| ((?:\{[\w/]+\})+))?")
_FILTER_DECLARATION = re.compile(r'(\w+) = new Filter\w*\((?:[\w.]+, )?"([^"]*)"\);')
_INLINE_FILTER = re.compile(r'(?<!= )new Filter\w*\((?:[\w.]+, )?"([^"]*)"\)')
_LABEL_AFFIX = re.compile(r"^an? |\btarget |\ban(?=other)")
_ABILITY_WORD = re.compile(r"([A-Z][A-Za-z0-9' !,-]*) — ")
_ABILITY_WORD_CALL = re.compile(r"\.(?:setAbilityWord|withFlavorWord)\([^()]*\)")
_OUTER_ABILITY = re.compile(r"(?m)^((?:this\.addAbility\(|Ability \w+ = )new) \w+Ability\(")
_TOKEN_CALL = re.compile(r"new \w+Token\d*\(\)")
_TOKEN_DESCRIPTION = re.compile(r'super\("[^"]*",\s*"((?:\\.|[^"\\])*)"')
_MAX_TOKEN_COUNT = _MAX_FILTER_COUNT = 3


class Repairer:
    """Proposes masked blocks from the keyword abilities, tokens and filters of `project`."""

    def __init__(self, project: Project) -> None:
        self._paths = project.get_paths()

    def list_keyword_blocks(self, text: str) -> list[list[str]]:
        """Return the usual ways to add the keyword `text`, if the tree has a class of its name."""
        match = _KEYWORD.fullmatch(text)
        if not match or (name := f"{Card(match[1]).class_name}Ability") not in self._paths:
            return []
        _, number, cost = match.groups()
        values = [f'"{cost}"', f'new ManaCostsImpl<>("{cost}")'] if cost else [number or ""]
        calls = [] if number or cost else [f"{name}.getInstance()"]
        for value in values:
            calls += [f"new {name}({value})", f"new {name}({f'this, {value}'.rstrip(', ')})"]
        return [[java.mask(f"this.addAbility({call});")] for call in calls]

    def list_variants(self, text: str, block: Sequence[str]) -> list[list[str]]:
        """Return `block` and its repairs for the rules `text`, in order of preference."""
        code = "\n".join(block)
        filtered, *others = (
            self._substitute_filters(code, rank) for rank in range(_MAX_FILTER_COUNT)
        )
        codes = [*self._substitute_ability_class(text, filtered), filtered, *others, code]
        codes += self._substitute_tokens(text, filtered)
        codes += self._substitute_ability_word(text, filtered)
        return [variant.split("\n") for variant in dict.fromkeys(codes)]

    def _substitute_filters(self, code: str, rank: int) -> str:
        """Replace each filter by the constant at index `rank` for its normalized label."""

        def find_constant(masked_label: str) -> str | None:
            label = java.unmask(masked_label)
            matches = self._static_filters.get(_normalize_label(label), [])
            ranked = sorted(matches, key=lambda match: match[1] != label)
            return f"StaticFilters.{ranked[rank][0]}" if rank < len(ranked) else None

        code = _INLINE_FILTER.sub(lambda match: find_constant(match[1]) or match[0], code)
        for name, label in _FILTER_DECLARATION.findall(code):
            if constant := find_constant(label):
                code = _remove_variable(name, code)
                code = re.sub(rf"(?<![\w.]){name}\b", constant, code)
        return code

    def _substitute_ability_class(self, text: str, code: str) -> Iterator[str]:
        """For text like "Raid — ...", yield `code` with that word's class, if the tree has one.

        Such a class usually implements the trigger, and takes only the effect.
        """
        word, code = _ABILITY_WORD.match(text), _ABILITY_WORD_CALL.sub("", code)
        name = f"{Card(word[1]).class_name}Ability" if word else ""
        if name not in self._paths or name in code or not (outer := _OUTER_ABILITY.search(code)):
            return
        arguments, end = java.split_arguments(code, outer.end() - 1)
        for kept in (arguments, [argument for argument in arguments if "Effect(" in argument]):
            call = f"{outer[1]} {name}({', '.join(kept)})"
            yield _remove_unused_filters(code[: outer.start()] + call + code[end:])

    def _substitute_ability_word(self, text: str, code: str) -> Iterator[str]:
        """For text like "Raid — ...", yield `code` with the label of that word."""
        if not (match := _ABILITY_WORD.match(text)):
            return
        code = _ABILITY_WORD_CALL.sub("", code)
        constant = re.sub(r"\W", "_", match[1].upper())
        calls = (f"setAbilityWord(AbilityWord.{constant})", f'withFlavorWord("{match[1]}")')
        if (start := code.rfind("this.addAbility(")) >= 0:
            arguments, end = java.split_arguments(code, code.index("(", start))
            for call in map(java.mask, calls if arguments else ()):
                joined = ", ".join([f"{arguments[0]}.{call}", *arguments[1:]])
                yield f"{code[:start]}this.addAbility({joined}){code[end:]}"

    def _substitute_tokens(self, text: str, code: str) -> Iterator[str]:
        """Yield `code` with its token replaced by those whose description is part of `text`."""
        if len(set(_TOKEN_CALL.findall(code))) != 1:
            return
        words = _join_words(text)
        names = [name for description, name in self._token_descriptions if description in words]
        for name in names[:_MAX_TOKEN_COUNT]:
            yield _TOKEN_CALL.sub(f"new {name}()", code)

    @cached_property
    def _static_filters(self) -> dict[str, list[tuple[str, str]]]:
        """The name and label of each constant of `StaticFilters`, by normalized label."""
        path = self._paths.get("StaticFilters")
        pairs = _FILTER_DECLARATION.findall(path.read_text("utf-8", "replace") if path else "")
        constants = defaultdict(list)
        for name, label in pairs:
            constants[_normalize_label(label)].append((name, label))
        return constants

    @cached_property
    def _token_descriptions(self) -> list[tuple[str, str]]:
        """The words and class name of each token, longest description first."""
        descriptions = [
            (_join_words(match[1]), name)
            for name, path in self._paths.items()
            if re.search(r"Token\d*$", name)
            and (match := _TOKEN_DESCRIPTION.search(path.read_text("utf-8", "replace")))
        ]
        return sorted(descriptions, key=lambda pair: (-len(pair[0]), len(pair[1])))


def _normalize_label(label: str) -> str:
    """Remove the words that XMage adds to a filter's label where it needs them."""
    return _LABEL_AFFIX.sub("", label.lower())


def _remove_variable(name: str, code: str) -> str:
    """Remove the statements that declare the variable `name` or call its methods."""
    return re.sub(rf"(?m)^(?:\w+ {name} =|{name}\.).*\n", "", code)


def _remove_unused_filters(code: str) -> str:
    for name, _ in _FILTER_DECLARATION.findall(code):
        if not re.search(rf"\b{name}\b", remainder := _remove_variable(name, code)):
            code = remainder
    return code


def _join_words(text: str) -> str:
    return f" {' '.join(split_words(Card(), text))} ".replace(" tokens ", " token ")
