from collections import defaultdict
from itertools import combinations

import numpy as np
import pytest
from helpers import build_test_vocabulary, create_single_field_task

from lpn_tf.core.schema import Example
from lpn_tf.preprocessing.features import collate
from lpn_tf.preprocessing.lexicon import compute_lexical_log_probs, learn_lexicon
from lpn_tf.preprocessing.preprocessor import Preprocessor

FLAGS = {"quiet": "q", "recursive": "r", "forced": "f", "verbose": "v", "hidden": "a"}


def create_pair(words, name="notes"):
    return " ".join([*words, name]), " ".join([*(FLAGS[word] for word in words), name])


@pytest.fixture(scope="module")
def task():
    pairs = [create_pair(words) for n in (1, 2, 3) for words in combinations(FLAGS, n)]
    schema, examples = create_single_field_task(pairs)
    _, vocabulary = build_test_vocabulary("lpn-plus", schema, examples, compression=0)
    preprocessor = Preprocessor(schema, vocabulary)
    features = preprocessor.encode(examples)
    lexicon = learn_lexicon(features, len(vocabulary.words) + 1, len(vocabulary.symbols))

    def score(record, *codes):
        batch = collate(preprocessor.encode([Example((record,), code) for code in codes]))
        arguments = len(vocabulary.symbols), batch.source, batch.target
        return compute_lexical_log_probs(lexicon, *arguments).numpy()

    return features, lexicon, score


def test_the_lexicon_equals_expectation_maximization_over_alignments(task):
    features, lexicon, _ = task
    probs = defaultdict(lambda: 1 / len(lexicon))
    for _ in range(5):
        counts, totals = defaultdict(float), defaultdict(lambda: 1.0)
        for example in features:
            symbols = set(example.target[:, 0].tolist())
            for word, key in example.source[:, :2].tolist():
                total = sum(probs[word, s] for s in symbols) + 0.3 * (key in example.target[:, 1])
                for symbol in symbols:
                    counts[word, symbol] += probs[word, symbol] / total
                    totals[symbol] += probs[word, symbol] / total
        probs = {(word, s): count / totals[s] for (word, s), count in counts.items()}
    actual = {(word, s): prob for word, pairs in enumerate(lexicon) for s, prob in pairs}
    expected = {pair: probs[pair] for pair, count in counts.items() if count >= 0.05}
    assert actual == pytest.approx(expected, rel=0.05)


def test_an_omission_or_an_addition_lowers_the_probability(task):
    *_, score = task
    record, code = create_pair(["quiet", "hidden"], "report")
    log_probs = score(record, code, "q report", "q a", "q r report", "q a v report")
    assert (log_probs[0] > log_probs[1:]).all()


def test_padding_does_not_change_the_probability(task):
    *_, score = task
    np.testing.assert_allclose(
        score("quiet x", "q x", "q r f v a x")[0], score("quiet x", "q x"), 1e-6
    )
