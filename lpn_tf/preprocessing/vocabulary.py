"""A model's input words, output symbols, predictors and field profiles."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import accumulate, chain
from typing import Any, Literal, Self

from lpn_tf.core.constants import SOURCE_OOV_ID, TARGET_OOV_ID
from lpn_tf.core.schema import MAX_CODE_BYTES
from lpn_tf.preprocessing import alignment
from lpn_tf.preprocessing.compression import apply_units
from lpn_tf.preprocessing.field_profile import FieldProfile
from lpn_tf.preprocessing.languages import LANGUAGE_MODES
from lpn_tf.preprocessing.lexer import Lexer, get_lexer
from lpn_tf.preprocessing.lexicon import Lexicon
from lpn_tf.preprocessing.tokenizer import get_piece_pattern

STEPS_PER_TOKEN = 3
"""How much a record raises the length limit, for each token or, at the byte level, each byte."""
STEP_OVERHEAD_TOKENS = 100
"""A decoding step takes time in proportion to the record's tokens plus about this many."""

_BYTE_OFFSET = 2
_BASE_SYMBOLS = (b"", b"", *(bytes([byte]) for byte in range(256)))
_BYTE_TABLES = ("subwords", "symbols")


@dataclass(frozen=True)
class Vocabulary:
    """The tables that are learned from the training text.

    Attributes:
        predictor_field_mask: For each copy predictor, whether it copies from each field.
        field_profiles: The statistics of each field.
        level: The unit of code: a piece, a byte as in the LPN paper, or a word with its space.
        syntax: The key of `LANGUAGE_MODES` that describes the code's literals and comments.
        is_well_nested: Whether brackets and quotes are nested in nearly all the training code.
        follows_grammar: Whether `matches_grammar` accepts nearly all the training code.
        fold_quotes: Whether curly quotes in a record are read as straight ones.
        split_unspaced: Whether each character of a script without spaces is a piece.
        words: Input words in lower case. Word i has id i + 1.
        pretrained_words: The words, in lower case, that have a pretrained vector.
        singleton_ids: The ids of the words that occurred once.
        subwords: The text of each element that compression knows: bytes, pieces and units.
        units: The definition of each unit by its index in `subwords`, one character per part.
        symbols: The text of each symbol that the network knows: EOS, OOV, the 256 bytes, the
            subwords that are still frequent after compression, and frequently copied pieces.
        boilerplate: Words that the code has whether or not the record does.
        substring_fields: The fields whose value is often inside a word, as in `tblusers`.
        base_length: The length limit in symbols, before the record raises it.
        max_decoding_cost: The limit on symbols · (tokens + STEP_OVERHEAD_TOKENS), or 0 for none.
        has_history: Whether every input word has a symbol, so that history can produce it.
        history_only_ids: The symbols that exist only for that reason.
        lexicon: The table of the lexical reverse model, if the model has one.
    """

    predictor_field_mask: Mapping[str, Sequence[bool]]
    field_profiles: Sequence[FieldProfile]
    level: Literal["pieces", "words", "bytes"]
    syntax: str = "no-literals"
    is_well_nested: bool = False
    follows_grammar: bool = False
    fold_quotes: bool = True
    split_unspaced: bool = True
    words: Sequence[str] = ()
    pretrained_words: Sequence[str] = ()
    singleton_ids: Sequence[int] = ()
    subwords: Sequence[bytes] = _BASE_SYMBOLS
    units: Mapping[int, str] = field(default_factory=dict)
    symbols: Sequence[bytes] = _BASE_SYMBOLS
    boilerplate: frozenset[bytes] = frozenset()
    substring_fields: Sequence[int] = ()
    base_length: int = 16
    max_decoding_cost: int = 0
    has_history: bool = False
    history_only_ids: Sequence[int] = ()
    lexicon: Lexicon = ()

    @property
    def lexer(self) -> Lexer:
        """The lexer for `syntax`."""
        return get_lexer(self.syntax)

    @property
    def piece_pattern(self) -> str:
        """The pattern that splits a record into pieces."""
        return get_piece_pattern(self.split_unspaced)

    @property
    def predictor_count(self) -> int:
        """At least 1, so that no axis is empty in a model that does not copy."""
        return max(len(self.predictor_field_mask), 1)

    @property
    def suffix(self) -> str:
        """The text that is appended to code, and to each copied word or history word."""
        return " " if self.level == "words" else ""

    @property
    def max_symbols(self) -> int:
        """The limit on the length of code. A Transformer's memory grows with its square."""
        return MAX_CODE_BYTES + 1 if self.level == "bytes" else 4_096

    @property
    def suppressed_symbol_ids(self) -> list[int]:
        """The symbols that the network's own softmax excludes."""
        return [TARGET_OOV_ID, *self.history_only_ids]

    @cached_property
    def symbol_ids(self) -> dict[bytes, int]:
        """The id of the first symbol with each text."""
        return {text: index for index, text in reversed(list(enumerate(self.symbols)))}

    @cached_property
    def history_words(self) -> dict[bytes, int]:
        """The id of each input word that history can produce, by the text of its symbol."""
        words = self.words if self.has_history else ()
        return {(word + self.suffix).encode(): i for i, word in enumerate(words, 1)}

    @property
    def history_word_ids(self) -> list[int]:
        """For each symbol, the id of the history word that produces it, or SOURCE_OOV_ID."""
        word_ids = {self.symbol_ids[text]: i for text, i in self.history_words.items()}
        return [word_ids.get(index, SOURCE_OOV_ID) for index in range(len(self.symbols))]

    def validate(self, field_count: int) -> None:
        """Raise `ValueError` unless the tables are consistent with a schema of `field_count`."""
        tables = (self.field_profiles, *self.predictor_field_mask.values())
        if any(len(table) != field_count for table in tables):
            raise ValueError(f"expected tables for {field_count} fields")
        if self.syntax not in LANGUAGE_MODES or self.level not in ("pieces", "words", "bytes"):
            raise ValueError(f"unknown syntax {self.syntax!r} or level {self.level!r}")
        if self.lexicon and (
            len(self.lexicon) != len(self.words) + 1
            or not all(0 <= i < len(self.symbols) and 0 <= p <= 1 for i, p in chain(*self.lexicon))
        ):
            raise ValueError("expected a lexicon of the words and symbols")

    def split(self, gap: str) -> list[bytes]:
        """Return the pieces or words of `gap`."""
        if self.level == "words":
            return alignment.split_words(gap)
        return alignment.split_pieces(gap, self.split_unspaced)

    def apply_merges(self, gaps: Sequence[str]) -> list[str]:
        """Return each gap as compressed indices into `subwords`, one character for each."""
        codes = self._piece_codes
        sequences = [
            "".join(
                codes.get(piece) or "".join(chr(byte + _BYTE_OFFSET) for byte in piece)
                for piece in self.split(gap)
            )
            for gap in gaps
        ]
        return apply_units(sequences, self.units)

    def compress(self, gaps: Sequence[str]) -> list[list[bytes]]:
        """Return the symbols of each gap, whose concatenation is the gap."""
        expansions = self._expansions
        results = [
            [s for c in codes for s in expansions[ord(c)]] for codes in self.apply_merges(gaps)
        ]
        return (
            list(map(self._join_history_words, gaps, results, strict=True))
            if self.has_history
            else results
        )

    def _join_history_words(self, gap: str, symbols: list[bytes]) -> list[bytes]:
        """Join the symbols that spell an input word, unless a unit crosses the word's boundary."""
        indices = {end: i for i, end in enumerate(accumulate(map(len, symbols), initial=0))}
        pieces, joined = self.split(gap), list(symbols)
        for piece, end in reversed(list(zip(pieces, accumulate(map(len, pieces)), strict=True))):
            if piece in self.history_words and end in indices and end - len(piece) in indices:
                joined[indices[end - len(piece)] : indices[end]] = [piece]
        return joined

    @cached_property
    def _piece_codes(self) -> dict[bytes, str]:
        return {text: chr(i) for i, text in enumerate(self.subwords) if i not in self.units}

    @cached_property
    def _expansions(self) -> list[list[bytes]]:
        """The symbols of each subword: itself if it is a symbol, or else those of its parts."""
        expansions: list[list[bytes]] = []
        for index, text in enumerate(self.subwords):
            is_unit = index in self.units
            parts = map(ord, self.units[index]) if is_unit else (b + _BYTE_OFFSET for b in text)
            expansions.append(
                [text] if text in self.symbol_ids else [s for p in parts for s in expansions[p]]
            )
        return expansions

    def to_dict(self) -> dict[str, Any]:
        """Return JSON data. A symbol can be part of a character, so bytes are stored as Latin-1."""
        return asdict(replace(self, lexicon=())) | {
            "lexicon": self.lexicon,
            **{
                name: [text.decode("latin-1") for text in getattr(self, name)[len(_BASE_SYMBOLS) :]]
                for name in _BYTE_TABLES
            },
            "units": [[index, *map(ord, unit)] for index, unit in self.units.items()],
            "boilerplate": sorted(word.decode() for word in self.boilerplate),
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`."""
        decoded: dict[str, Any] = {
            **{
                name: (*_BASE_SYMBOLS, *(text.encode("latin-1") for text in data[name]))
                for name in _BYTE_TABLES
            },
            "field_profiles": tuple(
                FieldProfile(**{**profile, "categories": tuple(profile.get("categories", ()))})
                for profile in data["field_profiles"]
            ),
            "words": tuple(data["words"]),
            "pretrained_words": tuple(data.get("pretrained_words", ())),
            "units": {index: "".join(map(chr, unit)) for index, *unit in data["units"]},
            "boilerplate": frozenset(word.encode() for word in data["boilerplate"]),
        }
        return cls(**{**data, **decoded})
