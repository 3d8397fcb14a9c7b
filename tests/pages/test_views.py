from helpers import FLAG_SCHEMA

from lpn_tf.core.outputs import Explanation, Output
from lpn_tf.core.schema import Example
from lpn_tf.inference.evaluation import Evaluation
from lpn_tf.pages import views


def compute_map(token_count, symbols, attention):
    tokens = tuple(("limit", str(index)) for index in range(token_count))
    explanation = Explanation({}, Output("".join(symbols), -1.0), (), tokens, symbols, attention)
    return views.compute_attention_map(explanation)


def test_attention_map_averages_by_word():
    attention = [[0.5, 0.5], [1.0, 0.0], [0.5, 0.5], [0.5, 0.5], [0.0, 1.0]]
    attention_map = compute_map(2, ("\n", "a", "b", " = ", "c"), attention)
    assert attention_map.rows == [("ab", [0.75, 0.25]), ("c", [0.0, 1.0])]
    assert not attention_map.is_truncated


def test_large_attention_map_keeps_the_tokens_of_highest_weight():
    attention_map = compute_map(130, ("x ",) * 310, [[0.0] * 129 + [1.0]] * 310)
    assert (len(attention_map.rows), len(attention_map.tokens)) == (300, 120)
    assert attention_map.is_truncated and attention_map.tokens[-1] == ("limit", "129")


def test_coverage_curve_has_one_point_for_each_distinct_confidence():
    examples = [Example(("", "", ""), "x = 0")] * 4
    pairs = [("x = 0", 0.95), ("x = 1", 0.2), ("x = 2", 0.95), ("x = 0", 0.99)]
    outputs = [Output(code, -1.0, confidence) for code, confidence in pairs]
    curve = views.compute_coverage_curve(Evaluation(FLAG_SCHEMA, examples, outputs))
    assert curve == [(25, 100), (75, 200 / 3), (100, 50)]
