import json
import os
import random

import pytest
from rapidfuzz.distance import Levenshtein

from lpn_tf.baselines import retrieval
from lpn_tf.baselines.retrieval import Retrieval
from lpn_tf.core.schema import Example, Field, Schema
from lpn_tf.data.datasets import load_dataset
from lpn_tf.metrics import score

SCHEMA = Schema((Field("name"), Field("cost", "singular")))
TRAIN = [
    Example(("kitten", "1"), "cat"),
    Example(("mitten", "1"), "glove"),
    Example(("kitten", "22"), "cat"),
    Example(("Zoë", ""), "name"),
]


def fit_retrieval(train, schema=SCHEMA):
    return Retrieval.fit(train, [], schema, minutes=1, seed=0)


def test_codes_are_distinct_and_the_earlier_wins_a_tie():
    assert fit_retrieval(TRAIN).translate([("sitting", "2")], 9) == [
        [("cat", -4), ("glove", -4), ("name", -8)]
    ]
    assert fit_retrieval(TRAIN).translate([("Zoe", ""), ("mitten", "1")], 1) == [
        [("name", -1)],
        [("glove", 0)],
    ]
    assert fit_retrieval(TRAIN).translate([], 1) == []


def test_chunked_search_equals_brute_force(monkeypatch):
    monkeypatch.setattr(retrieval, "_MAX_PAIRS", 100)
    rng = random.Random(0)
    records = [
        tuple("".join(rng.choices("abé", k=rng.randrange(size))) for size in (90, 3))
        for _ in range(50)
    ]
    train = [Example(values, str(index)) for index, values in enumerate(records[:30])]
    for record, best in zip(records, fit_retrieval(train).translate(records, 3), strict=True):
        scored = [
            (code, -sum(map(Levenshtein.distance, record, values, strict=True)))
            for values, code in train
        ]
        assert best == sorted(scored, key=lambda pair: -pair[1])[:3]


def test_state_round_trips_through_json():
    restored = Retrieval.from_state(
        json.loads(json.dumps(fit_retrieval(TRAIN).get_state())), SCHEMA
    )
    assert restored.examples == TRAIN
    assert restored.translate([("bitten", "22")], 1) == [[("cat", -1)]]


@pytest.mark.skipif(not os.environ.get("LPN_TF_MANUAL_DIR"), reason="needs the real datasets")
@pytest.mark.parametrize(
    ("name", "exact", "bleu"),
    [("hearthstone_cards", 3.0, 62.5), ("django_code", 14.7, 17.8), ("mtg_cards", 0.0, 56.3)],
)
def test_known_scores(name, exact, bleu):
    if name == "mtg_cards" and not is_magic_rebuilt():
        pytest.skip("needs mtg_cards, built from a clone of magefree/mage")
    corpus = load_dataset(name)
    records, references = zip(*corpus.splits["test"], strict=True)
    outputs = fit_retrieval(corpus.splits["train"], corpus.schema).translate(records, 1)
    scores = score([best[0][0] for best in outputs], references, corpus.schema.language)
    assert (round(scores["exact_match"], 1), round(scores["corpus_bleu"], 1)) == (exact, bleu)


def is_magic_rebuilt():
    import tensorflow_datasets as tfds

    import lpn_tfds  # noqa: F401

    builder = tfds.builder("mtg_cards")  # Never built here, as that may start a download.
    return builder.is_prepared() and "rebuilt" in str(builder.info.metadata["notes"])
