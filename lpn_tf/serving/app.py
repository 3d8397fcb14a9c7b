"""The routes of the REST API and of the playground."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import parse_qsl

import anyio
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from lpn_tf.core.errors import LpnError
from lpn_tf.core.outputs import Explanation
from lpn_tf.core.schema import MAX_FIELDS, format_unknown_name
from lpn_tf.inference.export_layout import N_BEST_SIGNATURE
from lpn_tf.pages import render
from lpn_tf.serving.example_record import create_example_record
from lpn_tf.serving.protocol import MAX_REQUEST_BYTES, PredictRequest, is_loopback_host
from lpn_tf.serving.scheduler import Scheduler

_BODY_TIMEOUT_SECONDS = 30
_MODEL_PATH = re.compile(
    r"models/(?P<name>[^/:]+)(?:/versions/0*(?P<version>0|[1-9][0-9]*))?(?P<suffix>[/:]\w+)?"
)
"""The part of a URL's path after /v1/."""
_HTTP_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
_PAGE_HEADERS = {
    "Content-Security-Policy": f"{render.CONTENT_SECURITY_POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def build_app(scheduler: Scheduler, *, loopback_only: bool = True) -> Starlette:
    """Return an ASGI application. With `loopback_only`, `Host` must be a loopback host."""
    handlers = _Handlers(scheduler)
    return Starlette(
        routes=[
            Route("/", handlers.handle_playground, methods=["GET", "POST"]),
            Route("/v1/{path:path}", handlers.dispatch_api_request, methods=_HTTP_METHODS),
        ],
        middleware=[Middleware(_reject_cross_site_requests, loopback_only=loopback_only)],
        exception_handlers=dict.fromkeys((LpnError, HTTPException), _handle_error),
    )


class _Handlers:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._servable = scheduler, scheduler.servable
        self._example_record = create_example_record(self._servable.schema)
        self._api_handlers = {
            ("GET", None): self._get_status,
            ("GET", "/metadata"): self._get_metadata,
            ("POST", ":predict"): self._predict,
            ("POST", ":explain"): self._explain,
        }

    async def dispatch_api_request(self, request: Request) -> Response:
        """As in TF Serving, an unknown route gets 400, and an unknown model or version 404."""
        match = _MODEL_PATH.fullmatch(request.path_params["path"])
        if not match or not (handler := self._api_handlers.get((request.method, match["suffix"]))):
            raise LpnError(f"malformed request: {request.method} {request.scope['path']!r}")
        name, version = self._servable.name, str(self._servable.version)
        if match["name"] != name:
            raise HTTPException(404, format_unknown_name("model", match["name"], [name]))
        if match["version"] not in (None, version):
            raise HTTPException(404, f"unknown version {match['version']}; use {version}")
        return JSONResponse(await handler(request))

    async def handle_playground(self, request: Request) -> Response:
        if request.method != "POST":
            return self._render_playground(self._example_record)
        async with self._accept_request(request) as body:
            record = _parse_form(body)
            try:
                values = self._servable.schema.values(record)
            except LpnError as error:
                return self._render_playground(record, error=str(error))
            (explanation,) = [e async for e in self._scheduler.explain([values], N_BEST_SIGNATURE)]
        return await anyio.to_thread.run_sync(
            self._render_playground, record, explanation, explanation.output.error
        )

    async def _get_status(self, _: Request) -> dict[str, Any]:
        status = {"error_code": "OK", "error_message": ""}
        state = {"version": str(self._servable.version), "state": "AVAILABLE", "status": status}
        return {"model_version_status": [state]}

    async def _get_metadata(self, _: Request) -> dict[str, Any]:
        servable = self._servable
        model_spec = {"name": servable.name, "signature_name": "", "version": str(servable.version)}
        metadata = {
            "signature_def": {"signature_def": servable.signatures},
            "lpn_tf": {"target": servable.schema.target, "ignored": servable.schema.ignored},
        }
        return {"model_spec": model_spec, "metadata": metadata}

    async def _predict(self, request: Request) -> dict[str, Any]:
        async with self._accept_request(request) as body:
            parsed = await self._parse_body(body)
            predictions = await self._scheduler.predict(parsed.records, parsed.signature)
        return parsed.format_response(predictions)

    async def _explain(self, request: Request) -> dict[str, Any]:
        async with self._accept_request(request) as body:
            parsed = await self._parse_body(body)
            explanations = self._scheduler.explain(parsed.records, parsed.signature)
            # The attention matrix is left out: it has symbols × tokens values for each record.
            return {
                "explanations": [
                    {key: value for key, value in item.to_dict().items() if key != "attention"}
                    async for item in explanations
                ]
            }

    async def _parse_body(self, body: bytes) -> PredictRequest:
        return await anyio.to_thread.run_sync(PredictRequest.from_json, body, self._servable.schema)

    @asynccontextmanager
    async def _accept_request(self, request: Request) -> AsyncIterator[bytes]:
        """Admit `request` and yield its body. Cancel the block if the client disconnects."""
        _validate_body_size(int(request.headers.get("content-length", 0)))
        with self._scheduler.admit_request() as cancel_scope:
            body = await _read_body(request)
            # After the body, the only ASGI message is http.disconnect.
            disconnect = asyncio.ensure_future(request.receive())
            disconnect.add_done_callback(lambda _: cancel_scope.cancel())
            try:
                yield body
            finally:
                disconnect.cancel()

    def _render_playground(
        self, record: Mapping[str, str], explanation: Explanation | None = None, error: str = ""
    ) -> Response:
        servable = self._servable
        page = render.render_playground(
            servable.name, servable.version, servable.schema, record, explanation, error
        )
        return HTMLResponse(page, 400 if error else 200, _PAGE_HEADERS)


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    try:
        with anyio.fail_after(_BODY_TIMEOUT_SECONDS):
            async for chunk in request.stream():
                _validate_body_size(len(body) + len(chunk))
                body += chunk
    except TimeoutError, ClientDisconnect:
        raise LpnError(f"the body did not arrive within {_BODY_TIMEOUT_SECONDS} seconds") from None
    return bytes(body)


def _validate_body_size(byte_count: int) -> None:
    if byte_count > MAX_REQUEST_BYTES:
        raise LpnError(f"the request is over the limit of {MAX_REQUEST_BYTES:,} bytes")


def _parse_form(body: bytes) -> dict[str, str]:
    try:
        pairs = parse_qsl(body.decode(errors="replace"), max_num_fields=MAX_FIELDS)
    except ValueError:
        raise LpnError(f"the form has more than {MAX_FIELDS} fields") from None
    # A browser sends each line break as CRLF.
    return {name: value.replace("\r\n", "\n") for name, value in pairs}


def _reject_cross_site_requests(app: ASGIApp, loopback_only: bool) -> ASGIApp:
    """Middleware that rejects a foreign `Origin`, and a foreign `Host` (DNS rebinding)."""

    async def validate_headers(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Request(scope).headers
        host, origin = headers.get("host", ""), headers.get("origin")
        respond = app
        if loopback_only and not is_loopback_host(re.sub(r":\d+$", "", host)):
            respond = _create_error_response(403, f"Host must be a loopback host, not {host!r}")
        elif origin not in (None, f"http://{host}", f"https://{host}"):
            respond = _create_error_response(403, f"Origin must be this server, not {origin!r}")
        await respond(scope, receive, send)

    return validate_headers


async def _handle_error(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _create_error_response(error.status_code, error.detail, error.headers)
    return _create_error_response(400, str(error))


def _create_error_response(
    status_code: int, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    # A message may quote the request, which may be long.
    truncated = message if len(message) <= 600 else f"{message[:300]}...{message[-300:]}"
    return JSONResponse({"error": truncated}, status_code, headers)
