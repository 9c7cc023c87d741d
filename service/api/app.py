"""The FastAPI application: its routes, and the one place where errors become HTTP."""

import logging
import time
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic.json_schema import models_json_schema
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...sweeps.errors import InputError, Mistake
from ...workers.bounded import Busy, OverCap
from ..context import Context
from ..db.database import DATABASE_AWAY, cause_of
from ..errors import Refusal
from ..schemas import Failure
from ..web import import_page, pages, rendering, schedule_pages, signin, sweep_pages, transfer_page
from . import answers, data, imports, offerings, operations, predictions, schedules, sweeps, weights
from .access import SIGNED_IN
from .bodies import DOCUMENTS
from .prometheus import Monitor

PREFIX = "/api/v1"
_HEADERS = {"X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer", "Cache-Control": "no-store"}
_STATUS_OF_INPUT_ERROR: dict[type, int] = {OverCap: 413, Busy: 429}
_ERROR_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}

log = logging.getLogger(__name__)


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        bodies = [(each, "validation") for each in sorted(DOCUMENTS, key=str)]
        _, schemas = models_json_schema(bodies, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]
        document["components"]["schemas"] = schemas["$defs"] | document["components"]["schemas"]
        return document


def create_app(context: Context) -> FastAPI:
    app = _App(title="stepsweep", version=version("stepsweep"), openapi_url=None)
    app.state.context, app.state.metrics = context, Monitor(context)
    failures: dict[int | str, dict[str, Any]] = {code: {"model": Failure} for code in (422, "4XX")}
    # `imports` is first, since its paths would otherwise be read as a sweep's id.
    for module in (imports, sweeps, answers, predictions, weights, offerings, data, schedules, operations):
        app.include_router(module.router, prefix=PREFIX, dependencies=[SIGNED_IN], responses=failures)
    app.include_router(operations.root_router)
    if not context.is_private:
        app.include_router(signin.router, include_in_schema=False)
        for page_module in (pages, import_page, sweep_pages, transfer_page, schedule_pages):
            app.include_router(page_module.router, dependencies=[SIGNED_IN], include_in_schema=False)
    expected = (InputError, Refusal, RequestValidationError, HTTPException, ClientDisconnect)
    for kind in (*expected, *DATABASE_AWAY, OSError):
        app.add_exception_handler(kind, _answer_error)
    app.add_middleware(_Envelope, metrics=app.state.metrics)
    return app


def _answer_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = InputError.from_validation([each | {"loc": each["loc"][1:]} for each in error.errors()])
    if isinstance(error, InputError):
        status, mistakes = _STATUS_OF_INPUT_ERROR.get(type(error), 422), error.mistakes
    else:
        status, message = _status_and_message(error)
        mistakes = [Mistake(field="", message=message)]
    wants_page = request.method == "GET" and "text/html" in request.headers.get("accept", "")
    if wants_page and not request.url.path.startswith(PREFIX):
        return rendering.error_page(request, status, mistakes)
    headers = getattr(error, "headers", None) or _ERROR_HEADERS.get(status)
    return JSONResponse(Failure(detail=mistakes).model_dump(), status, headers)


def _status_and_message(error: Exception) -> tuple[int, str]:
    if isinstance(error, Refusal):
        return error.status, str(error)
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, ClientDisconnect):
        return 400, "the request was cut short"
    log.error("A request could not use storage: %s", cause := cause_of(error))
    if any(words in cause.lower() for words in ("is full", "no space")):
        return 507, "the service's disk is full; nothing was lost, so try again later"
    return 503, "the service's storage is not available; nothing was lost, so try again later"


class _Envelope:
    """Times each request, adds the safe headers, and turns away NUL, which PostgreSQL cannot even search for."""

    def __init__(self, app: ASGIApp, metrics: Monitor) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.monotonic()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                method = scope["method"] if scope["method"] in ("GET", "POST", "PATCH", "DELETE") else "other"
                self._metrics.requests.labels(method, message["status"]).observe(time.monotonic() - began)
            await send(message)

        app = self._app
        if scope["type"] == "http" and ("\0" in scope["path"] or b"%00" in scope["query_string"]):
            app = JSONResponse(Failure(detail=[Mistake(field="", message="the address holds a NUL")]).model_dump(), 422)
        await app(scope, receive, send_with_headers)
