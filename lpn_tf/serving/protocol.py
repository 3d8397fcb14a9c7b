"""The JSON of TF Serving's REST API and its size limits, shared by the server and the client."""

import base64
import ipaddress
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lpn_tf.core.errors import LpnError
from lpn_tf.core.outputs import Output
from lpn_tf.core.schema import Schema, Values, flatten_record, format_unknown_name
from lpn_tf.core.value_formatting import format_value
from lpn_tf.data.readers.json_formats import JSON_DECODER
from lpn_tf.inference.export_layout import DEFAULT_SIGNATURE, SIGNATURES

MAX_REQUEST_BYTES = 2 * 2**20
MAX_REQUEST_RECORDS = 256

CANDIDATE_OUTPUTS = ("code", "log_prob", "confidence", "complete")
"""The outputs that have a beam axis in the `n_best` signature."""
REQUIRED_OUTPUTS = (*CANDIDATE_OUTPUTS, "error")
OPTIONAL_OUTPUTS = ("warnings", "language")
"""The outputs that exports of formats 4 and 8 lack."""

type Prediction = dict[str, Any]
"""A signature's outputs for one record, as JSON values."""


@dataclass(frozen=True)
class PredictRequest:
    """The body of a `:predict` or `:explain` request."""

    signature: str
    records: list[Values]
    is_columnar: bool

    @classmethod
    def from_json(cls, body: bytes, schema: Schema) -> PredictRequest:
        """Parse and validate a request's body."""
        try:
            data = JSON_DECODER.decode(body.decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise LpnError(f"the request is not valid JSON: {error}") from None
        if not isinstance(data, dict) or ("instances" in data) == ("inputs" in data):
            raise LpnError("the request must be an object with either 'instances' or 'inputs'")
        signature = data.get("signature_name", "")
        if not isinstance(signature, str):
            raise LpnError("'signature_name' must be a string")
        if signature not in ("", *SIGNATURES):
            raise LpnError(format_unknown_name("signature", signature, SIGNATURES))
        is_columnar = "inputs" in data
        rows = _transpose_inputs(data["inputs"], schema) if is_columnar else data["instances"]
        if not isinstance(rows, list) or not (rows or is_columnar):
            raise LpnError("'instances' must be a list of one or more records")
        _validate_record_count(len(rows))
        records = [_parse_record(row, schema, f"record {n}") for n, row in enumerate(rows, 1)]
        return cls(signature or DEFAULT_SIGNATURE, records, is_columnar)

    def format_response(self, predictions: Sequence[Prediction]) -> dict[str, Any]:
        """Return the response's body, in row or columnar format like the request."""
        if not self.is_columnar:
            return {"predictions": predictions}
        keys = (*REQUIRED_OUTPUTS, *OPTIONAL_OUTPUTS, "valid_syntax")
        return {"outputs": {key: [row[key] for row in predictions] for key in keys}}


def parse_prediction(prediction: Prediction, n_best: int) -> Output:
    """Convert a prediction of either signature to an `Output` with up to `n_best` candidates."""
    if prediction["error"]:
        return Output.from_error(prediction["error"])
    best, *rest = _parse_candidates(prediction, n_best)
    # A search that finds too few candidates pads the beam with empty, incomplete ones.
    return replace(best, alternatives=tuple(c for c in rest if c.code or c.complete))


def add_syntax_check(prediction: Prediction) -> Prediction:
    """Return `prediction` with `valid_syntax`, and with confidence 0 where that is false."""
    candidates = _parse_candidates(prediction, None)
    columns: dict[str, list[Any]] = {
        "confidence": [candidate.confidence for candidate in candidates],
        "valid_syntax": [None if prediction["error"] else c.valid_syntax for c in candidates],
    }
    has_beam_axis = isinstance(prediction["code"], list)
    return prediction | {k: column if has_beam_axis else column[0] for k, column in columns.items()}


def is_loopback_host(host: str) -> bool:
    """Return whether a host name or an address can only refer to this machine."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def _parse_candidates(prediction: Prediction, max_count: int | None) -> list[Output]:
    warnings = tuple(filter(None, prediction.get("warnings", "").split("\n")))
    language = prediction.get("language", "text")
    columns = (_as_list(prediction[key])[:max_count] for key in CANDIDATE_OUTPUTS)
    return [
        Output(code, log_prob, confidence, complete, warnings=warnings).with_syntax_check(language)
        for code, log_prob, confidence, complete in zip(*columns, strict=True)
    ]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _transpose_inputs(inputs: Any, schema: Schema) -> list[dict[str, Any]]:
    """Convert the columns of `inputs` to rows."""
    named_inputs = _name_inputs(inputs, schema, "'inputs'")
    # As in TF Serving, extra keys are ignored only if no input is missing. Otherwise an extra key
    # may be a misspelt field, which must not be read as an absent one.
    names = schema.names if named_inputs.keys() >= set(schema.names) else named_inputs
    columns = {name: _as_list(named_inputs[name]) for name in names}
    lengths = set(map(len, columns.values()))
    if len(lengths) != 1:
        raise LpnError("'inputs' must hold one or more lists, all of the same length")
    _validate_record_count(*lengths)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _validate_record_count(record_count: int) -> None:
    if record_count > MAX_REQUEST_RECORDS:
        raise LpnError(
            f"the request has {record_count:,} records, over the limit of {MAX_REQUEST_RECORDS:,}"
        )


def _name_inputs(item: Any, schema: Schema, location: str) -> Mapping[str, Any]:
    """Return `item` by field name. A model with one field also accepts a bare value."""
    if isinstance(item, dict) and not (_is_base64_object(item) and "b64" not in schema.names):
        return item
    if len(schema.names) > 1:
        raise LpnError(f"{location}: expected an object that maps field names to values")
    return {schema.names[0]: item}


def _parse_record(item: Any, schema: Schema, location: str) -> Values:
    record = dict(flatten_record(_name_inputs(item, schema, location), schema.columns))
    # Only the names go through the schema: the graph reports an oversized record in its own row.
    keys = schema.values({k: None if v is None else k for k, v in record.items()}, location)
    return tuple(
        _parse_value(record[key], f"{location}, field {key!r}") if key else "" for key in keys
    )


def _parse_value(value: Any, location: str) -> str:
    if not _is_base64_object(value):
        return format_value(value, location)
    try:
        return base64.b64decode(value["b64"], validate=True).decode()
    except ValueError, TypeError:
        raise LpnError(f"{location}: 'b64' must be UTF-8 text in base64") from None


def _is_base64_object(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"b64"}
