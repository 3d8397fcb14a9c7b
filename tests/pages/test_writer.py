import json

import pytest
from browser_fixtures import INJECTION
from helpers import FLAG_SCHEMA, create_flag_rows

import lpn_tf
from lpn_tf import pages
from lpn_tf.core.outputs import Explanation, Output, Span
from lpn_tf.core.schema import Example
from lpn_tf.inference.evaluation import Evaluation

EXPLANATION = Explanation(
    {INJECTION: INJECTION, "limit": "7\x1b\u202e"},
    Output(
        f"\nab = {INJECTION}",
        -1.0,
        0.4,
        complete=False,
        alternatives=(Output(INJECTION, -2.0, 0.1),),
        valid_syntax=False,
        warnings=(INJECTION,),
    ),
    (Span("\nab = ", None, "write", 1.0, 0.5), Span(INJECTION, INJECTION, "field:snake", 0.9, 0.9)),
    ((INJECTION, INJECTION), ("limit", "7")),
    ("\n", "a", "b", " = ", "c"),
    [[0.5, 0.5], [1.0, 0.0], [0.5, 0.5], [0.5, 0.5], [0.0, 1.0]],
)


def test_explanation_page_escapes_every_value(page, tmp_path):
    rejected = Explanation({"limit": ""}, Output.from_error(INJECTION), (), (), (), [])
    pages.write_explanations(tmp_path / "page.html", [EXPLANATION, rejected])
    page.goto((tmp_path / "page.html").as_uri())
    assert page.locator("pre.output").all_text_contents() == [EXPLANATION.output.code]
    assert page.text_content("pre.alternative") == INJECTION
    assert page.text_content("pre .uncertain") == "\nab = "
    assert page.get_attribute("pre .hue", "title") == f"{INJECTION} (field:snake), probability 90%"
    assert page.locator("dt + dd").all_text_contents() == [INJECTION, r"7\x1b\u202e"]
    assert page.locator(".status .error").all_text_contents() == ["Cut off", "Invalid syntax"]
    assert page.text_content(".warning") == f"Warning: {INJECTION}"
    assert page.text_content("[role=alert]") == INJECTION
    assert page.locator(".attention tbody th").all_text_contents() == ["ab", "c"]

    def get_color(selector, scheme):
        page.emulate_media(color_scheme=scheme)
        return page.eval_on_selector(selector, "e => getComputedStyle(e).backgroundColor")

    assert get_color("pre .hue", "light") == get_color("dt", "light") != get_color("dt", "dark")


def test_report_sorts_incorrect_outputs_by_confidence(page, tmp_path):
    examples = [Example((INJECTION, "", ""), f"x = {index}") for index in range(4)]
    confidences = {"x = 0": 0.95, INJECTION: 0.2, "x = 9": 0.95, "x = 3": 0.99}
    outputs = [Output(code, -1.0, confidence) for code, confidence in confidences.items()]
    pages.write_report(
        tmp_path / "report.html", Evaluation(FLAG_SCHEMA, examples, outputs), INJECTION
    )
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator(".scores td").all_text_contents()[:2] == ["exact_match", "50.0"]
    assert page.locator("h3").all_text_contents() == ["Example 3", "Example 2"]
    assert (page.text_content("del"), page.text_content("ins")) == ("2", "9")
    assert page.locator("pre.output").all_text_contents() == ["x = 9", INJECTION]


def test_commands_write_pages_and_still_print(run_cli, transformer_model, tmp_path, monkeypatch):
    monkeypatch.setattr(lpn_tf, "load", lambda _: transformer_model)
    input_path, page_path = tmp_path / "rows.jsonl", tmp_path / "page.html"
    correct_row, other_row = create_flag_rows(2, seed=3)
    input_path.write_text("\n".join(map(json.dumps, [correct_row, other_row | {"code": "pass"}])))
    assert "confidence" in run_cli("explain", "run", "--input", input_path, "--html", page_path).out
    assert "Record 2" in page_path.read_text() and 'title="limit (' in page_path.read_text()
    assert "exact_match" in run_cli("evaluate", "run", input_path, "--report", page_path).out
    assert "<del>pass</del>" in page_path.read_text()


def test_failed_write_keeps_the_previous_page(tmp_path):
    def generate_explanations():
        yield EXPLANATION
        raise KeyboardInterrupt

    (page_path := tmp_path / "page.html").write_text("previous")
    with pytest.raises(KeyboardInterrupt):
        pages.write_explanations(page_path, generate_explanations())
    assert page_path.read_text() == "previous"


@pytest.mark.parametrize(
    "command_line", ["explain missing --input ROWS --html", "evaluate missing ROWS --report"]
)
@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("rows.jsonl", "the input file"),
        ("no/page.html", "does not exist"),
        (".", "not a regular file"),
    ],
)
def test_invalid_destination_is_rejected_before_the_model_loads(
    run_cli, tmp_path, command_line, path, message
):
    (input_path := tmp_path / "rows.jsonl").write_text("{}")
    arguments = (input_path if word == "ROWS" else word for word in command_line.split())
    result = run_cli(*arguments, tmp_path / path)
    assert result.status == 1 and message in result.err and input_path.read_text() == "{}"
