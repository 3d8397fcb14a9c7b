import base64
import json
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest
from browser_fixtures import INJECTION

import lpn_tf
from lpn_tf.core.schema import MAX_RECORD_BYTES
from lpn_tf.serving.example_record import create_example_record
from lpn_tf.serving.protocol import MAX_REQUEST_BYTES, MAX_REQUEST_RECORDS

MODEL_PATH = "/v1/models/flags"
OVERSIZED_RECORD = {"name": "a", "limit": "1", "note": "x" * (MAX_RECORD_BYTES + 1)}


def post_json(http, method="predict", **body):
    return http.post(f"{MODEL_PATH}:{method}", json=body).raise_for_status().json()


@pytest.mark.parametrize("version_path", ["", "/versions/10", "/versions/0010"])
def test_newest_version_is_served_on_loopback(http, transformer_model, records, version_path):
    assert http.base_url.host == "127.0.0.1"
    path = MODEL_PATH + version_path
    (status,) = http.get(path).json()["model_version_status"]
    assert (status["version"], status["state"]) == ("10", "AVAILABLE")
    signatures = http.get(f"{path}/metadata").json()["metadata"]["signature_def"]["signature_def"]
    assert set(signatures["n_best"]["inputs"]) == set(transformer_model.schema.names)
    assert http.post(f"{path}:predict", json={"instances": records[:1]}).status_code == 200


def test_row_and_columnar_formats_match_the_python_api(http, records, expected_outputs):
    predictions = post_json(http, instances=records)["predictions"]
    for key in ("code", "log_prob", "confidence", "complete", "valid_syntax", "error"):
        expected = [getattr(output, key) for output in expected_outputs]
        assert [row[key] for row in predictions] == pytest.approx(expected, abs=1e-3)
    columns = {name: [record[name] for record in records[:2]] for name in records[0]}
    outputs = post_json(http, inputs=columns, signature_name="n_best")["outputs"]
    assert outputs.keys() == predictions[0].keys() and outputs["language"] == ["python"] * 2
    assert [codes[:2] for codes in outputs["code"]] == [
        [output.code, output.alternatives[0].code] for output in expected_outputs[:2]
    ]


def test_extra_key_in_complete_inputs_is_ignored(http, records, expected_outputs):
    inputs = {name: [value] for name, value in records[0].items()} | {"extra": [1, 2, 3]}
    assert post_json(http, inputs=inputs)["outputs"]["code"] == [expected_outputs[0].code]
    assert post_json(http, inputs=dict.fromkeys(inputs, ()))["outputs"]["code"] == []


def test_records_are_parsed_leniently_and_fail_independently(http, records, expected_outputs):
    record = next(record for record in records if not record["note"])
    name = {"b64": base64.b64encode(record["name"].encode()).decode()}
    lenient_record = {"NAME": name, " Limit": int(record["limit"])}
    instances = [lenient_record, OVERSIZED_RECORD, lenient_record | {"note": None}]
    first, oversized, last = post_json(http, instances=instances)["predictions"]
    assert first["code"] == last["code"] == expected_outputs[records.index(record)].code
    assert "'note'" in oversized["error"] and not first["error"]
    assert (oversized["code"], oversized["complete"]) == ("", False)


def test_explain_returns_the_provenance_of_the_python_api(http, transformer_model, records):
    response = post_json(http, "explain", instances=[records[0], OVERSIZED_RECORD])
    explanation, rejected = response["explanations"]
    expected = transformer_model.explain(records[:1])[0].to_dict()
    assert explanation.keys() == expected.keys() - {"attention"}
    assert (explanation["code"], explanation["record"]) == (expected["code"], expected["record"])
    for span, expected_span in zip(explanation["spans"], expected["spans"], strict=True):
        assert span == pytest.approx(expected_span, abs=1e-3)
    assert any(span["field"] == "limit" for span in explanation["spans"])
    assert "'note'" in rejected["error"] and rejected["spans"] == []


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "not valid JSON"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        ([], "either 'instances' or 'inputs'"),
        ({"instances": [], "inputs": {}}, "either 'instances' or 'inputs'"),
        ({"instances": {}}, "must be a list"),
        ({"instances": []}, "one or more records"),
        ({"instances": ["a"]}, "record 1: expected an object"),
        ({"instances": [{}, {"nmae": "a"}]}, "record 2: unknown field 'nmae'; did you mean 'name'"),
        ({"inputs": {"nmae": "a", "limit": "1", "note": ""}}, "unknown field 'nmae'"),
        ({"instances": [{"\ud800" * 999: "a"}]}, "unknown field"),
        ({"instances": [{"name": "a", "Name": "b"}]}, "twice"),
        ({"instances": [{"name": {"a": 1}}]}, "field 'name': expected text"),
        ({"instances": [{"name": "\ud800"}]}, "not valid Unicode"),
        ({"instances": [{"name": {"b64": 1}}]}, "base64"),
        ({"instances": [{"name": {"b64": "/w=="}}]}, "UTF-8"),
        ({"instances": [{}] * (MAX_REQUEST_RECORDS + 1)}, "over the limit of 256"),
        ({"inputs": {"name": [""] * (MAX_REQUEST_RECORDS + 1)}}, "over the limit of 256"),
        ({"inputs": {"name": ["a"], "note": []}}, "same length"),
        ({"instances": [{}], "signature_name": "nbest"}, "did you mean 'n_best'"),
        ({"instances": [{}], "signature_name": []}, "must be a string"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_request_gets_400(http, body, message):
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = http.post(f"{MODEL_PATH}:predict", content=content)
    assert response.status_code == 400 and message in response.json()["error"]


@pytest.mark.parametrize(
    ("method", "path", "status_code"),
    [
        ("GET", "/v1/models/flag", 404),
        ("GET", f"{MODEL_PATH}/versions/9", 404),
        ("GET", "/v2", 404),
        ("GET", "/v1/other", 400),
        ("GET", "/v1/models", 400),
        ("GET", f"{MODEL_PATH}/", 400),
        ("GET", f"{MODEL_PATH}/versions/latest", 400),
        ("GET", f"{MODEL_PATH}:predict", 400),
        ("POST", f"{MODEL_PATH}:generate", 400),
        ("DELETE", MODEL_PATH, 400),
    ],
)
def test_invalid_route_gets_the_status_of_tf_serving(http, method, path, status_code):
    response = http.request(method, path)
    assert (response.status_code, list(response.json())) == (status_code, ["error"])


def test_oversized_body_is_rejected_before_it_is_sent(http):
    connection = HTTPConnection(http.base_url.host, http.base_url.port, timeout=20)
    connection.request("POST", f"{MODEL_PATH}:predict", headers={"Content-Length": str(2**40)})
    assert b"over the limit" in connection.getresponse().read()
    connection.close()
    chunked = http.post(f"{MODEL_PATH}:predict", content=iter([b" " * MAX_REQUEST_BYTES, b" "]))
    assert chunked.status_code == 400 and "over the limit" in chunked.text


def test_cross_site_requests_are_rejected(http, server_url, records):
    for name, value, status_code in [
        ("Host", "localhost:1", 200),
        ("Host", "[::1]:1", 200),
        ("Origin", server_url, 200),
        ("Host", "localhost.example", 403),
        ("Origin", "http://site.example", 403),
        ("Origin", "http://127.0.0.1:1", 403),
        ("Origin", "null", 403),
    ]:
        body = {"instances": records[:1]}
        response = http.post(f"{MODEL_PATH}:predict", json=body, headers={name: value})
        assert response.status_code == status_code, value


def test_concurrent_requests_get_their_own_outputs(http, records, expected_outputs):
    with ThreadPoolExecutor(16) as pool:
        responses = list(pool.map(lambda record: post_json(http, instances=[record]), records))
    codes = [response["predictions"][0]["code"] for response in responses]
    assert codes == [output.code for output in expected_outputs]


def test_playground(page, server_url, transformer_model, records, expected_outputs):
    field_names = transformer_model.schema.names

    def read_form():
        return {name: page.input_value(f"[name={name}]") for name in field_names}

    def submit_form(record):
        assert "default-src 'none'" in page.goto(server_url).headers["content-security-policy"]
        assert read_form() == {"name": "example name", "limit": "1", "note": "example note"}
        for name in field_names:
            page.fill(f"[name={name}]", record[name])
        page.get_by_role("button").click()
        page.wait_for_selector("pre.output, [role=alert]")

    page.set_default_timeout(120_000)
    submit_form(records[0])
    assert page.text_content("pre.output") == expected_outputs[0].code
    assert page.text_content("pre.output [title^='limit (']") == records[0]["limit"]
    assert page.text_content("pre.alternative") == expected_outputs[0].alternatives[0].code
    submit_form(OVERSIZED_RECORD)
    assert "over the limit" in page.inner_text("[role=alert]")
    injection_record = {"name": f"\n{INJECTION}\né", "limit": INJECTION, "note": ""}
    submit_form(injection_record)
    assert read_form() == injection_record


def test_model_with_the_fields_of_a_zoo_model_opens_on_its_example():
    record = create_example_record(lpn_tf.load("hearthstone").schema)
    assert (record["name"], record["cost"], record["durability"]) == ("Ember Drake", "5", "")
