"""A client for a model behind TF Serving's REST API. It does not need TensorFlow."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self
from urllib.parse import quote

import httpx

from lpn_tf.core.config import validate_count
from lpn_tf.core.errors import LpnError
from lpn_tf.core.outputs import Output
from lpn_tf.core.schema import Field, InvalidRecord, Schema, Values
from lpn_tf.data.sources import Data, read_records
from lpn_tf.inference.export_layout import (
    DEFAULT_SIGNATURE,
    N_BEST_SIGNATURE,
    REQUEST_TIMEOUT_SECONDS,
)
from lpn_tf.inference.model import stream_outputs
from lpn_tf.serving.protocol import is_loopback_host, parse_prediction

_BATCH_SIZE = 32
"""Records per request. They fit the server's limit even at the maximum size, fully escaped."""
_KEEP_ALIVE_SECONDS = 2
"""Shorter than servers keep an idle connection. With equal timeouts, a request can be reset."""


class Client:
    """Generates as `Model` does, on a server. Use it in a `with` block, or `close` it.

    Attributes:
        url: The model's address.
        schema: The model's fields, from the server's metadata.
    """

    def __init__(
        self, url: str, name: str | None = None, *, timeout: float = REQUEST_TIMEOUT_SECONDS
    ) -> None:
        """Connect to the model `name`, or to the one that `url` names after /v1/models/."""
        url = re.sub(r"(:predict|/metadata|/v1/models|/v1)?/*$", "", url.strip(), count=1)
        self.url = url if "://" in url else f"http://{url}"
        if "/v1/models/" not in self.url:
            if not name:
                raise LpnError("give the served model's name, or a URL with /v1/models/NAME")
            self.url += f"/v1/models/{quote(name, safe='')}"
        with self._wrap_http_errors():
            self._http = httpx.Client(
                timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
                limits=httpx.Limits(keepalive_expiry=_KEEP_ALIVE_SECONDS),
                # A proxy cannot reach this machine's loopback interface.
                trust_env=not is_loopback_host(httpx.URL(self.url).host),
            )
        try:
            self.schema = self._fetch_schema()
        except LpnError:
            self.close()
            raise

    def generate(self, records: Data, *, n_best: int = 1) -> list[Output]:
        """Return an output for each record. `n_best` can be at most the export's beam size."""
        return list(self.stream(read_records(records, self.schema), n_best=n_best))

    def stream(
        self, values: Iterable[Values | InvalidRecord], *, n_best: int = 1
    ) -> Iterator[Output]:
        """Like `generate`, for any number of rows from `schema.values`, in constant memory."""
        n_best = validate_count("n_best", n_best)
        return stream_outputs(values, lambda batch: self._predict_batch(batch, n_best), _BATCH_SIZE)

    def close(self) -> None:
        """Close the connection."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _fetch_schema(self) -> Schema:
        with self._wrap_http_errors():
            metadata = self._send_request("GET", "/metadata")["metadata"]
            inputs = metadata["signature_def"]["signature_def"][DEFAULT_SIGNATURE]["inputs"]
            # Only `lpn-tf serve` reports the training data's other columns.
            columns = metadata.get("lpn_tf", {"target": "code", "ignored": ()})
            fields = tuple(map(Field, sorted(inputs)))
            return Schema(fields, target=columns["target"], ignored=tuple(columns["ignored"]))

    def _predict_batch(self, batch: list[Values], n_best: int) -> list[Output]:
        body = {
            "signature_name": DEFAULT_SIGNATURE if n_best == 1 else N_BEST_SIGNATURE,
            "instances": [dict(zip(self.schema.names, values, strict=True)) for values in batch],
        }
        with self._wrap_http_errors():
            predictions = self._send_request("POST", ":predict", body)["predictions"]
            if n_best > 1 and (beam := len(predictions[0]["code"])) < n_best:
                raise LpnError(
                    f"{self.url} returns at most {beam} outputs; export it with --beam {n_best}"
                )
            return [parse_prediction(p, n_best) for p, _ in zip(predictions, batch, strict=True)]

    def _send_request(self, method: str, url_suffix: str, body: Any = None) -> Any:
        response = self._http.request(method, self.url + url_suffix, json=body)
        if response.is_success:
            return response.json()
        try:
            cause = " ".join(response.json()["error"].split())
        except ValueError, LookupError, TypeError, AttributeError:
            cause = response.reason_phrase
        cause = "".join(filter(str.isprintable, cause[:600]))
        raise LpnError(f"{self.url} returned {response.status_code}: {cause}")

    @contextmanager
    def _wrap_http_errors(self) -> Iterator[None]:
        """Convert a transport error or a malformed response to an `LpnError`."""
        try:
            yield
        except httpx.TimeoutException as error:
            raise LpnError(f"the request to {self.url} timed out") from error
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise LpnError(f"cannot reach {self.url}: {error}") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise LpnError(f"the response of {self.url} is not that of an lpn-tf export") from error
