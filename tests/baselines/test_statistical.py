"""The phrase-based and hierarchical baselines."""

import itertools
import json
import random
from collections import Counter

import numpy as np
import pytest
from nltk.lm import KneserNeyInterpolated, Vocabulary
from nltk.util import everygrams

from lpn_tf import metrics
from lpn_tf.baselines.statistical import hierarchical, phrase, rules, tuning, words
from lpn_tf.baselines.statistical.alignment import AlignedPair, align_words
from lpn_tf.baselines.statistical.hierarchical import Hierarchical
from lpn_tf.baselines.statistical.language_model import DISCOUNT, END, START, LanguageModel
from lpn_tf.baselines.statistical.phrase import PhraseBased
from lpn_tf.core.schema import Example, Field, Schema

SCHEMA = Schema((Field("text"),))
WEIGHTS = np.array(list(rules.FEATURES.values()))


def create_examples(count, seed):
    """Return sentences whose names may be reordered in the code. Names are unique to `seed`."""
    rng, results = random.Random(seed), []
    for _ in range(count):
        a, b = (f"n{seed}x{rng.randrange(10**6)}" for _ in range(2))
        text, code = rng.choice(
            [
                (f"append {a} to {b}", f"{b}.append({a})"),
                (f"return {a}", f"return {a}"),
                (f"increment {a} by {b}", f"{a} += {b}"),
            ]
        )
        results.append(Example((text,), code))
    return results


@pytest.fixture(scope="module", params=[PhraseBased, Hierarchical])
def translator(request):
    return request.param.fit(
        create_examples(150, 0), create_examples(12, 1), SCHEMA, minutes=1, seed=0
    )


def test_tokenization_and_detokenization():
    code = 'class TirionFordring(a_b):\n    f("Tirion Fordring", 2)'
    tokens = words.tokenize_code(code)
    assert tokens[:5] == ("class", "Tirion", "Fordring", "(", "a_b") and "\n    " in tokens
    other = code.replace("Tirion", "Ember").replace("Fordring", "Drake")
    assert words.detokenize(words.tokenize_code(other), words.learn_spaces([code])) == other


def test_alignment_is_lexical_and_not_positional():
    names = dict(zip("abcde", "VWXYZ", strict=True))
    sources = list(itertools.permutations(names, 3))
    pairs = [(source, tuple(names[word] for word in source[::-1])) for source in sources]
    assert {tuple(pair.links) for pair in align_words(pairs)} == {(2, 1, 0)}


def test_rules_are_the_consistent_phrases_with_and_without_gaps():
    pair = AlignedPair(("a", "of", "b"), ("B", ".", "A"), [2, 1, 0])

    def extract_rule_pairs(gaps):
        table = rules.extract_rules([pair] * 2, 3, gaps)
        return {(source, rule.target) for source, results in table.items() for rule in results}

    assert {" ".join(s) + ":" + "".join(t) for s, t in extract_rule_pairs(0)} == {
        *("a:A", "of:.", "b:B", "a of:.A", "of b:B.", "a of b:B.A")
    }
    assert ((0, "of", 1), (1, ".", 0)) in extract_rule_pairs(2) - extract_rule_pairs(1)


def test_the_language_model_is_nltks_kneser_ney_and_sums_to_one():
    rng = random.Random(0)
    sentences = [tuple(rng.choices("abc", k=rng.randint(4, 9))) for _ in range(40)]
    model = LanguageModel(sentences)
    for before in (START, ("a", "b", "c"), ("z", "z", "a"), ()):
        total = sum(np.exp(model.score((word,), before)) for word in (*"abcz", *END))
        assert total == pytest.approx(1)

    padded = [START + sentence + END for sentence in (*sentences, ("<new>",))]
    vocabulary = Vocabulary(Counter(itertools.chain(*padded)), unk_cutoff=2)
    nltk_model = KneserNeyInterpolated(4, DISCOUNT, vocabulary=vocabulary)
    nltk_model.fit([g for g in everygrams(s, max_len=4) if g[-1] != START[0]] for s in padded)
    for *before, word in itertools.product("abc", repeat=4):
        expected = nltk_model.score(word, before)
        assert np.exp(model.score((word,), tuple(before))) == pytest.approx(expected)


def test_unseen_names_pass_through_and_a_grammar_orders_them(translator):
    records, codes = zip(*create_examples(20, 2), strict=True)
    for ((output, _),), code in zip(translator.translate(records, 1), codes, strict=True):
        assert sorted(words.tokenize_code(output)) == sorted(words.tokenize_code(code))
        assert output == code or not translator.max_gaps


def test_a_score_is_the_weighted_sum_of_its_features(translator):
    scorer = translator.scorer
    source = words.tokenize_record(("append x to y by return z",), SCHEMA)
    items = scorer.finalize_items(translator.search(source), 50)
    assert len(items) == 50
    expected = [scorer.compute_features(item) @ scorer.weights for item in items]
    assert [item.score for item in items] == pytest.approx(sorted(expected, reverse=True))


def test_any_record_has_an_output_and_state_round_trips(translator):
    records = [("",), ("名前 <text> </>",), ("append a to b",)]
    outputs = translator.translate(records, 3)
    restored = type(translator).from_state(json.loads(json.dumps(translator.get_state())), SCHEMA)
    assert restored.translate(records, 3) == outputs
    assert all(1 <= len(dict(row)) == len(row) <= 3 for row in outputs)


def enumerate_phrase_derivations(translator, source, uncovered, position):
    """Yield (words, features) for every phrase-based translation of the `uncovered` indices."""
    if not uncovered:
        yield (), np.zeros(len(WEIGHTS))
    for begin, end in itertools.combinations(range(len(source) + 1), 2):
        for option in (
            translator.get_scored_rules(source[begin:end])
            if uncovered >= {*range(begin, end)}
            else ()
        ):
            rule_features = np.array([*option.rule.features, abs(begin - position), 0])
            for rest, features in enumerate_phrase_derivations(
                translator, source, uncovered - {*range(begin, end)}, end
            ):
                yield option.rule.target + rest, rule_features + features


def enumerate_rule_derivations(translator, source):
    """Yield (words, features) for every derivation whose root is one grammar rule."""

    def match_gaps(side, source):
        if not side or not source:
            yield from [()] * (side == source)
        elif isinstance(side[0], str):
            yield from match_gaps(side[1:], source[1:]) if side[0] == source[0] else ()
        else:
            for split_index in range(1, len(source) + 1):
                for rest in match_gaps(side[1:], source[split_index:]):
                    yield from (
                        (tree, *rest)
                        for tree in enumerate_rule_derivations(translator, source[:split_index])
                    )

    for side in {*translator.table, source[:1]}:
        for children in match_gaps(side, source):
            for option in translator.get_scored_rules(side):
                parts = (children[s][0] if isinstance(s, int) else (s,) for s in option.rule.target)
                rule_features = np.array([*option.rule.features, 0, 0])
                yield sum(parts, ()), rule_features + sum(features for _, features in children)


def enumerate_glue_derivations(translator, source):
    if not source:
        yield (), np.zeros(len(WEIGHTS))
    for split_index in range(len(source)):
        lefts, rights = (
            enumerate_glue_derivations(translator, source[:split_index]),
            enumerate_rule_derivations(translator, source[split_index:]),
        )
        for (a, first), (b, second) in itertools.product(lefts, rights):
            yield a + b, first + second + np.eye(len(WEIGHTS))[-2]


@pytest.mark.parametrize("translator_class", [PhraseBased, Hierarchical])
@pytest.mark.parametrize("seed", range(3))
def test_an_unpruned_search_equals_enumeration(translator_class, seed, monkeypatch):
    for module, name in (
        (phrase, "_BEAM_SIZE"),
        (phrase, "_PRUNING_THRESHOLD"),
        (hierarchical, "_POP_LIMIT"),
    ):
        monkeypatch.setattr(module, name, 10**6)
    rng = random.Random(seed)
    pairs = [
        AlignedPair(
            tuple(rng.sample("abc", 3)), tuple(rng.choices("XY", k=3)), rng.sample(range(3), 3)
        )
        for _ in range(4)
    ]
    table = rules.extract_rules(
        pairs * 2, translator_class.max_phrase_length, translator_class.max_gaps
    )
    translator = translator_class(SCHEMA, table, [" ".join(pair.target) for pair in pairs], WEIGHTS)
    source, scorer = pairs[0].source, translator.scorer
    results = (
        enumerate_phrase_derivations(translator, source, {0, 1, 2}, 0)
        if translator_class is PhraseBased
        else enumerate_glue_derivations(translator, source)
    )
    best = max(f @ WEIGHTS + WEIGHTS[-1] * scorer.model.score(w + END, START) for w, f in results)
    assert scorer.finalize_items(translator.search(source), 1)[0].score == pytest.approx(best)


def test_tuning_favors_the_better_output():
    counts = metrics.compute_sufficient_statistics(
        ["a b c d e", "a b x y z"], ["a b c d e"] * 2, "text"
    )
    pools = [(np.eye(2), counts), (np.eye(2)[:1], counts[:1])]
    weights = tuning.tune_weights(pools, np.array([0.4, 0.6]), np.random.default_rng(0))
    assert weights[0] > weights[1] and np.abs(weights).sum() == pytest.approx(1)
