"""Who is asking, and what they may do."""

from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from ..context import Context
from ..errors import Forbidden
from ..schemas import Caller
from . import tokens

# Another site's page cannot add a header to a request, not even from another port of this host.
PAGE_HEADER = "Stepsweep-Page"


async def _context(request: Request) -> Context:
    return request.app.state.context


Service = Annotated[Context, Depends(_context)]


def cookie_name(request: Request) -> str:
    """Browsers share cookies between ports, and two services may run on one host."""
    return f"stepsweep-{request.url.port or 0}"


def require_page_header(request: Request) -> None:
    if PAGE_HEADER not in request.headers:
        raise Forbidden("a browser's sign-in works only from the dashboard's own pages")


def _caller(
    request: Request,
    context: Service,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> Caller:
    caller = tokens.authenticate(context, bearer.credentials if bearer else request.cookies.get(cookie_name(request)))
    if request.method not in ("GET", "HEAD"):
        if not bearer:
            require_page_header(request)
        if caller.role == "viewer":
            raise Forbidden("this token is read-only")
    return caller


SIGNED_IN = Depends(_caller)
User = Annotated[Caller, SIGNED_IN]


async def _operator(caller: User) -> None:
    if caller.role != "operator":
        raise Forbidden("only the operator's token can manage tokens")


OPERATOR_ONLY = Depends(_operator)
