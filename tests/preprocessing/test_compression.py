import random
from collections import Counter

import pytest
from helpers import FLAG_SCHEMA, create_flag_examples, create_single_field_task

from lpn_tf.core.defaults import resolve_defaults
from lpn_tf.core.presets import PRESETS
from lpn_tf.core.schema import Example
from lpn_tf.preprocessing.compression import apply_units, count_units, learn_units
from lpn_tf.preprocessing.preprocessor import Preprocessor
from lpn_tf.preprocessing.vocabulary import Vocabulary
from lpn_tf.preprocessing.vocabulary_builder import build_vocabulary


def build_preprocessor(preset, schema, examples, **settings):
    config = resolve_defaults(PRESETS[preset].override(settings), examples)
    return Preprocessor(schema, build_vocabulary(examples, schema, config))


@pytest.mark.parametrize("seed", range(20))
def test_each_unit_maximizes_the_objective_of_the_paper(seed):
    rng = random.Random(seed)
    corpus = {
        "".join(rng.choices("abc", k=rng.randint(0, 20))): rng.randint(1, 3) for _ in range(8)
    }
    units = learn_units(corpus, 1000, target_reduction=1e9, max_length=6, min_count=2, max_units=6)
    assert len(units) == 6
    texts = list(corpus)
    for number, unit in enumerate(units):
        counts = Counter()
        for text, weight in zip(texts, corpus.values(), strict=True):
            for size in range(2, 7):
                for start in range(len(text) - size + 1):
                    counts[text[start : start + size]] += weight
        best = max((len(v) - 1) * count for v, count in counts.items() if count >= 2)
        assert (len(unit) - 1) * counts[unit] == best
        texts = apply_units(texts, {1000 + number: unit})


@pytest.mark.parametrize("rate", [0.0, 0.2, 0.4])
def test_compression_stops_at_the_chosen_rate(rate):
    examples = create_flag_examples(200, 0)
    encoded = build_preprocessor(
        "lpn", FLAG_SCHEMA, examples, compression=rate, unit_length=4
    ).encode(examples)
    size = sum(len(example.code) for example in examples)
    assert rate <= 1 - sum(len(e.symbols) - 1 for e in encoded) / size < rate + 0.06


@pytest.mark.parametrize("min_symbols", [10, 20, 30])
def test_compression_stops_at_min_symbols(min_symbols):
    rng = random.Random(0)
    codes = (" ".join(f"( call {rng.choice('ab')} )" for _ in range(6)) for _ in range(300))
    schema, examples = create_single_field_task(
        (str(n), f"{n} {code}") for n, code in enumerate(codes)
    )

    def get_mean_length(min_symbols):
        encoded = build_preprocessor(
            "lpn-plus", schema, examples, min_symbols=min_symbols, unit_probability=0
        ).encode(examples)
        return sum(len(e.symbols) - 1 for e in encoded) / len(examples)

    assert get_mean_length(0) < 0.7 * min_symbols < get_mean_length(min_symbols) <= min_symbols


@pytest.mark.parametrize("preset", ["lpn", "lpn-plus"])
def test_any_text_is_encoded_losslessly_after_a_round_trip(preset):
    learned = build_preprocessor(preset, FLAG_SCHEMA, create_flag_examples(100, 0)).vocabulary
    vocabulary = Vocabulary.from_dict(learned.to_dict())
    assert vocabulary == learned and vocabulary.units
    rng = random.Random(0)
    parts = [
        ' = Flag("',
        "assert(",
        "\0",
        "\x1f",
        "\r\n",
        "\t",
        " ",
        "é",
        "e\u0301",
        "漢",
        "🙂",
        "aB",
        "'",
    ]
    examples = [
        Example(tuple(text[:n] for n in (3, 5, 99)), text + text[::-1])
        for text in ("".join(rng.choices(parts, k=rng.randint(0, 12))) for _ in range(200))
    ]
    for example, encoded in zip(
        examples, Preprocessor(FLAG_SCHEMA, vocabulary).encode(examples), strict=True
    ):
        assert b"".join(encoded.symbols).decode() == example.code


@pytest.mark.parametrize("preset", ["lpn", "lpn-plus"])
def test_no_unit_contains_a_copy(preset):
    # Nearly every output has `("Imp", 2, FIRE)`, which would otherwise become a unit.
    pairs = [("Imp 2", 'card("Imp", 2, FIRE)')] * 50 + [("none", 'card("Imp", 2, FIRE)')] * 9
    schema, examples = create_single_field_task(pairs)
    copying, plain = build_preprocessor(preset, schema, examples, compression=1).encode(
        [examples[0], examples[-1]]
    )
    copied = {b"".join(copying.symbols[s : s + n + 1]) for s, n, *_, stop in copying.copies if stop}
    assert {b"Imp", b"2"} <= copied
    assert len(plain.symbols) < len(copying.symbols) < 12


@pytest.mark.parametrize(("template", "copied"), [("tbl{}s", True), ("{}", False)])
def test_a_value_inside_a_word_is_a_copy_only_where_training_shows_that(template, copied):
    schema, examples = create_single_field_task(
        [(w, template.format(w)) for w in ("user", "item", "order")]
    )
    (encoded,) = build_preprocessor("lpn-plus", schema, examples).encode(
        [Example(("mage",), "damaged")]
    )
    assert (b"mage" in encoded.symbols) == copied


def test_the_vocabulary_does_not_depend_on_row_order():
    pairs = [(f"get {n}", f"fetch(store, {n})") for n in range(2100)]
    pairs += [(f"put {n}", f"self.insert({n})") for n in range(2600)]
    schema, examples = create_single_field_task(pairs)
    forward, backward = (
        build_preprocessor("lpn-plus", schema, rows).vocabulary
        for rows in (examples, examples[::-1])
    )
    assert forward == backward
    assert forward.boilerplate == {b"self", b"insert"}


@pytest.mark.parametrize(("min_probability", "expected"), [(0, ["ab", "ac", "xy"]), (0.8, ["xy"])])
def test_a_unit_must_cover_most_occurrences_of_one_of_its_symbols(min_probability, expected):
    corpus = {"ab": 9, "ac": 8, "db": 4, "dc": 4, "xy": 7}
    limits = {"target_reduction": 1e9, "max_length": 2, "min_count": 5, "max_units": 9}
    assert learn_units(corpus, 1000, **limits, min_probability=min_probability) == expected


def test_a_unit_is_counted_inside_other_units():
    units = {1000: "ab", 1001: chr(1000) * 2, 1002: "xy"}
    corpus = dict(zip(apply_units(["ababab", "cab"], units), (3, 2), strict=True))
    assert count_units(corpus, units) == [11, 3, 0]


@pytest.mark.parametrize(("code", "added_count"), [("a.b.c.d.e.f(", 0), ("u+v+w+x+y+z[", 3)])
def test_fine_tuning_adds_units_only_in_place_of_those_that_it_does_not_use(code, added_count):
    def build(code, base=None):
        schema, examples = create_single_field_task((str(n), f"{code}{n}") for n in range(20))
        settings = {"max_units": 3, "min_symbols": 0}
        config = resolve_defaults(PRESETS["lpn-plus"].override(settings), examples)
        return build_vocabulary(examples, schema, config, base)

    base = build("a.b.c.d.e.f(")
    assert len(base.units) == 3
    assert len(build(code, base).units) == 3 + added_count
