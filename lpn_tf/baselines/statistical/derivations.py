"""The derivation trees of both decoders, scored incrementally with the language model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from lpn_tf.baselines.statistical.language_model import CONTEXT_LENGTH, END, START, LanguageModel
from lpn_tf.baselines.statistical.rules import RULE_FEATURE_COUNT, Rule
from lpn_tf.baselines.statistical.words import Words


class ScoredRule(NamedTuple):
    """A rule under one set of weights.

    Attributes:
        score: Its weighted features, and the language model's estimate for its words.
        rule: The rule.
        parts: Its target side, as gaps' numbers and as the (head, tail) of each run of words.
    """

    score: float
    rule: Rule
    parts: tuple[int | tuple[Words, Words], ...]


@dataclass(slots=True)
class Item:
    """A translation of part of the record.

    Attributes:
        score: The weighted sum of its features.
        head: Its first three words, whose scores depend on the left context.
        tail: Its last three words.
        rule: Its last rule.
        children: The items in that rule's gaps.
        reordering: That rule's contribution to the reordering feature.
        recombined_items: Lower-scoring items with the same search state.
    """

    score: float
    head: Words
    tail: Words
    rule: Rule
    children: Sequence[Item] = ()
    reordering: int = 0
    recombined_items: list[Item] = field(default_factory=list)

    def get_words(self) -> Words:
        """Return the translation."""
        words: list[str] = []
        pending: list[Item | str] = [self]
        while pending:
            if isinstance(item := pending.pop(), str):
                words.append(item)
            else:
                target = reversed(item.rule.target)
                pending += (item.children[s] if isinstance(s, int) else s for s in target)
        return tuple(words)


def create_structural_rule(*target: str | int) -> Rule:
    """Return a rule whose features are all zero."""
    return Rule(target, (0,) * RULE_FEATURE_COUNT)


class Scorer:
    """Builds items under one set of weights."""

    def __init__(self, model: LanguageModel, weights: Sequence[float]) -> None:
        self.model, self.weights = model, weights
        self.reordering_weight, self.language_model_weight = weights[-2:]
        self.glue = self.score_rule(create_structural_rule(0, 1))
        self.start = Item(0.0, (), START, create_structural_rule())

    def score_rule(self, rule: Rule) -> ScoredRule:
        """Score a rule without its context."""
        score = sum(w * x for w, x in zip(self.weights, rule.features, strict=False))
        parts: list = []
        for is_gap, group in groupby(rule.target, lambda symbol: isinstance(symbol, int)):
            run: tuple = tuple(group)
            parts += run if is_gap else [(run[:CONTEXT_LENGTH], run[-CONTEXT_LENGTH:])]
            score += 0 if is_gap else self.language_model_weight * self.model.score(run)
        return ScoredRule(score, rule, tuple(parts))

    def apply_rule(
        self, scored_rule: ScoredRule, children: Sequence[Item] = (), reordering: int = 0
    ) -> Item:
        """Fill a rule's gaps with `children`."""
        score = scored_rule.score + self.reordering_weight * reordering
        head: Words = ()
        tail: Words = ()
        for part in scored_rule.parts:
            if isinstance(part, int):
                child = children[part]
                score, part = score + child.score, (child.head, child.tail)
            if tail:
                score += self.language_model_weight * self.model.score_boundary(tail, part[0])
            head, tail = (head + part[0])[:CONTEXT_LENGTH], (tail + part[1])[-CONTEXT_LENGTH:]
        return Item(score, head, tail, scored_rule.rule, children, reordering)

    def finalize_items(self, items: Iterable[Item], count: int) -> list[Item]:
        """Score the end of items that began with `start`, and return about the `count` best.

        They differ from one of `items` in at most one node.
        """
        ranked: list[tuple[float, Item, tuple]] = []
        for item in items:
            score = item.score + self.language_model_weight * self.model.score(END, item.tail)
            ranked.append((score, item, ()))
            if count > 1:
                ranked += (
                    (score + score_change, alternative, path)
                    for score_change, alternative, path in _iterate_deviations(item)
                )
        ranked.sort(key=lambda entry: -entry[0])
        return [
            replace(_replace_subtree(item, path), score=score)
            for score, item, path in ranked[:count]
        ]

    def compute_features(self, item: Item) -> np.ndarray:
        """Return the FEATURES of a finished derivation."""
        items = [item]
        for node in items:
            items += node.children
        totals = np.sum([(*node.rule.features, node.reordering) for node in items], axis=0)
        return np.append(totals, self.model.score(item.get_words() + END, START))


def recombine_item(best: dict, key: object, item: Item) -> None:
    """Store under `key` the better of two items that have the same search state."""
    if (other := best.setdefault(key, item)) is not item:
        winner, loser = (item, other) if item.score > other.score else (other, item)
        winner.recombined_items, loser.recombined_items = other.recombined_items, []
        best[key] = winner
        winner.recombined_items.append(loser)


def _iterate_deviations(root: Item) -> Iterator[tuple[float, Item, tuple]]:
    """Yield each recombined item in a derivation, with its score change and path to the root."""
    pending: list[tuple[Item, tuple]] = [(root, ())]
    for item, path in pending:
        yield from (
            (alternative.score - item.score, alternative, path)
            for alternative in item.recombined_items
        )
        pending += ((child, (item, index, path)) for index, child in enumerate(item.children))


def _replace_subtree(item: Item, path: tuple) -> Item:
    while path:
        parent, index, path = path
        item = replace(
            parent, children=[*parent.children[:index], item, *parent.children[index + 1 :]]
        )
    return item
