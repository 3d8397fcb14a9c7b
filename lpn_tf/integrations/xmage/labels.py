"""Finds the words of a card's string literals that its code does not implement.

XMage prints a filter's label or a text argument whatever the code does, so `getRules()` can match
a card whose filter says "lands" and accepts every permanent. These rules are lexical: they look for
an identifier or a number that each meaningful word needs.
"""

import re
from collections.abc import Iterator, Sequence

from lpn_tf.integrations.xmage import java
from lpn_tf.integrations.xmage.cards import COLORS
from lpn_tf.integrations.xmage.classes import DECLARATION

_NUMBER_WORDS = (
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
)
_QUALITIES = (
    "artifact|enchantment|land|planeswalker|instant|sorcery|battle|legendary|basic|snow|historic"
    "|white|blue|black|red|green|colorless|multicolored|monocolored|token|commander|modified"
    "|attacking|blocking|untapped|tapped|flying|trample|haste|vigilance|lifelink"
    "|deathtouch|menace|reach|hexproof|indestructible|defender|first strike|double strike"
)
# A pattern over a literal, and the pattern that the code's words must then match.
_FILTER_RULES = (
    (r"\bcreatures?\b", "creature|attacking|blocking|ability predicate"),
    (r"\bnon-?\w|\bwithout\b", r"\b(?:not|non\w*|false|without|negate)\b"),
    *((rf"\b{name}\b", name) for name in ("mana value", "power", "toughness")),
    (r"\bcounters? on\b", "counter"),
    (r"\bor\b(?! less| fewer| greater| more)", r"\bor\b(?! less| greater)|\bany\b|stack object"),
    (r"\bcast from\b", r"\bfrom\b"),
    (r"\bactivate\b", "activate"),
    (r"\b(\w+) or (?:less|fewer)\b", r"or less {0}\b|fewer than {next}\b"),
    (r"\b(?!one)(\w+) or (?:greater|more)\b", r"or greater {0}\b|more than {previous}\b"),
)
_BLOCK_RULES = (
    (r"\byou control\b", r"control|\byou\b|sacrifice|metalcraft|ferocious"),
    (r"\bopponents?\b", r"opponent|not you"),
    (r"\byou don't control\b", r"not you|dont"),
    (r"\b(?:an)?other\b", r"other|(?<!predicate )\btrue\b|different"),
    (r"\b(?:value|power|toughness) x\b", r"\bx\b|adjuster"),
    (r"\bgraveyard\b", r"graveyard|yard|threshold|delirium|mill|descend"),
)
_BATTLEFIELD_ABILITY = (
    r"new (?:SimpleActivated|ActivateAsSorceryActivated)Ability\((?!Zone\.GRAVEYARD)"
)
_SPELL_CAST_TRIGGER = r"new SpellCast\w+TriggeredAbility\(.*new \w+Target\w*Effect\("
_TEXT_SETTERS = r"\.(?:setText|setTriggerPhrase|withConditionText|setOtherwiseText|appendToRule)\("


def sets_own_text(block: Sequence[str]) -> bool:
    """Return whether a masked block gives XMage rules text, other than labels and token names."""
    return bool(re.search(_TEXT_SETTERS, "\n".join(block))) or any(
        len(java.unmask(literal).split()) > 3 and not re.search("Filter|Token|FlavorWord", callee)
        for line in block
        for callee, literal in _find_literals(line)
    )


def find_inconsistency(text: str, block: Sequence[str]) -> str:
    """Return why a masked block cannot implement the rules `text`, or "" if no rule objects."""
    code = "\n".join(block)
    if words := find_unsupported_words(block):
        return f"the code does not implement: {', '.join(words)}"
    # A token has the targets of its quoted abilities, and an ability word's class may add one.
    has_target = re.search(
        r"(?<!that )\btarget (?!of)", re.sub(r'".*"|^\w+ — .*', "", text.lower())
    )
    if has_target and "Effect(" in code and not re.search("new Target|TargetAdjuster", code):
        return "the code has no target"
    if 0 < text.lower().count("target") < code.count(".addTarget("):
        return "the code has more targets than the text"
    if re.search(_SPELL_CAST_TRIGGER, code) and not re.search(r"new Target|SetTargetPointer", code):
        return "an effect applies to the spell, and the trigger has no SetTargetPointer"
    is_about_itself = re.match(r"When(?:ever)? \{this\} (?:attacks|enters|dies),", text)
    if (
        is_about_itself
        and "TargetEffect(" in code
        and not re.search(r"Target(?!Effect)|true", code)
    ):
        return "an effect applies to a target that nothing sets"
    is_used_from_graveyard = re.search(r"(?:this card|\{this\}) from your graveyard", text)
    if is_used_from_graveyard and re.search(_BATTLEFIELD_ABILITY, code):
        return "the ability needs Zone.GRAVEYARD"
    return ""


def find_unsupported_words(block: Sequence[str]) -> list[str]:
    """Return the words of the masked block's literals for which the code has no counterpart."""
    block_words = _split_identifiers(block)
    unsupported: list[str] = []
    for line in block:
        for callee, masked_literal in _find_literals(line):
            if re.search("FlavorWord|Hint|Partner|NamePredicate", callee):
                continue
            literal, words = java.unmask(masked_literal), block_words
            if is_label := callee.startswith("Filter"):
                if declaration := DECLARATION.match(line):
                    additions = [s for s in block if s.startswith(f"{declaration[2]}.")]
                    words = _split_identifiers([line, *additions])
                unsupported += _apply_rules(_FILTER_RULES, literal, words)
            unsupported += _apply_rules(_BLOCK_RULES, literal, block_words)
            unsupported += _find_missing_qualities(literal, words, is_label)
    return list(dict.fromkeys(unsupported))


def _find_missing_qualities(literal: str, words: str, is_label: bool) -> Iterator[str]:
    """Yield the types, colors, states and keywords of `literal` that are not among `words`."""
    for quality in re.findall(rf"\b(?:non)?({_QUALITIES})s?\b", literal):
        if quality.removesuffix("ing") not in words:
            yield quality
    # A capitalized word inside a sentence is a subtype, whose plural may be irregular.
    for subtype in re.findall(r"(?<![.—:] )(?<![{\"])\b[A-Z][a-z]+", literal):
        stem = subtype.replace("Mice", "Mouse").lower()[: max(len(subtype) - 3, 2)]
        if (is_label or not literal.startswith(subtype)) and not re.search(rf"\b{stem}", words):
            yield subtype


def _apply_rules(rules: Sequence[tuple[str, str]], literal: str, words: str) -> Iterator[str]:
    for pattern, evidence in rules:
        for match in re.finditer(pattern, literal.lower()):
            value = match[1] if match.lastindex else ""
            number = _NUMBER_WORDS.index(value) if value in _NUMBER_WORDS else value
            if match.lastindex and not str(number).isdigit():
                continue
            number = int(number or 0)
            if not re.search(evidence.format(number, next=number + 1, previous=number - 1), words):
                yield match[0]


def _find_literals(line: str) -> Iterator[tuple[str, str]]:
    """Yield each literal of a masked line, after the name of the innermost call that has it."""
    callees = []
    for name, parenthesis, literal in re.findall(r'(\w*)(?:<>)?([()])|"([^"]*)"', line):
        if parenthesis == "(":
            callees.append(name)
        elif parenthesis:
            del callees[-1:]
        else:
            yield "".join(callees[-1:]), literal


def _split_identifiers(lines: Sequence[str]) -> str:
    """Return the lower-case words of masked code, with the colors that `withColor` abbreviates."""
    code = "\n".join(lines)
    symbols = "".join(re.findall(r'withColor\("(\w+)"', java.unmask(code)))
    colors = [color for symbol, color in COLORS.items() if symbol in symbols]
    return " ".join([*re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", code), *colors]).lower()
