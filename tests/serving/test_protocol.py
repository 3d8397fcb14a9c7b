import json

import pytest

from lpn_tf.core.outputs import Output
from lpn_tf.core.schema import Field, Schema
from lpn_tf.serving.protocol import PredictRequest, add_syntax_check, parse_prediction

N_BEST_PREDICTION = {
    "code": ["f(1 2)", "f(1, 2)", ""],
    "log_prob": [-0.1, -3.0, -1e9],
    "confidence": [0.9, 0.05, 0.0],
    "complete": [True, True, False],
    "error": "",
    "warnings": "first\nsecond",
    "language": "python",
}


@pytest.mark.parametrize("key", ["instances", "inputs"])
def test_single_input_needs_no_name(key):
    body = json.dumps({key: ["a", 3, {"b64": "Yg=="}]}).encode()
    request = PredictRequest.from_json(body, Schema((Field("text"),)))
    assert request.records == [("a",), ("3",), ("b",)]


def test_values_are_read_as_in_a_json_lines_file():
    schema = Schema((Field("item.price"), Field("tags")))
    body = b'{"instances": [{"item": {"price": 1.50}, "tags": ["a", "b"]}, {"item": null}]}'
    assert PredictRequest.from_json(body, schema).records == [("1.50", "a, b"), ("", "")]


def test_invalid_syntax_has_zero_confidence():
    output = parse_prediction(N_BEST_PREDICTION, n_best=3)
    assert (output.valid_syntax, output.confidence) == (False, 0.0)
    assert output.warnings[:2] == ("first", "second") and "syntax" in output.warnings[2]
    assert [(o.code, o.valid_syntax, o.confidence) for o in output.alternatives] == [
        ("f(1, 2)", True, 0.05)
    ]


def test_server_side_syntax_check_does_not_change_the_parsed_output():
    checked = add_syntax_check(N_BEST_PREDICTION)
    assert (checked["valid_syntax"][:2], checked["confidence"]) == ([False, True], [0.0, 0.05, 0.0])
    assert parse_prediction(checked, n_best=3) == parse_prediction(N_BEST_PREDICTION, n_best=3)


def test_prediction_without_the_optional_outputs_is_parsed():
    prediction = {"code": "f(", "log_prob": -1.0, "confidence": 0.5, "complete": True, "error": ""}
    assert parse_prediction(prediction, n_best=1) == Output("f(", -1.0, 0.5)


def test_row_error_is_returned_in_the_output():
    output = parse_prediction(N_BEST_PREDICTION | {"error": "too long"}, n_best=3)
    assert output == Output.from_error("too long")
