import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from nltk.translate.bleu_score import corpus_bleu

from lpn_tf.core.errors import LpnError
from lpn_tf.metrics import bootstrap_interval, exact_matches, score, tokenize_for_bleu

NAMES = ["exact_match", "corpus_bleu", "sentence_bleu", "token_accuracy", "valid_syntax"]


def test_bleu_tokens():
    assert tokenize_for_bleu("fooBar_2.HTTPGet('é',\n\"\")") == [
        *("foo", "Bar_2", ".", "HTTPGet", "(", '"', "é", '"', ",", '"', '"', ")")
    ]


@pytest.mark.parametrize(
    ("prediction", "reference", "language", "expected"),
    [
        ("f('a',)", ' f ( "a" )', "python", True),
        ("else:", "  else :", "python", True),
        ("F(a)", "f(a)", "python", False),
        ("if a:\n b\n c", "if a:\n b\nc", "python", False),
        ("print  a", "print a", "python", True),
        ("print b", "print a", "python", False),
        ("", "a", "python", False),
        ("int a=-1;", "int a = - 1 ;\n", "java", True),
        ('f("a b");', 'f("a  b");', "java", False),
        ("f('a');", 'f("a");', "java", False),
        ("a + +b", "a++b", "java", False),
        ("a b", "ab", "text", False),
        ("foo Bar", "fooBar", "text", False),
        ("é a", "éa", "text", False),
        ("select", "SELECT", "text", False),
        ('{"a":t.b}', '{ "a": t . b }', "text", True),
    ],
)
def test_exact_match(prediction, reference, language, expected):
    assert exact_matches([prediction], [reference], language) == [expected]


@pytest.mark.parametrize("max_length", [6, 12, 24])
def test_corpus_bleu_is_nltks(max_length):
    rng = random.Random(max_length)
    hypotheses = [rng.choices("abc", k=rng.randrange(max_length)) for _ in range(60)]
    references = [rng.choices("abc", k=rng.randrange(12)) for _ in range(60)]
    scores = score([" ".join(t) for t in hypotheses], [" ".join(t) for t in references], "text")
    assert scores["corpus_bleu"] == pytest.approx(
        100 * corpus_bleu([[t] for t in references], hypotheses)
    )
    assert scores["corpus_bleu"] > 0


def test_a_short_reference_uses_fewer_orders():
    # One unigram of two matches, and the missed bigram is smoothed to a half.
    assert score(["a c"], ["a b"], "text")["sentence_bleu"] == pytest.approx(100 * 0.25**0.25)


def test_token_accuracy_is_positional_and_pooled():
    scores = score(["a x c d e", "b", "en.block"], ["a b c", "a b c d", "en.block"], "text")
    assert scores["token_accuracy"] == pytest.approx(100 * 3 / 8)
    assert list(scores) == NAMES[:-1]


def test_valid_syntax():
    assert score(["a", "a(", "", "try:"], ["a"] * 4, "python")["valid_syntax"] == 50


@pytest.mark.parametrize(("predictions", "references"), [([], []), ([""], ["a"]), (["("], [""])])
def test_nothing_scores_zero(predictions, references):
    assert score(predictions, references, "python") == dict.fromkeys(NAMES, 0)
    assert bootstrap_interval(predictions, references, "python") == dict.fromkeys(NAMES, (0, 0))


def test_lengths_must_agree():
    with pytest.raises(LpnError, match="1 predictions for 2 references"):
        score(["a"], ["a", "b"], "text")


def test_bootstrap_interval():
    arguments = (["f(a, b)", "f(a, c"] * 50, ["f(a, b)"] * 100, "python")
    intervals = bootstrap_interval(*arguments)
    assert intervals["exact_match"] == pytest.approx((40, 60), abs=1.5)  # Binomial(100, 0.5).
    for name, value in score(*arguments).items():
        assert intervals[name][0] < value < intervals[name][1]
    assert intervals == bootstrap_interval(*arguments, seed=0)


def test_importing_loads_no_heavy_library():
    check = "import sys, lpn_tf.metrics; assert not {'nltk', 'tensorflow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize(
    ("system", "expected"), [("nl2code", [18.2, 74.5, 76.6]), ("gcnn", [22.7, 69.2, 74.0])]
)
def test_published_hearthstone_outputs(system, expected):
    manual_dir = os.environ.get("LPN_TF_MANUAL_DIR")
    if not manual_dir or not (path := Path(manual_dir, "metric_check", "hs.json")).exists():
        pytest.skip("needs metric_check/hs.json in LPN_TF_MANUAL_DIR")
    rows = json.loads(path.read_bytes())
    scores = score([row[system] for row in rows], [row["snippet"] for row in rows], "python")
    assert [round(scores[name], 1) for name in NAMES[:3]] == expected
