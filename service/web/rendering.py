"""Templates, and what they may call."""

import secrets
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ...sweeps import change_tables, result_tables, wording
from ...sweeps.charts import style
from ...sweeps.charts.transfer import transfer_sections
from ...sweeps.errors import Mistake
from ...sweeps.grid_tables import grid_tables
from ...sweeps.plan import describe_axes, describe_value
from ...sweeps.results import ACTIVE_STATES
from ...sweeps.snippets import snippet
from ..ownership import may_change
from ..schemas import Caller

STATIC = Path(__file__).parent / "static"


@cache
def templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "number": wording.number,
        "duration": wording.duration,
        "axes": describe_axes,
        "value": describe_value,
        "thousands": "{:,}".format,
    }
    environment.globals |= {
        "wording": wording,
        "result_tables": result_tables,
        "change_tables": change_tables,
        "grid_tables": grid_tables,
        "transfer_sections": transfer_sections,
        "snippet": snippet,
        "may_change": may_change,
        "looks": style.looks,
        "themes": {"light": style.theme(), "dark": style.theme(dark=True)},
        "static_text": lambda name: (STATIC / name).read_text(encoding="utf-8"),
        "ACTIVE_STATES": ACTIVE_STATES,
    }
    return environment


def policy(nonce: str) -> str:
    """Only our own scripts run, and nothing is fetched from another host. Vega sets styles inline."""
    return (
        f"default-src 'self'; script-src 'nonce-{nonce}'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "base-uri 'none'; form-action 'self'"
    )


def page(request: Request, template: str, user: Caller | None, status: int = 200, /, **values: Any) -> Response:
    nonce, can_change = secrets.token_urlsafe(16), bool(user and user.role != "viewer")
    html = (
        templates()
        .get_template(template)
        .render(request=request, user=user, can_change=can_change, nonce=nonce, **values)
    )
    return HTMLResponse(html, status, {"Content-Security-Policy": f"{policy(nonce)}; frame-ancestors 'none'"})


def error_page(request: Request, status: int, mistakes: list[Mistake]) -> Response:
    if status == 401:
        wanted = request.url.path + f"?{request.url.query}" * bool(request.url.query)
        return RedirectResponse(f"/login?{urlencode({'next': wanted})}", 303)
    return page(request, "error.html", None, status, code=status, mistakes=mistakes)
