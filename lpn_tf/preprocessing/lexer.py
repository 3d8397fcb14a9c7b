"""A byte-level automaton for a language's literals and comments, with a stack of brackets."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from operator import getitem
from typing import NamedTuple

import numpy as np

from lpn_tf.preprocessing.languages import ERROR_MODE, INITIAL_MODE, LANGUAGE_MODES, Mode

_BRACKET_CODES = np.zeros(256, np.int64)
_BRACKET_CODES[list(b"([{)]}")] = 1, 2, 3, -1, -2, -3


class Effects(NamedTuple):
    """What reading each of n texts does in each of S states. Arrays have shape [S, n].

    A stack is an integer with two bits for each open bracket, the innermost being the lowest.

    Attributes:
        next_state: The state after the text.
        is_valid: False if the text breaks a literal, or closes a bracket with the wrong kind.
        pop_bits: Twice the number of brackets that it closes and did not open.
        pop_value: The lowest `pop_bits` bits that the stack must have.
        push_bits: Twice the number of brackets that it leaves open.
        push_value: Those brackets, as a stack.
    """

    next_state: np.ndarray
    is_valid: np.ndarray
    pop_bits: np.ndarray
    pop_value: np.ndarray
    push_bits: np.ndarray
    push_value: np.ndarray


class Lexer:
    """A deterministic automaton whose state is a mode and the prefix of a delimiter, if any.

    Attributes:
        modes: The modes by name.
        transitions: [states, 256], the next state. State 0 is the initial state.
        mode_indices: [states], the index in `modes` of the mode that text would be inserted into.
        is_final: [states], whether an output may end in the state.
        special_characters: The characters that some literal does not spell as they are.
    """

    def __init__(self, syntax: str) -> None:
        self.modes = LANGUAGE_MODES[syntax]() | {ERROR_MODE: Mode(is_code=True)}
        states, brackets = {(INITIAL_MODE, ""): 0}, []
        rows: list[list[int]] = []
        delimiters = {c for mode in self.modes.values() for c in "".join(mode.transitions)}
        characters = ["x", *sorted(delimiters | set("()[]{}"))]
        while len(rows) < len(states):
            name, prefix = list(states)[len(rows)]
            results = [self._consume(name, prefix + character) for character in characters]
            rows.append([states.setdefault(result[:2], len(states)) for result in results])
            brackets.append([self.modes[result[2]].has_brackets for result in results])
        columns = [characters.index(chr(b)) if chr(b) in characters else 0 for b in range(256)]
        self.transitions = np.array(rows)[:, columns]
        self._bracket_codes = np.array(brackets)[:, columns] * _BRACKET_CODES
        names = [self._consume(name, f"{prefix}x")[2] for name, prefix in states]
        self.mode_indices = np.array([list(self.modes).index(name) for name in names], np.int32)
        # A state is a list of its 256 successors and its mode, so that a transition is `getitem`.
        linked_states: list[list] = [[] for _ in states]
        for state, row, mode in zip(
            linked_states, self.transitions, self.mode_indices, strict=True
        ):
            state += [*map(linked_states.__getitem__, row), int(mode)]
        self._initial_state = linked_states[0]
        self.is_final = np.array([self.modes[name].is_final for name in names])
        self._is_error = np.array(names) == ERROR_MODE
        literals = (
            m for m in self.modes.values() if not m.is_code and m is not self.modes.get("/*")
        )
        self.special_characters = frozenset(c for mode in literals for c in mode.escapes)

    def get_mode_indices(self, code: bytes) -> list[int]:
        """Return the index of the mode at each of the len(code) + 1 byte offsets."""
        return [state[256] for state in accumulate(code, getitem, initial=self._initial_state)]

    def compute_effects(self, texts: Sequence[bytes], state_count: int | None = None) -> Effects:
        """Run each of `texts` from each of the first `state_count` states, by default all."""
        lengths = np.array([len(text) for text in texts])
        order = np.argsort(-lengths)
        data = np.frombuffer(b"".join(texts), np.uint8)
        starts = (np.cumsum(lengths) - lengths)[order]
        shape = (len(texts), state_count or len(self.transitions))
        states, is_valid = np.tile(np.arange(shape[1]), (len(texts), 1)), np.ones(shape, bool)
        pop_bits, pop_value, push_bits, push_value = np.zeros((4, *shape), np.int64)
        for offset in range(lengths.max(initial=0)):
            count = np.count_nonzero(lengths > offset)
            current = states[:count], data[starts[:count] + offset, None]
            codes = self._bracket_codes[current]
            states[:count] = self.transitions[current]
            if not codes.any():
                continue
            opens, closes = np.nonzero(codes > 0), (codes < 0) & (push_bits[:count] > 0)
            pops = np.nonzero((codes < 0) & ~closes)
            pop_value[pops] |= -codes[pops] << pop_bits[pops]
            pop_bits[pops] += 2
            closes = np.nonzero(closes)
            is_valid[closes] &= push_value[closes] & 3 == -codes[closes]
            push_value[closes] >>= 2
            push_bits[closes] -= 2
            push_value[opens] = push_value[opens] << 2 | codes[opens]
            push_bits[opens] += 2
        is_valid &= ~self._is_error[states]
        arrays = states, is_valid, pop_bits, pop_value, push_bits, push_value
        return Effects(*(array[np.argsort(order)].T for array in arrays))

    def is_well_nested(self, codes: Sequence[str]) -> np.ndarray:
        """Return whether each of `codes` closes its literals and brackets, in order."""
        effects = self.compute_effects([code.encode() for code in codes], state_count=1)
        is_closed = (effects.pop_bits == 0) & (effects.push_bits == 0)
        return (effects.is_valid & is_closed & self.is_final[effects.next_state])[0]

    def _consume(self, name: str, text: str) -> tuple[str, str, str]:
        """Return the mode after `text`, its unresolved suffix, and the mode of its last token."""
        last_name = name
        while text:
            mode, last_name = self.modes[name], name
            if any(d.startswith(text) and d != text for d in mode.transitions):
                break
            match = max((d for d in mode.transitions if text.startswith(d)), key=len, default="")
            name = mode.transitions.get(match) or mode.default or name
            text = text[max(len(match), 1) :]
        return name, text, last_name


@cache
def get_lexer(syntax: str) -> Lexer:
    """Return the lexer for a key of `LANGUAGE_MODES`."""
    return Lexer(syntax)
