"""Finding where a record's copy candidates occur in its code."""

import re
import string
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import regex

from lpn_tf.preprocessing.copy_candidates import StopRule
from lpn_tf.preprocessing.tokenizer import get_piece_pattern

_WORD_REGEX = regex.compile(r"\S+ ?|\s")
_PUNCTUATION = (string.punctuation + string.whitespace).encode()
_SEPARATOR_BYTES = frozenset(b" \t\n,.:;")
_FORBIDDEN, _REQUIRED = StopRule.FORBIDDEN.value, StopRule.REQUIRED.value


class ProtectedSymbol(bytes):
    """The identity of a protected cell's symbol, which equals no symbol of the vocabulary.

    Attributes:
        text: The symbol as the network reads it.
        spellings: What it produces in each lexical mode, or None where it is unsafe.
    """

    text: bytes
    spellings: Sequence[bytes | None]


class CandidateIndex(NamedTuple):
    """One record's copy candidates as lists over cells, and the lexical modes of its code.

    Attributes:
        symbols: Each cell's symbol.
        start_cells: The cells at which a copy can start, by symbol.
        stop_rules: Each cell's `StopRule`.
        is_whole: Whether the cell belongs to a whole field or quotation.
        is_substring: Whether it belongs to a field that the code tends to have inside a word.
        mode_indices: The mode at each byte offset of the code, if any symbol is protected.
    """

    symbols: list[bytes]
    start_cells: Mapping[bytes, list[int]]
    stop_rules: list[int]
    is_whole: list[bool]
    is_substring: list[bool]
    mode_indices: Sequence[int] = ()

    def get_spelling(self, symbol: bytes, offset: int) -> bytes | None:
        """Return what `symbol` produces at a byte offset of the code, or None if it is unsafe."""
        if isinstance(symbol, ProtectedSymbol):
            return symbol.spellings[self.mode_indices[offset]]
        return symbol


class CopySpan(NamedTuple):
    """Bytes `start` to `end` of the code, which cells `first_cell` to `last_cell` can produce."""

    start: int
    end: int
    first_cell: int
    last_cell: int


@cache
def _get_piece_regex(split_unspaced: bool) -> regex.Pattern:
    pattern = get_piece_pattern(split_unspaced)
    return regex.compile(rf"\p{{Lu}}+(?=\p{{Lu}}\p{{Ll}})|{pattern}|.", regex.DOTALL)


_ASCII_PIECE_REGEX = re.compile(rb"(?s)[A-Z]+(?=[A-Z][a-z])|[A-Z]+[a-z]*|[a-z]+|[0-9]+|.")


def split_pieces(text: str, split_unspaced: bool = True) -> list[bytes]:
    """Split code as `tokenize` splits a record, but keep each whitespace character."""
    if text.isascii():
        return _ASCII_PIECE_REGEX.findall(text.encode())
    return [piece.encode() for piece in _get_piece_regex(split_unspaced).findall(text)]


def split_words(text: str) -> list[bytes]:
    """Split code at whitespace. A word keeps one space that follows it."""
    return [word.encode() for word in _WORD_REGEX.findall(text)]


def get_record_pieces(values: Sequence[str]) -> set[bytes]:
    """Return the pieces of a record, in lower case."""
    return {piece.lower() for piece in split_pieces(" ".join(values))}


def get_piece_boundaries(code: str, split_unspaced: bool = True) -> set[int]:
    """Return the byte offsets at which a piece starts or ends."""
    return {0, *accumulate(map(len, split_pieces(code, split_unspaced)))}


def is_word(text: bytes) -> bool:
    """Return whether `text` has anything but ASCII punctuation and whitespace."""
    return bool(text.strip(_PUNCTUATION))


def find_copy_spans(
    code: str,
    index: CandidateIndex,
    boundaries: Container[int],
    boilerplate: Container[bytes],
    overlapping: bool = False,
) -> list[CopySpan]:
    """Return the spans of `code` that a predictor could copy, by start and then longest first.

    A span starts and ends at `boundaries`, unless its field `is_substring`. Isolated punctuation
    and single `boilerplate` words match by chance, and are excluded. Unless `overlapping`, each
    span is the first of those that start at or after the end of the previous one.
    """
    data = code.encode()

    def is_informative(text: bytes) -> bool:
        return text not in boilerplate if is_word(text) else len(text) >= 3

    # A cell that is not informative is searched for together with the next, which is much rarer.
    cells_by_prefix: dict[bytes, list[int]] = defaultdict(list)
    for symbol, cells in index.start_cells.items():
        if isinstance(symbol, ProtectedSymbol):
            for spelling in filter(None, set(symbol.spellings)):
                cells_by_prefix[spelling] += cells
        elif symbol not in data:
            continue
        elif is_informative(symbol):
            cells_by_prefix[symbol] += cells
        else:
            for cell in cells:
                if index.is_whole[cell]:
                    cells_by_prefix[symbol].append(cell)
                elif symbol[0] not in _SEPARATOR_BYTES and index.stop_rules[cell] != _REQUIRED:
                    following = index.symbols[cell + 1]
                    is_protected = isinstance(following, ProtectedSymbol)
                    cells_by_prefix[symbol if is_protected else symbol + following].append(cell)
    cells_by_start: dict[int, list[int]] = defaultdict(list)
    for prefix, cells in cells_by_prefix.items():
        substring_cells = [cell for cell in cells if index.is_substring[cell]]
        start = data.find(prefix)
        while start >= 0:
            if matching_cells := cells if start in boundaries else substring_cells:
                cells_by_start[start] += matching_cells
            start = data.find(prefix, start + 1)

    spans: list[CopySpan] = []
    min_start = 0
    for start in sorted(cells_by_start):
        if start < min_start:
            continue
        matches = _match_longest(data, start, cells_by_start[start], index, boundaries)
        for negated_end, first_cell, last_cell in sorted(matches):
            if index.is_whole[first_cell] or is_informative(data[start:-negated_end]):
                spans.append(CopySpan(start, -negated_end, first_cell, last_cell))
                if not overlapping:
                    min_start = -negated_end
                    break
    return spans


def find_word_spans(code: str, index: CandidateIndex) -> list[CopySpan]:
    """Return the words of `code` that a cell holds."""
    words = split_words(code)
    return [
        CopySpan(end - len(word), end, cells[0], cells[0])
        for word, end in zip(words, accumulate(map(len, words)), strict=True)
        if (cells := index.start_cells.get(word))
    ]


def _match_longest(
    data: bytes, start: int, cells: Sequence[int], index: CandidateIndex, boundaries: Container[int]
) -> list[tuple[int, int, int]]:
    """Return (-end, first cell, last cell) of the longest span at `start` from each of `cells`."""
    symbols, _, stop_rules, is_whole, is_substring, _ = index
    matches, starts_piece = [], start in boundaries
    for first_cell in cells:
        longest, end = None, start
        for cell in range(first_cell, len(symbols)):
            symbol = symbols[cell]
            spelling = symbol if type(symbol) is bytes else index.get_spelling(symbol, end)
            if spelling is None or not data.startswith(spelling, end):
                break
            end += len(spelling)
            if (stop_rule := stop_rules[cell]) == _FORBIDDEN:
                continue
            if starts_piece and end in boundaries:
                is_allowed = is_whole[first_cell] or data[end - 1] not in _SEPARATOR_BYTES
            else:
                is_allowed = is_substring[first_cell] and end - start >= 3
            if is_allowed:
                longest = -end, first_cell, cell
            if stop_rule == _REQUIRED:
                break
        if longest:
            matches.append(longest)
    return matches


def split_at_spans(
    code: str, index: CandidateIndex, spans: Sequence[CopySpan]
) -> list[str | bytes]:
    """Split code into copyable symbols (`bytes`) and the gaps between them (`str`).

    Only gaps are compressed, so that no compression unit contains a copy.
    """
    data = code.encode()
    parts: list[str | bytes] = []
    offset = 0
    for start, end, first_cell, last_cell in spans:
        if start > offset:
            parts.append(data[offset:start].decode())
        parts += index.symbols[first_cell : last_cell + 1]
        offset = end
    return [*parts, data[offset:].decode()] if offset < len(data) else parts


def find_copy_matches(
    symbols: Sequence[bytes], index: CandidateIndex, keywords: Container[bytes] = ()
) -> list[tuple[int, int, int]]:
    """Return each (step, cell, length) such that a copy from `cell` can produce `length` symbols.

    `length` is the longest at which the copy can stop. `symbols` must end with a symbol that no
    cell holds. One of `keywords` is not a match by itself, unless it is a whole value.
    """
    cell_symbols, start_cells, stop_rules = index[:3]
    matches = []
    for step, symbol in enumerate(symbols):
        for cell in start_cells.get(symbol, ()):
            length = offset = 0
            while symbols[step + offset] == cell_symbols[cell + offset]:
                stop_rule = stop_rules[cell + offset]
                offset += 1
                if stop_rule != _FORBIDDEN:
                    length = offset
                if stop_rule == _REQUIRED:
                    break
            if length > 1 or (length and (symbol not in keywords or index.is_whole[cell])):
                matches.append((step, cell, length))
    return matches
