"""Learning a vocabulary from training examples."""

import math
import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import regex

from lpn_tf.core.config import Config
from lpn_tf.core.schema import Example, Schema, subsample_examples
from lpn_tf.data.tape import UNSPACED_SCRIPTS
from lpn_tf.data.word_vectors import read_words
from lpn_tf.preprocessing import alignment, profile_builder
from lpn_tf.preprocessing.compression import count_units, learn_units
from lpn_tf.preprocessing.features import ExampleFeatures
from lpn_tf.preprocessing.keywords import find_keywords
from lpn_tf.preprocessing.preprocessor import Preprocessor, ProgressBar, SplitCache, hide_progress
from lpn_tf.preprocessing.profile_builder import CopyCounts
from lpn_tf.preprocessing.tokenizer import CURLY_QUOTES
from lpn_tf.preprocessing.vocabulary import STEP_OVERHEAD_TOKENS, STEPS_PER_TOKEN, Vocabulary

_MAX_EXAMPLES = 16_384
"""The most examples to learn symbols from, so that the time does not grow with the data."""
_MAX_COMPRESSION_SYMBOLS = 400_000
"""The most symbols in which to search for long units."""
_MAX_USAGE_EXAMPLES, _MAX_USAGE_CHARACTERS = 4_096, 1_000_000
"""The most examples, and characters of code, on which to measure the use of predictors."""
_MAX_WORDS, _MAX_PIECES, _MAX_SYMBOLS = 8_000, 20_000, 6_000
_MIN_DECODING_COST = 200_000
_UNSPACED_REGEX = regex.compile(f"[{UNSPACED_SCRIPTS}]")


def build_vocabulary(
    examples: Sequence[Example],
    schema: Schema,
    config: Config,
    base: Vocabulary | None = None,
    synthetic_examples: Sequence[Example] = (),
    progress_bar: ProgressBar = hide_progress,
    split_cache: SplitCache | None = None,
) -> Vocabulary:
    """Learn a vocabulary, or extend `base` without changing its ids. Row order has no effect.

    `synthetic_examples` contribute words and symbols, but not field profiles. `split_cache`
    receives the splits that are computed here, for `Preprocessor.encode`.
    """
    assert config.word_count and config.unit_count
    sample = _shuffle([*examples, *synthetic_examples])[:_MAX_EXAMPLES]
    vocabulary = build_profiles(examples, schema, config, base)
    if config.word_vectors and not base:
        vocabulary = replace(vocabulary, pretrained_words=tuple(read_words(config.word_vectors)))

    word_counts, gap_counts, copied_counts = Counter[str](), Counter[str](), Counter[bytes]()
    copied_total = 0
    preprocessor = Preprocessor(schema, vocabulary)
    for example in preprocessor.tokenize(progress_bar(sample, "Learning the vocabulary")):
        parts = preprocessor.split_code(example)
        if split_cache is not None:
            split_cache[example.original] = parts
        word_counts.update({token.decode().lower() for token in example.source.text})
        gap_counts.update(part for part in parts if isinstance(part, str))
        copied_total += sum(isinstance(part, bytes) for part in parts)
        copied_counts.update({part for part in parts if type(part) is bytes})

    if vocabulary.level != "bytes":
        piece_counts = Counter[bytes]()
        for gap, count in gap_counts.items():
            piece_counts.update(dict.fromkeys(vocabulary.split(gap), count))
        min_count = 2 if vocabulary.level == "pieces" else 1
        subwords = _extend_table(vocabulary.subwords, piece_counts, min_count, _MAX_PIECES)
        vocabulary = replace(vocabulary, subwords=subwords)
    words = _extend_table(vocabulary.words, word_counts, config.word_count, _MAX_WORDS)
    singleton_ids = [i for i, word in enumerate(words, 1) if word_counts[word] == 1]
    vocabulary = replace(vocabulary, words=words, singleton_ids=singleton_ids)
    if vocabulary.level == "words":
        gap_counts = _split_at_input_words(gap_counts, vocabulary)
    byte_count = sum(len(example.code.encode()) for example in sample)
    min_gap_symbols = (config.min_symbols or 0) * len(sample) - copied_total
    vocabulary = _add_units(vocabulary, gap_counts, byte_count, min_gap_symbols, config)

    # The softmax is the largest product in a step, so it covers only frequent symbols. The two
    # kinds of count are scaled to share one threshold.
    symbol_counts = Counter({text: n * config.word_count for text, n in copied_counts.items()})
    merged_gaps = vocabulary.apply_merges(list(gap_counts))
    for codes, count in zip(merged_gaps, gap_counts.values(), strict=True):
        for code in codes:
            symbol_counts[vocabulary.subwords[ord(code)]] += count * config.unit_count
    threshold = config.word_count * config.unit_count
    symbols = _extend_table(vocabulary.symbols, symbol_counts, threshold, _MAX_SYMBOLS)
    vocabulary = replace(vocabulary, symbols=symbols)
    return vocabulary if config.history == "none" else _add_history_symbols(vocabulary)


def build_profiles(
    examples: Sequence[Example], schema: Schema, config: Config, base: Vocabulary | None = None
) -> Vocabulary:
    """Return `base`, or an empty vocabulary, with the syntax, predictors and field profiles."""
    examples = _shuffle(examples)
    sample = examples[:_MAX_EXAMPLES]
    curly_quotes = "".join(CURLY_QUOTES.values())
    copies_curly = any(q in e.code and q in "".join(e.values) for e in sample for q in curly_quotes)
    # A model that has seen no such script copies a run of it most reliably as one piece.
    has_unspaced = any(_UNSPACED_REGEX.search("".join(e.values)) for e in sample)
    syntax, is_well_nested = profile_builder.infer_syntax([e.code for e in sample], schema.language)
    keywords = find_keywords(sample) if config.keywords else frozenset()
    vocabulary = replace(
        base or Vocabulary({}, (), config.symbols, fold_quotes=not copies_curly),
        predictor_field_mask=_get_allowed_predictors(schema, config),
        split_unspaced=has_unspaced or bool(base and base.split_unspaced),
        syntax=syntax,
        is_well_nested=is_well_nested,
        follows_grammar=profile_builder.follows_grammar([e.code for e in sample], syntax),
        boilerplate=_find_boilerplate(sample[:2000], config.boilerplate) | keywords,
        substring_fields=_find_substring_fields(sample[:500]),
        has_history=False,
    )
    profiles = profile_builder.build_value_profiles(examples, schema, vocabulary)
    vocabulary = replace(vocabulary, field_profiles=profiles)
    usage, copy_counts = _count_copies(sample, Preprocessor(schema, vocabulary))
    is_pieces = vocabulary.level == "pieces"
    profiles = profile_builder.add_copy_statistics(profiles, copy_counts, examples, is_pieces)
    if base:
        profiles = list(
            map(profile_builder.merge_profiles, profiles, base.field_profiles, strict=True)
        )
    vocabulary = replace(vocabulary, field_profiles=tuple(profiles))
    return _select_predictors(vocabulary, usage, base) if is_pieces else vocabulary


def set_length_limits(vocabulary: Vocabulary, examples: Sequence[ExampleFeatures]) -> Vocabulary:
    """Return a copy whose limits on the search allow every one of `examples`, with a margin."""
    length = max(len(e.symbols) - STEPS_PER_TOKEN * len(e.tokens) for e in examples)
    cost = max(len(e.symbols) * (len(e.tokens) + STEP_OVERHEAD_TOKENS) for e in examples)
    return replace(
        vocabulary,
        base_length=max(vocabulary.base_length, int(1.25 * length) + 16),
        max_decoding_cost=max(vocabulary.max_decoding_cost, int(1.25 * cost), _MIN_DECODING_COST),
    )


def _shuffle(examples: Sequence[Example]) -> list[Example]:
    return random.Random(0).sample(sorted(examples), len(examples))


def _add_history_symbols(vocabulary: Vocabulary) -> Vocabulary:
    """Add a symbol for each input word that has none."""
    vocabulary, first_id = replace(vocabulary, has_history=True), len(vocabulary.symbols)
    texts = [text for text in vocabulary.history_words if text not in vocabulary.symbol_ids]
    ids = (*vocabulary.history_only_ids, *range(first_id, first_id + len(texts)))
    return replace(vocabulary, symbols=(*vocabulary.symbols, *texts), history_only_ids=ids)


def _get_allowed_predictors(schema: Schema, config: Config) -> dict[str, list[bool]]:
    field_masks = {}
    for name in config.predictors if config.copy else ():
        # The paper copies singular fields whole, and text fields word by word.
        kind = "singular" if name.startswith("field") else "text"
        field_masks[name] = [config.symbols == "pieces" or f.kind == kind for f in schema.fields]
    return field_masks


def _count_copies(
    examples: Sequence[Example], preprocessor: Preprocessor
) -> tuple[np.ndarray, list[CopyCounts]]:
    """Return the fraction of examples that use each [predictor, field], and each field's counts."""
    examples = subsample_examples(examples, _MAX_USAGE_CHARACTERS)[:_MAX_USAGE_EXAMPLES]
    names = list(preprocessor.vocabulary.predictor_field_mask)
    counts = [CopyCounts() for _ in preprocessor.vocabulary.field_profiles]
    usage = np.zeros((len(names), len(counts)))
    for example in preprocessor.tokenize(examples):
        source, predictors = example.source, example.candidates.predictor
        fields = (source.field_id[example.candidates.token] - 1).tolist()
        spans = preprocessor.find_spans(example, overlapping=True)
        # Of the predictors that can copy a span from a field, the first listed is credited.
        cells = [*{(*s[:2], fields[s.first_cell]): s.first_cell for s in spans[::-1]}.values()]
        usage[predictors[cells], [fields[cell] for cell in cells]] += 1

        whole_spans = [s for s in spans if names[predictors[s.first_cell]].startswith("field:")]
        covered = {offset for span in whole_spans for offset in range(span.start, span.end)}
        whole = {(predictors[s.first_cell], fields[s.first_cell]) for s in whole_spans}
        sources: dict[int, set[int]] = defaultdict(set)
        for span in spans:
            if not covered >= {span.start, span.end - 1}:
                sources[span.start].add(fields[span.first_cell])
        partial = {min(candidates) for candidates in sources.values() if len(candidates) == 1}
        for predictor, field in sorted(whole):
            counts[field].by_predictor[names[predictor]] += 1
        whole_fields = {field for _, field in whole}
        for field in set((source.field_id[source.text != b""] - 1).tolist()):
            counts[field].filled += 1
            counts[field].whole += field in whole_fields
            counts[field].partial += field in partial
            counts[field].copied += field in whole_fields or field in partial
    return usage / len(examples), counts


def _select_predictors(
    vocabulary: Vocabulary, usage: np.ndarray, base: Vocabulary | None
) -> Vocabulary:
    """Keep each predictor only for the fields that use it: few candidates make a fast search."""
    is_atomic = np.array([profile.is_atomic for profile in vocabulary.field_profiles])
    field_masks = {}
    for name, fractions in zip(vocabulary.predictor_field_mask, usage, strict=True):
        if name.startswith("field:"):
            mask = (fractions >= 0.02) | (is_atomic & (name == "field:exact"))
            mask |= [profile.required_predictor == name for profile in vocabulary.field_profiles]
        else:
            mask = ((fractions >= 0.002) | (name == "span:exact")) & ~is_atomic
        field_masks[name] = (mask | (base.predictor_field_mask[name] if base else False)).tolist()
    return replace(vocabulary, predictor_field_mask=field_masks)


def _find_boilerplate(examples: Sequence[Example], min_fraction: float) -> frozenset[bytes]:
    """Return the words that over `min_fraction` of outputs have when their record does not."""
    record_counts, code_only_counts = Counter[bytes](), Counter[bytes]()
    for example in examples:
        record_pieces = alignment.get_record_pieces(example.values)
        record_counts.update(record_pieces)
        code_pieces = set(alignment.split_pieces(example.code))
        code_only_counts.update(p for p in code_pieces if p.lower() not in record_pieces)
    return frozenset(
        word
        for word, count in code_only_counts.items()
        if alignment.is_word(word)
        and not word.isdigit()
        and count > max(10, min_fraction * (len(examples) - record_counts[word.lower()]))
    )


def _find_substring_fields(examples: Sequence[Example]) -> list[int]:
    """Return the fields whose value is inside a word of the code too often for chance."""
    counts = Counter[int]()
    for values, code in examples:
        boundaries = alignment.get_piece_boundaries(code)
        for field, value in enumerate(values):
            matches = re.finditer(re.escape(value.encode()), code.encode(), re.IGNORECASE)
            if len(value.encode()) >= 3 and not all(boundaries >= {*m.span()} for m in matches):
                counts[field] += 1
    return sorted(field for field, count in counts.items() if count > 0.4 * len(examples))


def _extend_table(table: Sequence, counts: Counter, min_count: int, max_added: int) -> tuple:
    """Append the most frequent new items of `counts` to `table`."""
    existing = set(table)
    ranked = sorted(counts, key=lambda item: (-counts[item], item))
    added = [item for item in ranked if counts[item] >= min_count and item not in existing]
    return (*table, *added[:max_added])


def _split_at_input_words(gap_counts: Counter[str], vocabulary: Vocabulary) -> Counter[str]:
    """Make each input word a gap of its own, so that no unit contains a history word."""
    input_words = {(word + vocabulary.suffix).encode() for word in vocabulary.words}
    counts = Counter[str]()
    for gap, count in gap_counts.items():
        for is_input, words in groupby(vocabulary.split(gap), input_words.__contains__):
            for part in words if is_input else [b"".join(words)]:
                counts[part.decode()] += count
    return counts


def _add_units(
    vocabulary: Vocabulary,
    gap_counts: Counter[str],
    byte_count: int,
    min_gap_symbols: int,
    config: Config,
) -> Vocabulary:
    """Add units until the code is `config.compression` shorter than its `byte_count`.

    Compression also stops when the gaps have `min_gap_symbols` symbols in total. Existing units
    that the gaps use count towards `max_units`, so that fine-tuning on similar code adds few: a new
    unit replaces symbols that the network has learned with one that it has not.
    """
    assert config.unit_count
    corpus = dict(zip(vocabulary.apply_merges(list(gap_counts)), gap_counts.values(), strict=True))
    symbol_count = sum(len(sequence) * count for sequence, count in corpus.items())
    removed = sum(len(gap.encode()) * count for gap, count in gap_counts.items()) - symbol_count
    reduction = math.inf if config.compression == 1 else config.compression * byte_count - removed
    if min_gap_symbols > 0:
        reduction = min(reduction, symbol_count - min_gap_symbols)
    unit_counts = count_units(corpus, vocabulary.units)
    reused_count = sum(count >= config.unit_count for count in unit_counts)
    size_ratio = sum(map(len, corpus)) / _MAX_COMPRESSION_SYMBOLS
    if config.unit_length > 2 and size_ratio > 1:
        counts = np.random.default_rng(0).binomial(list(corpus.values()), 1 / size_ratio).tolist()
        corpus = {sequence: n for sequence, n in zip(corpus, counts, strict=True) if n}
        reduction /= size_ratio
    new_units = learn_units(
        corpus,
        len(vocabulary.subwords),
        target_reduction=reduction,
        max_length=config.unit_length,
        min_count=config.unit_count,
        max_units=config.max_units - reused_count,
        units_per_round=64 if config.unit_length == 2 else 1,
        min_probability=config.unit_probability or 0.0,
    )
    subwords, units = list(vocabulary.subwords), dict(vocabulary.units)
    for unit in new_units:
        units[len(subwords)] = unit
        subwords.append(b"".join(subwords[ord(code)] for code in unit))
    return replace(vocabulary, subwords=tuple(subwords), units=units)
