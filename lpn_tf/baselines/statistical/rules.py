"""Extracts translation rules from aligned pairs, and scores them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from nltk.translate.phrase_based import phrase_extraction

from lpn_tf.baselines.statistical.alignment import AlignedPair
from lpn_tf.baselines.statistical.words import is_marker

RuleSide = tuple[str | int, ...]
"""Words, and gaps numbered in the order that the source has them."""
Span = tuple[int, int]

FEATURES = {
    "log P(target | source)": 0.2,
    "log P(source | target)": 0.2,
    "lexical log P(target | source)": 0.05,
    "lexical log P(source | target)": 0.05,
    "rules": 0.0,
    "rules seen once": -0.2,
    "words": 0.5,
    "words passed through": 0.0,
    "words dropped": -1.0,
    "reordering": -0.3,
    "language model": 0.5,
}
"""The features of a derivation, with the weights that tuning starts from.

Reordering is the distance jumped between phrases or, in a grammar, the number of glue rules.
"""
RULE_FEATURE_COUNT = len(FEATURES) - 2

MAX_SYMBOLS = 5
"""The maximum source length of a rule with gaps."""
_MAX_TARGET_LENGTH = 60
_MAX_RULES_PER_SOURCE = 20


class Rule(NamedTuple):
    """A target side, with the first RULE_FEATURE_COUNT of the FEATURES."""

    target: RuleSide
    features: tuple[float, ...]


def create_fallback_rules(word: str) -> list[Rule]:
    """Return the rules that drop `word` or, unless it is a marker, pass it through."""
    dropped = Rule((), (0, 0, 0, 0, 1, 0, 0, 0, 1))
    return [dropped] if is_marker(word) else [dropped, Rule((word,), (0, 0, 0, 0, 1, 0, 1, 1, 0))]


def extract_rules(
    pairs: Sequence[AlignedPair], max_phrase_length: int, max_gaps: int
) -> dict[RuleSide, list[Rule]]:
    """Return the most frequent rules for each source side.

    Args:
        pairs: The training data.
        max_phrase_length: The maximum number of source words in a phrase.
        max_gaps: The maximum number of subphrases to replace with gaps (Chiang 2007).
    """
    links = Counter((p.source[s], w) for p in pairs for w, s in zip(p.target, p.links, strict=True))
    word_counts = Counter[str](), Counter[str]()
    for pair, count in links.items():
        for totals, word in zip(word_counts, pair, strict=True):
            totals[word] += count

    counts = Counter[tuple[RuleSide, RuleSide]]()
    lexical: dict[tuple[RuleSide, RuleSide], tuple[float, float]] = {}
    for source, target, source_indices in pairs:
        linked = [(source[s], word) for s, word in zip(source_indices, target, strict=True)]
        forward_log_probs = [math.log(links[pair] / word_counts[0][pair[0]]) for pair in linked]
        link_probs = defaultdict(list)
        for s, pair in zip(source_indices, linked, strict=True):
            link_probs[s].append(links[pair] / word_counts[1][pair[1]])
        backward_log_probs = [
            math.log(sum(link_probs[s]) / len(link_probs[s])) if s in link_probs else 0
            for s in range(len(source))
        ]
        for spans in _iterate_gapped_phrases(
            len(source), source_indices, max_phrase_length, max_gaps
        ):
            sources, targets = zip(*spans, strict=True)
            rule = _create_rule_side(source, sources), _create_rule_side(target, targets)
            counts[rule] += 1
            if rule not in lexical:
                lexical[rule] = (
                    _sum_outside_gaps(forward_log_probs, targets),
                    _sum_outside_gaps(backward_log_probs, sources),
                )

    totals_by_side = Counter[RuleSide](), Counter[RuleSide]()
    for rule, count in counts.items():
        for side_totals, side in zip(totals_by_side, rule, strict=True):
            side_totals[side] += count
    table: dict[RuleSide, list[Rule]] = defaultdict(list)
    for rule, count in counts.most_common():
        words = sum(isinstance(symbol, str) for symbol in rule[1])
        # Rules with gaps are numerous, so those that occur once are omitted.
        if (count > 1 or words == len(rule[1])) and len(
            table.get(rule[0], ())
        ) < _MAX_RULES_PER_SOURCE:
            log_probs = (
                math.log(count / t[side]) for t, side in zip(totals_by_side, rule, strict=True)
            )
            features = (*log_probs, *lexical[rule], 1, int(count == 1), words, 0, 0)
            table[rule[0]].append(Rule(rule[1], tuple(round(x, 3) for x in features)))
    return dict(table)


def extract_phrases(
    size: int, links: Sequence[int], max_phrase_length: int
) -> list[tuple[Span, Span]]:
    """Return the (source, target) spans that are consistent with `links`."""
    # NLTK splits its text at whitespace, and only the spans are needed.
    phrase_pairs = phrase_extraction(
        "s " * size, "t " * len(links), [(s, t) for t, s in enumerate(links)], max(size, len(links))
    )
    return sorted(
        (source, target)
        for source, target, *_ in phrase_pairs
        if source[1] - source[0] <= max_phrase_length
        and target[1] - target[0] <= _MAX_TARGET_LENGTH
    )


def _iterate_gapped_phrases(
    size: int, links: Sequence[int], max_phrase_length: int, max_gaps: int
) -> Iterator[tuple[tuple[Span, Span], ...]]:
    """Yield a phrase followed by the subphrases to replace with gaps, which are not adjacent."""
    phrase_pairs, linked = extract_phrases(size, links, max_phrase_length), set(links)
    tight = [phrase for phrase in phrase_pairs if {phrase[0][0], phrase[0][1] - 1} <= linked]
    for outer in phrase_pairs:
        yield (outer,)
        (begin, end), (first, last) = outer
        inner = [p for p in tight if max_gaps and begin <= p[0][0] and p[0][1] <= end]
        for count in range(1, max_gaps + 1):
            for gap_spans in combinations(inner, count):
                if count > 1 and gap_spans[0][0][1] >= gap_spans[1][0][0]:
                    continue
                symbols = end - begin - sum(b - a - 1 for (a, b), _ in gap_spans)
                if symbols <= MAX_SYMBOLS and sum(b - a for _, (a, b) in gap_spans) < last - first:
                    yield (outer, *gap_spans)


def _create_rule_side(words: Sequence[str], spans: Sequence[Span]) -> RuleSide:
    """Return the words of the first span, with a numbered gap for each of the other spans."""
    (begin, end), *gap_spans = spans
    side: list[str | int] = list(words[begin:end])
    for (first, last), number in sorted(
        zip(gap_spans, range(len(gap_spans)), strict=True), reverse=True
    ):
        side[first - begin : last - begin] = [number]
    return tuple(side)


def _sum_outside_gaps(values: Sequence[float], spans: Sequence[Span]) -> float:
    whole, *gap_spans = (sum(values[begin:end]) for begin, end in spans)
    return whole - sum(gap_spans)
