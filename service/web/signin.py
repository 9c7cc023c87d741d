"""Signing in. The link's token follows a `#`, which a browser never sends, so it reaches no log."""

from typing import Annotated

from fastapi import APIRouter, Depends, Header, Request, Response

from ..api import tokens
from ..api.access import Service, cookie_name, require_page_header
from .rendering import page

COOKIE_DAYS = 30

router = APIRouter(prefix="/login")


@router.get("")
def form(request: Request) -> Response:
    return page(request, "login.html", None)


@router.post("", status_code=204, dependencies=[Depends(require_page_header)])
def sign_in(
    context: Service, request: Request, response: Response, authorization: Annotated[str, Header()] = ""
) -> None:
    token = authorization.removeprefix("Bearer").strip()
    tokens.authenticate(context, token)
    is_https = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    response.set_cookie(
        cookie_name(request), token, COOKIE_DAYS * 86400, httponly=True, samesite="strict", secure=is_https
    )


@router.delete("", status_code=204, dependencies=[Depends(require_page_header)])
def sign_out(request: Request, response: Response) -> None:
    response.delete_cookie(cookie_name(request), httponly=True, samesite="strict")
