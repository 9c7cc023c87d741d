"""Routes that submit, show and steer sweeps."""

import asyncio
import time
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Header, Query
from fastapi.concurrency import run_in_threadpool

from ...sweeps.protocol import RunStatus, Stage
from ...sweeps.results import ACTIVE_STATES, State
from ...sweeps.spec.document import to_yaml
from ...sweeps.spec.sweep import Extension, Spec
from ..ownership import require_owner
from ..schemas import Checked, Event, Page, Provenance, RunRecord, Sweep
from ..sweeps import actions, views
from .access import Service, User
from .bodies import body_of, described

router = APIRouter(prefix="/sweeps", tags=["Sweeps"])

Offset = Annotated[int, Query(ge=0, lt=2**31)]
Index = Annotated[int | None, Query(ge=0, lt=2**31)]


def _require_own_sweep(context: Service, user: User, sweep_id: str) -> None:
    with context.database.read() as session:
        require_owner(user, actions.get(session, sweep_id).owner, f"sweep {sweep_id}")


OWNER_ONLY = Depends(_require_own_sweep)


@router.post("", status_code=201, openapi_extra=described(Spec))
def submit(
    context: Service,
    user: User,
    spec: Annotated[Spec, body_of(Spec)],
    idempotency_key: Annotated[str | None, Header(max_length=200)] = None,
) -> Sweep:
    """Queue a sweep. Sent again with the same Idempotency-Key, it returns the first; with another spec, 422."""
    return views.sweep(context, actions.submit(context, spec, user.name, idempotency_key))


@router.post("/check", openapi_extra=described(Spec))
def check(context: Service, spec: Annotated[Spec, body_of(Spec)]) -> Checked:
    """Resolve a spec without training anything."""
    plan = actions.make_plan(context, spec)
    checked = Checked(
        runs=plan.expected_runs, estimated=plan.is_adaptive, spec=spec.given(), yaml=to_yaml(spec.given()), plan=plan
    )
    return views.without_repeated_columns(checked)


@router.get("")
def list_sweeps(
    context: Service,
    search: Annotated[str, Query(max_length=200)] = "",
    state: State | None = None,
    schedule: str | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    offset: Offset = 0,
) -> Page[Sweep]:
    """Sweeps, newest first. `search` looks in names, owners and ids."""
    return views.sweep_page(context, limit, offset, search, state, schedule)


@router.get("/{sweep_id}")
async def show(context: Service, sweep_id: str, wait: Annotated[float, Query(ge=0, le=5)] = 0) -> Sweep:
    """State and progress. With `wait`, it answers when the sweep ends or after that many seconds."""
    deadline = time.monotonic() + wait
    while True:
        ended_before = context.sweeps_ended
        sweep = await run_in_threadpool(views.sweep, context, sweep_id)
        if sweep.state not in ACTIVE_STATES or time.monotonic() >= deadline:
            return sweep
        while context.sweeps_ended == ended_before and time.monotonic() < deadline:
            await asyncio.sleep(0.005)


@router.get("/{sweep_id}/spec")
def provenance(context: Service, sweep_id: str) -> Provenance:
    """The spec as given and as resolved, with the versions and hardware that trained it."""
    return views.without_repeated_columns(views.provenance(context, sweep_id))


@router.get("/{sweep_id}/runs")
def runs(
    context: Service,
    sweep_id: str,
    method: Index = None,
    lr: Annotated[float | None, Query(gt=0, allow_inf_nan=False)] = None,
    seed: Index = None,
    status: RunStatus | None = None,
    stage: Stage | None = None,
    curves: bool = False,
    limit: Annotated[int, Query(ge=1, le=5000)] = 100,
    offset: Offset = 0,
) -> Page[RunRecord]:
    """Runs, in the order in which they were planned. `method` is a method's `index` in the results."""
    return views.run_page(
        context, sweep_id, limit, offset, curves, method=method, lr=lr, seed=seed, status=status, stage=stage
    )


@router.get("/{sweep_id}/events")
def events(
    context: Service, sweep_id: str, after: Offset = 0, limit: Annotated[int, Query(ge=1, le=1000)] = 200
) -> list[Event]:
    """What has happened to the sweep, after the event with the id `after`."""
    return views.events(context, sweep_id, after, limit)


@router.post("/{sweep_id}/extend", dependencies=[OWNER_ONLY], openapi_extra=described(Extension))
def extend(context: Service, user: User, sweep_id: str, extension: Annotated[Extension, body_of(Extension)]) -> Sweep:
    """Add seeds, step sizes or methods. Only what is new is trained."""
    actions.extend(context, sweep_id, extension, user.name)
    return views.sweep(context, sweep_id)


@router.post("/{sweep_id}/{action}", dependencies=[OWNER_ONLY])
def act(context: Service, user: User, sweep_id: str, action: Literal["cancel", "pause", "resume", "retry"]) -> Sweep:
    """Cancel, pause or resume a sweep, or retry its failed and cancelled runs."""
    actions.act(context, sweep_id, action, user.name)
    return views.sweep(context, sweep_id)


@router.delete("/{sweep_id}", status_code=204, dependencies=[OWNER_ONLY])
def delete(context: Service, user: User, sweep_id: str) -> None:
    """Delete a sweep and its runs, unless it is a baseline. Sweeps that reused them keep their own copies."""
    actions.remove(context, sweep_id, user.name)
