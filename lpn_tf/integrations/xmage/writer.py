"""Generates a card ability by ability, and keeps the code that passes the checks."""

import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

from rapidfuzz.distance import Indel

from lpn_tf.core.errors import LpnError
from lpn_tf.core.outputs import Output
from lpn_tf.core.syntax import check_syntax
from lpn_tf.inference.model import Model
from lpn_tf.integrations.xmage import java, labels
from lpn_tf.integrations.xmage.cards import Card
from lpn_tf.integrations.xmage.catalog import SUPPORTED_LAYOUTS
from lpn_tf.integrations.xmage.checker import CardChecker
from lpn_tf.integrations.xmage.classes import CardClass, format_class, parse_class
from lpn_tf.integrations.xmage.formatting import format_file
from lpn_tf.integrations.xmage.repair import Repairer
from lpn_tf.integrations.xmage.results import AbilityResult, CardResult, Status
from lpn_tf.integrations.xmage.rules import split_abilities, split_words
from lpn_tf.integrations.xmage.tree import XmageTree

_BATCH_SIZE = 32
_FIRST_CANDIDATE_COUNT = 4
_MAX_MESSAGE_LENGTH = 200
# Card text can be copied into code, and the JVM runs that code. An ability needs none of these.
_FORBIDDEN_CODE = re.compile(
    r"//|\\|(?<![\w.])(?:java|javax|jdk|sun|com|org|mage)\.|\b(?:System|Thread|Class|getClass)\b"
    r"|\.class\.|\b(?:class|enum|interface|import|package)\s"
)

# A candidate's score is its log-probability plus these terms, which were chosen on the dev split.
_TEXT_MATCH_BONUS = 7.0
_MISMATCH_PENALTY, _DISTANCE_PENALTY, _LABEL_PENALTY = 4.0, 20.0, 8.0
_ERROR_BONUS = -100.0
_MIN_TEXT_MATCH_LOG_PROB, _MIN_OWN_TEXT_LOG_PROB = -3.0, -2.0
_MIN_WIDENING_LOG_PROB = -9.0


class _Candidate(NamedTuple):
    block: tuple[str, ...]
    log_prob: float


class _Verdict(NamedTuple):
    score: float
    result: AbilityResult


class CardWriter:
    """Writes the Java files of cards.

    Args:
        model: A model that was trained on `xmage_cards`.
        tree: The tree that the files are for.
        checker: A started checker. Without it, only names and labels are checked.
        candidate_count: The most candidates to try for one ability.
    """

    def __init__(
        self, model: Model, tree: XmageTree, checker: CardChecker | None, candidate_count: int = 32
    ) -> None:
        if set(model.schema.names) != set(Card().to_record()):
            raise LpnError(f"{model.directory} does not have the fields of xmage_cards")
        self._model, self._tree, self._checker = model, tree, checker
        self._candidate_count = candidate_count
        self._repairer = Repairer(tree.project)
        self._verdicts: dict[tuple, _Verdict] = {}

    def write_cards(self, cards: Iterable[Card]) -> Iterator[CardResult]:
        """Yield the result of each of the normalized `cards`, in order."""
        for batch in batched(cards, _BATCH_SIZE, strict=False):
            results = [self._start_card(card) for card in batch]
            tasks = {
                self._get_key(result.card, text): (result.card, text)
                for result in results
                if not result.error
                for text in split_abilities(result.card)
            }
            self._search_abilities(
                [task for key, task in tasks.items() if key not in self._verdicts]
            )
            records = [result.card.to_record() for result in results if not result.error]
            outputs = iter(self._model.generate(records) if self._checker else ())
            for result in results:
                yield result if result.error else self._finish_card(result, next(outputs, None))

    def _start_card(self, card: Card) -> CardResult:
        """Refuse `card`, or return it without the subtypes that the tree lacks, each as a TODO."""
        if card.layout not in SUPPORTED_LAYOUTS or "Battle" in card.card_types:
            layout = "battle" if card.layout in SUPPORTED_LAYOUTS else card.layout
            return CardResult(card, error=f"the layout {layout!r} is not supported")
        try:
            self._model.schema.values(card.to_record(), "the card")
        except LpnError as error:
            return CardResult(card, error=str(error))
        types = " ".join([*card.supertypes, *card.card_types, "—"])
        todos = []
        for subtype in card.subtypes:
            header = format_class(Card("Example", type=f"— {subtype}"), CardClass([]))
            if self._tree.project.resolve_names(header).unknown_names:
                todos.append(AbilityResult(subtype, (), Status.TODO, "SubType lacks this subtype"))
            else:
                types += f" {subtype}"
        return CardResult(replace(card, type=types), abilities=todos)

    def _get_key(self, card: Card, text: str) -> tuple[str, ...]:
        return (*card.to_ability_record(text).values(), str("Saga" in card.subtypes))

    def _search_abilities(self, tasks: Sequence[tuple[Card, str]]) -> None:
        """Store the best verdict of each (card, ability text), widening the search on failure."""
        tried: dict[tuple, set[tuple[str, ...]]] = {self._get_key(*task): set() for task in tasks}
        limit = self._candidate_count
        for count in sorted({min(_FIRST_CANDIDATE_COUNT, limit), limit}):
            records = [card.to_ability_record(text) for card, text in tasks]
            outputs = self._model.generate(records, beam=count, n_best=count)
            unfinished_tasks = []
            for (card, text), output in zip(tasks, outputs, strict=True):
                key = self._get_key(card, text)
                nothing = AbilityResult(text, (), Status.TODO, "no usable candidate")
                best = self._verdicts.get(key, _Verdict(-math.inf, nothing))
                for candidate in self._list_candidates(text, output):
                    max_score = candidate.log_prob + _get_max_bonus(candidate.block)
                    is_new = candidate.block not in tried[key]
                    if is_new and max_score > best.score and len(tried[key]) < limit:
                        tried[key].add(candidate.block)
                        verdict = self._check_candidate(card, text, candidate)
                        best = max(best, verdict, key=lambda verdict: verdict.score)
                self._verdicts[key] = best
                is_finished = best.result.status in (Status.TEXT_MATCH, Status.UNCHECKED)
                if not is_finished and output.log_prob > _MIN_WIDENING_LOG_PROB:
                    unfinished_tasks.append((card, text))
            tasks = unfinished_tasks

    def _list_candidates(self, text: str, output: Output) -> Iterator[_Candidate]:
        """Yield the outputs that are plain statements, and their repairs, likeliest first."""
        for index, alternative in enumerate((output, *output.alternatives)):
            code = java.mask(alternative.code)
            blocks = []
            if alternative.complete and _has_only_plain_statements(code):
                blocks.append([line for line in code.split("\n") if line])
            # Repairs are guesses, which only a text match can confirm.
            if self._checker and index < _FIRST_CANDIDATE_COUNT and blocks:
                blocks = self._repairer.list_variants(text, blocks[0])
            if self._checker and index == 0:
                blocks += self._repairer.list_keyword_blocks(text)
            yield from (_Candidate(tuple(block), alternative.log_prob) for block in blocks)

    def _check_candidate(self, card: Card, text: str, candidate: _Candidate) -> _Verdict:
        block, log_prob = candidate
        bonus = _get_max_bonus(block)

        def reject(message: str, bonus: float) -> _Verdict:
            message = textwrap.shorten(message, _MAX_MESSAGE_LENGTH, placeholder=" ...")
            return _Verdict(log_prob + bonus, AbilityResult(text, block, Status.TODO, message))

        code = format_class(card, CardClass([block]))
        is_resolved, message = self._tree.project.check_names({}, code)
        if not is_resolved:
            return reject(message, _ERROR_BONUS)
        status = Status.UNCHECKED
        if self._checker:
            source = self._tree.project.add_imports(f"package {card.package};\n{code}")
            execution = self._checker.execute(card, source)
            if not execution.is_instantiated:
                return reject(execution.text, _ERROR_BONUS)
            words, expected_words = split_words(card, execution.text), split_words(card, text)
            if words != expected_words:
                distance = Indel.normalized_distance(words, expected_words)
                penalty = _MISMATCH_PENALTY + _DISTANCE_PENALTY * min(distance, 0.4)
                return reject(f"XMage prints: {execution.text}", bonus - penalty)
            status = Status.OWN_TEXT if labels.sets_own_text(block) else Status.TEXT_MATCH
        if message := labels.find_inconsistency(card.replace_self_references(text), block):
            return reject(message, bonus - _LABEL_PENALTY)
        if status == Status.OWN_TEXT and log_prob < _MIN_OWN_TEXT_LOG_PROB:
            return reject("it sets its own text, and the model is unsure of it", bonus)
        if status == Status.TEXT_MATCH and log_prob < _MIN_TEXT_MATCH_LOG_PROB:
            return reject("the text matches, but the model is unsure of the code", bonus)
        return _Verdict(log_prob + bonus, AbilityResult(text, block, status))

    def _select_abilities(self, card: Card, class_output: Output | None) -> list[AbilityResult]:
        """Return each ability's result, preferring its code in the whole class if that passes.

        Only `class_output` is conditioned on the other abilities, as an Aura's `Outcome` must be.
        """
        texts = split_abilities(card)
        abilities = [
            self._verdicts[self._get_key(card, text)].result._replace(text=text) for text in texts
        ]
        if not class_output or class_output.log_prob < _MIN_TEXT_MATCH_LOG_PROB:
            return abilities
        parts = parse_class(java.mask(class_output.code).split("\n"))
        if not parts or len(parts.blocks) != len(texts):
            return abilities
        for index, (ability, block) in enumerate(zip(abilities, parts.blocks, strict=True)):
            if not _has_only_plain_statements("\n".join(block)):
                continue
            for variant in map(tuple, self._repairer.list_variants(ability.text, block)):
                if variant == ability.block and ability.status != Status.TODO:
                    break
                candidate = _Candidate(variant, class_output.log_prob)
                result = self._check_candidate(card, ability.text, candidate).result
                if result.status == Status.TEXT_MATCH or (
                    result.status == Status.OWN_TEXT and ability.status == Status.TODO
                ):
                    abilities[index] = result
                    break
        return abilities

    def _finish_card(self, started: CardResult, class_output: Output | None) -> CardResult:
        """Format the abilities as one file, and turn any that break it into a TODO."""
        card = started.card
        abilities = [*started.abilities, *self._select_abilities(card, class_output)]
        _reject_later_spell_targets(abilities)
        while True:
            source = format_file(card, abilities, self._tree.project, self._tree.author)
            if not self._checker:
                return CardResult(card, source, abilities)
            execution = self._checker.execute(card, source)
            if execution.is_instantiated:
                return CardResult(card, source, abilities, is_compiled=True)
            message = textwrap.shorten(execution.text, _MAX_MESSAGE_LENGTH, placeholder=" ...")
            live_indices = [i for i, a in enumerate(abilities) if a.status != Status.TODO]
            if not live_indices:
                return CardResult(card, error=f"its cost or types are invalid in XMage: {message}")
            last = live_indices[-1]
            abilities[last] = abilities[last]._replace(status=Status.TODO, message=message)


def _has_only_plain_statements(masked_code: str) -> bool:
    """Return whether the code parses, and has nothing that the JVM must not run."""
    code = java.unmask(masked_code)
    is_forbidden = _FORBIDDEN_CODE.search(masked_code) or "\\u" in code
    return not is_forbidden and bool(check_syntax(code, "java"))


def _get_max_bonus(block: Sequence[str]) -> float:
    return 0.0 if labels.sets_own_text(block) else _TEXT_MATCH_BONUS


def _reject_later_spell_targets(abilities: list[AbilityResult]) -> None:
    """A spell's effects apply to its first target, so a later line needs a target pointer."""
    indices = [
        index
        for index, ability in enumerate(abilities)
        if any(line.startswith("this.getSpellAbility().addTarget(") for line in ability.block)
    ]
    for index in indices[1:]:
        message = "the spell has an earlier target, so these effects need a target pointer"
        abilities[index] = abilities[index]._replace(status=Status.TODO, message=message)
