"""Routes for those who run the service: tokens, workers, health and metrics."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from sqlalchemy import text

from .. import ownership
from ..schemas import Caller, Deletion, IssuedToken, NewToken, PausedSchedules, Token, Workers
from ..sweeps import views
from . import tokens
from .access import OPERATOR_ONLY, SIGNED_IN, Service, User
from .bodies import body_of, described

router = APIRouter(tags=["Operations"])
root_router = APIRouter(tags=["Operations"])


@router.get("/me")
def me(user: User) -> Caller:
    """Whose token this is."""
    return user


@router.get("/workers")
def workers(context: Service) -> Workers:
    """Nodes, what each worker is training, and the queue."""
    return views.workers(context)


@router.post("/tokens", status_code=201, dependencies=[OPERATOR_ONLY], openapi_extra=described(NewToken))
def create_token(context: Service, new: Annotated[NewToken, body_of(NewToken)]) -> IssuedToken:
    """Make a token. It is shown this once."""
    return tokens.create(context, new.name, "viewer" if new.read_only else "member")


@router.get("/tokens", dependencies=[OPERATOR_ONLY])
def list_tokens(context: Service) -> list[Token]:
    """The names and roles of all tokens."""
    return tokens.listed(context)


@router.delete("/tokens/{name:path}", dependencies=[OPERATOR_ONLY], response_model=PausedSchedules, responses={204: {}})
def revoke_token(context: Service, name: str) -> PausedSchedules | Response:
    """Revoke a token, and with it any browser's sign-in. If that pauses schedules of its own, the answer names them."""
    paused = tokens.revoke(context, name)
    return PausedSchedules(paused=paused) if paused else Response(status_code=204)


@router.get("/deletions")
def deletions(
    context: Service,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
) -> list[Deletion]:
    """Who deleted which sweep, schedule or data, newest first."""
    return ownership.deletions(context, limit, offset)


@root_router.get("/healthz")
async def is_alive() -> dict[str, str]:
    """The process answers. Needs no token."""
    return {"status": "ok"}


@root_router.get("/readyz")
def is_ready(context: Service) -> dict[str, str]:
    """The database answers too. Needs no token."""
    with context.database.read() as session:
        session.execute(text("SELECT 1"))
    return {"status": "ok"}


@root_router.get("/metrics", dependencies=[SIGNED_IN], response_class=Response)
def metrics(request: Request) -> Response:
    """For Prometheus."""
    return Response(generate_latest(request.app.state.metrics.registry), media_type=CONTENT_TYPE_LATEST)
