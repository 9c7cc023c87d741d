"""The FastAPI application: its routes, and the one place where errors become HTTP."""

import logging
import time
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic.json_schema import models_json_schema
from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...sweeps.errors import InputError, Mistake
from ..context import Context
from ..errors import Refusal
from ..metrics import Metrics
from ..schemas import Failure
from ..web import pages, rendering, schedule_pages, signin, sweep_pages
from . import catalog, operations, results, schedules, sweeps
from .access import SIGNED_IN
from .bodies import DOCUMENTS

PREFIX = "/api/v1"
_HEADERS = {"X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer", "Cache-Control": "no-store"}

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
    app.state.context, app.state.metrics = context, Metrics(context)
    failures: dict[int | str, dict[str, Any]] = {code: {"model": Failure} for code in (422, "4XX")}
    for module in (sweeps, results, catalog, schedules, operations):
        app.include_router(module.router, prefix=PREFIX, dependencies=[SIGNED_IN], responses=failures)
    app.include_router(operations.root_router)
    if not context.is_private:
        app.include_router(signin.router, include_in_schema=False)
        for page_module in (pages, sweep_pages, schedule_pages):
            app.include_router(page_module.router, dependencies=[SIGNED_IN], include_in_schema=False)
    expected = (InputError, Refusal, RequestValidationError, HTTPException, ClientDisconnect)
    for kind in (*expected, OperationalError, InterfaceError, PoolTimeoutError, OSError):
        app.add_exception_handler(kind, _answer_error)
    app.add_middleware(_Envelope, metrics=app.state.metrics)
    return app


def _answer_error(request: Request, error: Exception) -> Response:
    headers: Mapping[str, str] | None = None
    if isinstance(error, RequestValidationError):
        error = InputError.from_validation([each | {"loc": each["loc"][1:]} for each in error.errors()])
    if isinstance(error, InputError):
        status, mistakes = 422, error.mistakes
    else:
        if isinstance(error, Refusal):
            status, message = error.status, str(error)
        elif isinstance(error, HTTPException):
            status, message, headers = error.status_code, error.detail, error.headers
        elif isinstance(error, ClientDisconnect):
            status, message = 400, "the request was cut short"
        else:
            cause = str(getattr(error, "strerror", None) or getattr(error, "orig", error)).partition("\n")[0]
            log.error("%s %s could not use storage: %s", request.method, request.url.path, cause)
            is_full = any(words in cause.lower() for words in ("is full", "no space"))
            status, message = (
                (507, "the service's disk is full") if is_full else (503, "the service's storage is not available")
            )
            message, headers = f"{message}; nothing was lost, so try again later", {"Retry-After": "2"}
        mistakes = [Mistake(field="", message=message)]
    if (
        request.method == "GET"
        and not request.url.path.startswith(PREFIX)
        and "text/html" in request.headers.get("accept", "")
    ):
        return rendering.error_page(request, status, mistakes)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else headers
    return JSONResponse(Failure(detail=mistakes).model_dump(), status, headers)


class _Envelope:
    """Times each request, adds the safe headers, and turns away NUL, which PostgreSQL cannot even search for."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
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
