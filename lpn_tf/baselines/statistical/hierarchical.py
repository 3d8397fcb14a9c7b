"""The hierarchical baseline: a synchronous grammar, parsed with cube pruning (Chiang 2007)."""

import heapq
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import count

from lpn_tf.baselines.statistical.derivations import Item, ScoredRule, recombine_item
from lpn_tf.baselines.statistical.rules import RuleSide, Span
from lpn_tf.baselines.statistical.translator import Translator
from lpn_tf.baselines.statistical.words import Words

_POP_LIMIT = 30
_MAX_SPAN = 20
"""The maximum number of source words under one rule, gaps included. Glue rules join such spans."""

Cube = tuple[Sequence[ScoredRule], Sequence[Sequence[Item]]]
"""Rules with the same source side, and the items that can fill each gap. All are best first."""


class Hierarchical(Translator):
    """Rules have up to two gaps, which the two sides may have in different orders."""

    max_phrase_length, max_gaps = 10, 2

    def search(self, source: Words) -> list[Item]:
        chart: dict[Span, list[Item]] = {}
        prefixes = [[self.scorer.start]]
        for end in range(1, len(source) + 1):
            begins = range(end - 1, max(end - _MAX_SPAN, 0) - 1, -1)
            for begin in begins:
                cubes = [
                    (options, [chart[span] for span in gap_spans])
                    for side, gap_spans in self._match_rules(source, chart, begin, end, (), ())
                    if (options := self.get_scored_rules(side))
                ]
                if cubes:
                    chart[begin, end] = self._run_cube_pruning(cubes, 0)
            glue_pairs = [
                (prefixes[begin], chart[begin, end]) for begin in begins if (begin, end) in chart
            ]
            prefixes.append(
                self._run_cube_pruning([([self.scorer.glue], pair) for pair in glue_pairs], 1)
            )
        return prefixes[-1]

    @cached_property
    def _rule_prefixes(self) -> set[RuleSide]:
        return {side[:length] for side in self.table for length in range(len(side))} | {()}

    def _match_rules(
        self,
        source: Words,
        chart: dict,
        begin: int,
        end: int,
        side: RuleSide,
        gap_spans: tuple[Span, ...],
    ) -> Iterator[tuple[RuleSide, tuple[Span, ...]]]:
        """Yield each extension of `side` over the words up to `end`, with its gap spans."""
        if begin == end:
            yield side, gap_spans
        elif side in self._rule_prefixes:
            yield from self._match_rules(
                source, chart, begin + 1, end, (*side, source[begin]), gap_spans
            )
            extended_side = (*side, len(gap_spans))
            for stop in (
                range(begin + 1, end + 1) if extended_side in self._rule_prefixes else [end]
            ):
                if (begin, stop) in chart:
                    yield from self._match_rules(
                        source, chart, stop, end, extended_side, (*gap_spans, (begin, stop))
                    )

    def _run_cube_pruning(self, cubes: Sequence[Cube], reordering: int) -> list[Item]:
        """Explore each cube from its best corner, and return the best items."""
        heap: list[tuple[float, int, Item, int, tuple[int, ...]]] = []
        seen, order = set(), count()

        def push_corner(cube: int, corner: tuple[int, ...]) -> None:
            options, child_lists = cubes[cube]
            axes = zip(corner, (options, *child_lists), strict=True)
            if (cube, corner) not in seen and all(index < len(axis) for index, axis in axes):
                seen.add((cube, corner))
                children = [
                    items[index] for items, index in zip(child_lists, corner[1:], strict=True)
                ]
                item = self.scorer.apply_rule(options[corner[0]], children, reordering)
                heapq.heappush(heap, (-item.score, next(order), item, cube, corner))

        for cube, (_, child_lists) in enumerate(cubes):
            push_corner(cube, (0,) * (1 + len(child_lists)))
        best: dict[tuple, Item] = {}
        for _ in range(_POP_LIMIT):
            if not heap:
                break
            *_, item, cube, corner = heapq.heappop(heap)
            # Nothing precedes a glued item, so its head does not matter.
            recombine_item(best, (() if reordering else item.head, item.tail), item)
            for axis, index in enumerate(corner):
                push_corner(cube, (*corner[:axis], index + 1, *corner[axis + 1 :]))
        return sorted(best.values(), key=lambda item: -item.score)
