"""From examples to features: code as symbols, aligned with the record's copy candidates."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, chain, pairwise
from operator import length_hint
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from lpn_tf import runtime
from lpn_tf.core.constants import TARGET_OOV_ID
from lpn_tf.core.errors import LpnError
from lpn_tf.core.schema import Example, Schema
from lpn_tf.preprocessing import alignment
from lpn_tf.preprocessing.alignment import CandidateIndex, CopySpan, ProtectedSymbol
from lpn_tf.preprocessing.copy_candidates import CopyCandidates
from lpn_tf.preprocessing.escaping import escape_values
from lpn_tf.preprocessing.features import ExampleFeatures, SourceFeatures
from lpn_tf.preprocessing.record_tokenizer import RecordTokenizer, hash_casefolded
from lpn_tf.preprocessing.vocabulary import Vocabulary

type ProgressBar = Callable[[Sequence[Example], str], Iterable[Example]]
"""Yields the examples, and may show the progress under a label, as `tqdm` does."""
type SplitCache = dict[Example, list[str | bytes]]
"""Results of `split_code`. They do not depend on a vocabulary's words, units or symbols."""

_BATCH_SIZE = 512
"""Eager ops and compression have a fixed cost for each call, so batches are large."""
_MAX_EAGER_EXAMPLES = 2_048
"""The number of examples that take about as long to tokenize as the tokenizer takes to trace."""


def hide_progress(examples: Sequence[Example], label: str) -> Iterable[Example]:
    """The `ProgressBar` that shows nothing."""
    return examples


class TokenizedExample(NamedTuple):
    """One example, its code with the vocabulary's suffix, and its record as NumPy vectors."""

    original: Example
    code: str
    source: SourceFeatures
    candidates: CopyCandidates
    index: CandidateIndex  # type: ignore[assignment]


class Preprocessor:
    """Encodes examples with a vocabulary."""

    def __init__(self, schema: Schema, vocabulary: Vocabulary) -> None:
        self.schema, self.vocabulary = schema, vocabulary
        self.tokenizer = RecordTokenizer(schema, vocabulary)
        extents = [name.partition(":")[0] for name in vocabulary.predictor_field_mask]
        self._is_whole_extent = np.isin(extents, ["field", "quotation"])
        self._is_atomic_field = np.array([p.is_atomic for p in vocabulary.field_profiles])
        self._is_substring_field = np.isin(range(len(schema.fields)), vocabulary.substring_fields)

    def tokenize(self, examples: Iterable[Example]) -> Iterator[TokenizedExample]:
        """Tokenize the record of each example, and index its copy candidates."""
        for batch, (records, token_rows, cell_rows) in self._tokenize_batches(examples):
            source_rows = _split_rows(records.source, token_rows, len(batch))
            candidate_rows = _split_rows(records.candidates, cell_rows, len(batch))
            protected_symbols = self._create_protected_symbols(candidate_rows)
            for example, source, candidates in zip(batch, source_rows, candidate_rows, strict=True):
                code = example.code + self.vocabulary.suffix
                symbols, mode_indices = candidates.text.tolist(), []
                if (protected_cells := np.flatnonzero(candidates.protection)).size:
                    mode_indices = self.vocabulary.lexer.get_mode_indices(code.encode())
                    for cell in protected_cells.tolist():
                        symbols[cell] = next(protected_symbols)
                start_cells = defaultdict(list)
                for cell in np.flatnonzero(candidates.can_start).tolist():
                    start_cells[symbols[cell]].append(cell)
                fields = source.field_id[candidates.token] - 1
                is_whole = (
                    self._is_whole_extent[candidates.predictor] | self._is_atomic_field[fields]
                )
                index = CandidateIndex(
                    symbols,
                    start_cells,
                    candidates.stop_rule.tolist(),
                    is_whole.tolist(),
                    (is_whole & self._is_substring_field[fields]).tolist(),
                    mode_indices,
                )
                yield TokenizedExample(example, code, source, candidates, index)

    def find_spans(self, example: TokenizedExample, overlapping: bool = False) -> list[CopySpan]:
        """Return the spans of the example's code that a predictor could copy."""
        vocabulary = self.vocabulary
        if vocabulary.level == "words":
            return alignment.find_word_spans(example.code, example.index)
        boundaries = alignment.get_piece_boundaries(example.code, vocabulary.split_unspaced)
        return alignment.find_copy_spans(
            example.code, example.index, boundaries, vocabulary.boilerplate, overlapping
        )

    def split_code(self, example: TokenizedExample) -> list[str | bytes]:
        """Split code into the symbols that its record can supply, and the gaps between them."""
        return alignment.split_at_spans(example.code, example.index, self.find_spans(example))

    def encode(
        self,
        examples: Iterable[Example],
        keywords: Container[bytes] = (),
        split_cache: SplitCache | None = None,
    ) -> list[ExampleFeatures]:
        """Encode examples. The result for each does not depend on the others.

        The paths that copy one of `keywords` by itself, out of a longer value, are excluded. A
        network that trains without those paths learns to generate that word. The entries of
        `split_cache` are removed as they are used.
        """
        gap_symbols: dict[str, list[bytes]] = {}
        interned: dict[bytes, bytes] = {}
        features, split_cache = [], split_cache or {}
        for batch in batched(self.tokenize(examples), _BATCH_SIZE, strict=False):
            splits = [split_cache.pop(e.original, []) or self.split_code(e) for e in batch]
            gaps = list({p for p in chain(*splits) if isinstance(p, str) and p not in gap_symbols})
            gap_symbols.update(zip(gaps, self.vocabulary.compress(gaps), strict=True))
            targets = [
                (*chain(*(gap_symbols[p] if isinstance(p, str) else [p] for p in parts)), b"")
                for parts in splits
            ]
            distinct = list(set(chain(*targets)))
            keys = hash_casefolded(tf.constant([getattr(s, "text", s) for s in distinct])).numpy()
            ids_and_keys = {
                symbol: (self.vocabulary.symbol_ids.get(symbol, TARGET_OOV_ID), key)
                for symbol, key in zip(distinct, keys.tolist(), strict=True)
            }
            for (example, _, source, candidates, index), symbols in zip(
                batch, targets, strict=True
            ):
                self._validate_length(example, len(symbols))
                start_mask = np.zeros((len(source.text), self.vocabulary.predictor_count), bool)
                starts = candidates.can_start
                start_mask[candidates.token[starts], candidates.predictor[starts]] = True
                matches = alignment.find_copy_matches(symbols, index, keywords)
                features.append(
                    ExampleFeatures(
                        tuple(interned.setdefault(token, token) for token in source.text),
                        np.stack(source[1:], axis=1),
                        np.packbits(start_mask).tobytes(),
                        self.vocabulary.predictor_count,
                        tuple(interned.setdefault(s, s) for s in _spell_symbols(symbols, index)),
                        np.array([ids_and_keys[symbol] for symbol in symbols], np.int32),
                        _build_copy_table(matches, candidates, len(symbols)),
                    )
                )
        return features

    def _tokenize_batches(self, examples: Iterable[Example]) -> Iterator[tuple]:
        """Yield each batch of `examples` with the result of `tokenize_flat`.

        Above `_MAX_EAGER_EXAMPLES`, another thread tokenizes while the caller aligns. It runs a
        graph, since each eager op would wait for the interpreter lock.
        """
        tokenize = self.tokenizer.tokenize_flat

        def run_batch(batch: Sequence[Example]) -> tuple:
            return batch, tokenize(tf.constant([example.values for example in batch]))

        batches = batched(examples, _BATCH_SIZE, strict=False)
        if length_hint(examples) <= _MAX_EAGER_EXAMPLES:
            yield from map(run_batch, batches)
            return
        signature = (tf.TensorSpec([None, len(self.schema.fields)], tf.string),)
        tokenize = runtime.make_single_threaded_function(tokenize, signature)
        with ThreadPoolExecutor(1) as executor:
            yield from executor.map(run_batch, batches, buffersize=1)

    def _validate_length(self, example: Example, symbol_count: int) -> None:
        if symbol_count > (limit := self.vocabulary.max_symbols):
            raise LpnError(
                f"the code of the record {' | '.join(example.values)[:60]!r} has "
                f"{symbol_count:,} symbols, over the limit of {limit:,}"
            )

    def _create_protected_symbols(self, rows: Sequence[CopyCandidates]) -> Iterator[bytes]:
        """Return the symbol of each protected cell of `rows`, in order."""
        cells = [
            (row.text[cell], int(row.protection[cell]), row.value[cell])
            for row in rows
            for cell in np.flatnonzero(row.protection)
        ]
        symbols = {cell: ProtectedSymbol(b"%b\0%d%b" % cell) for cell in cells}
        if symbols:
            mode_count = len(self.vocabulary.lexer.modes)
            _, protections, values = zip(*symbols, strict=True)
            spellings, is_safe = escape_values(
                tf.repeat(values, mode_count),
                tf.repeat(protections, mode_count),
                tf.tile(tf.range(mode_count), [len(symbols)]),
                self.vocabulary.lexer,
            )
            table = np.where(is_safe, spellings.numpy(), np.array(None)).reshape(-1, mode_count)
            for (cell, symbol), row in zip(symbols.items(), table.tolist(), strict=True):
                symbol.text, symbol.spellings = cell[0], row
        return map(symbols.__getitem__, cells)


def _spell_symbols(symbols: Sequence[bytes], index: CandidateIndex) -> Sequence[bytes]:
    """Return the code that each of an aligned sequence of symbols produces."""
    if not index.mode_indices:
        return symbols
    spellings, offset = [], 0
    for symbol in symbols:
        spellings.append(index.get_spelling(symbol, offset) or b"")
        offset += len(spellings[-1])
    return spellings


def _split_rows[T: (SourceFeatures, CopyCandidates)](
    vectors: T, rows: tf.Tensor, row_count: int
) -> list[T]:
    """Split `vectors`, which are sorted by `rows`, into one tuple of arrays for each row."""
    arrays = [vector.numpy() for vector in vectors]
    offsets = np.searchsorted(rows, range(row_count + 1)).tolist()
    return [type(vectors)(*(x[start:end] for x in arrays)) for start, end in pairwise(offsets)]


def _build_copy_table(
    matches: list[tuple[int, int, int]], candidates: CopyCandidates, step_count: int
) -> np.ndarray:
    """Expand (step, cell, length) matches into the [copies, 6] rows of `ExampleFeatures.copies`."""
    steps, first_cells, lengths = np.array(matches, np.int64).reshape(-1, 3).T
    match = np.repeat(np.arange(len(matches)), lengths)
    offsets = np.arange(len(match)) - (np.cumsum(lengths) - lengths)[match]
    first_cells, cells = first_cells[match], first_cells[match] + offsets
    columns = (
        *(steps[match], offsets, candidates.predictor[first_cells], candidates.token[first_cells]),
        *(candidates.token[cells], candidates.stop_rule[cells]),
    )
    is_small = max(step_count, candidates.token.max(initial=0)) < 256
    return np.stack(columns, axis=1).astype(np.uint8 if is_small else np.int32)
