"""The phrase-based baseline: a stack decoder (Koehn et al. 2003)."""

import heapq
import math
from functools import cache

from lpn_tf.baselines.statistical.derivations import Item, recombine_item
from lpn_tf.baselines.statistical.translator import Translator
from lpn_tf.baselines.statistical.words import Words

_BEAM_SIZE = 20
_PRUNING_THRESHOLD = 6.0
"""The maximum score difference between a hypothesis and the best of its stack."""
_DISTORTION_LIMIT = 6


class PhraseBased(Translator):
    """Decodes left to right, covering source phrases in any order within a distortion limit."""

    max_phrase_length, max_gaps = 7, 0

    def search(self, source: Words) -> list[Item]:
        size, scorer = len(source), self.scorer
        spans = [
            [
                (end, (1 << end) - (1 << begin), [scorer.apply_rule(option) for option in options])
                for end in range(begin + 1, min(begin + self.max_phrase_length, size) + 1)
                if (options := self.get_scored_rules(source[begin:end]))
            ]
            for begin in range(size)
        ]

        # span_scores[begin][end]: the best monotone score of that span, without context.
        span_scores = [[-math.inf] * (size + 1) for _ in range(size + 1)]
        for begin in reversed(range(size + 1)):
            span_scores[begin][begin] = 0.0
            for end, _, items in spans[begin] if begin < size else ():
                scores = [items[0].score + score for score in span_scores[end]]
                span_scores[begin] = list(map(max, span_scores[begin], scores, strict=True))

        @cache
        def estimate_future_score(covered: int) -> float:
            total, begin = 0.0, 0
            while covered:
                uncovered_count = _find_lowest_set_bit(covered)
                covered_count = _find_lowest_set_bit(~(covered >> uncovered_count))
                total += span_scores[begin][begin + uncovered_count]
                begin, covered = (
                    begin + uncovered_count + covered_count,
                    covered >> uncovered_count + covered_count,
                )
            return total + span_scores[begin][size]

        # Stack n holds the hypotheses that cover n words, by (covered, last end, last words).
        stacks: list[dict[tuple, Item]] = [{} for _ in range(size + 1)]
        stacks[0][0, 0, scorer.start.tail] = scorer.start
        stack_best_scores = [-math.inf] * (size + 1)
        score_boundary, language_model_weight = (
            scorer.model.score_boundary,
            scorer.language_model_weight,
        )
        for count, stack in enumerate(stacks[:-1]):
            beam = heapq.nlargest(
                _BEAM_SIZE, stack.items(), lambda x: x[1].score + estimate_future_score(x[0][0])
            )
            stack.clear()
            for (covered, position, tail), hypothesis in beam:
                first_uncovered = _find_lowest_set_bit(~covered)
                for begin in range(
                    max(first_uncovered, position - _DISTORTION_LIMIT),
                    min(position + _DISTORTION_LIMIT + 1, size),
                ):
                    distortion = abs(begin - position)
                    for end, bits, items in spans[begin]:
                        # The first uncovered word must stay within the limit.
                        if covered & bits or (
                            begin > first_uncovered and end - first_uncovered > _DISTORTION_LIMIT
                        ):
                            break
                        total = count + end - begin
                        base = (
                            hypothesis.score
                            + scorer.reordering_weight * distortion
                            + estimate_future_score(covered | bits)
                        )
                        for item in items:
                            rank = (
                                base
                                + item.score
                                + language_model_weight * score_boundary(tail, item.head)
                            )
                            if rank > stack_best_scores[total] - _PRUNING_THRESHOLD:
                                stack_best_scores[total] = max(stack_best_scores[total], rank)
                                extension = scorer.apply_rule(
                                    scorer.glue, (hypothesis, item), distortion
                                )
                                recombine_item(
                                    stacks[total], (covered | bits, end, extension.tail), extension
                                )
        return heapq.nlargest(_BEAM_SIZE, stacks[size].values(), lambda item: item.score)


def _find_lowest_set_bit(bits: int) -> int:
    """Return the index of the lowest set bit."""
    return (bits & -bits).bit_length() - 1
