"""What users do to sweeps."""

import hashlib
import logging
import time
from typing import Any

from sqlalchemy import delete, func, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from ...sweeps.errors import InputError
from ...sweeps.plan import Plan
from ...sweeps.planning import resolve
from ...sweeps.results import ACTIVE_STATES
from ...sweeps.spec.sweep import Extension, Spec
from ..context import Context
from ..db.models import EventRow, RunRow, ScheduleRow, SweepRow
from ..dispatch import lease
from ..dispatch.loops import remove_run_folders
from ..dispatch.rounds import add_packs_again
from ..dispatch.sharing import why_no_node_fits
from ..errors import Conflict, NotFound, TooMany
from ..ownership import log_deletion
from ..storage import usage, weights
from .lookup import catalog_for

log = logging.getLogger(__name__)


def get(session: Session, sweep_id: str, to_change: bool = False) -> SweepRow:
    if not (sweep := session.get(SweepRow, sweep_id, with_for_update=to_change or None)):
        raise NotFound(f"there is no sweep {sweep_id!r}")
    return sweep


def make_plan(context: Context, spec: Spec, will_train: bool = False, for_later: bool = False) -> Plan:
    with catalog_for(context, for_later=for_later, resources=spec.resources) as catalog:
        plan = resolve.resolve(spec, catalog, context.config.max_runs)
        plan = catalog.try_out(weights.keeping(plan) if spec.keep_weights else plan, plan.methods)
        if will_train:
            catalog.store_code()
    if spec.resources:
        with context.database.read() as session:
            pool = lease.statuses(session).get(context.holder or lease.SERVICE)
        if pool and not pool.can_grow and pool.nodes and (reason := why_no_node_fits(spec.resources, pool.nodes)):
            raise InputError("resources", reason)
    return plan


def submit(context: Context, spec: Spec, owner: str, idempotency_key: str | None = None) -> str:
    digest = hashlib.sha256(spec.model_dump_json().encode()).hexdigest()

    def earlier() -> str | None:
        same_key = select(SweepRow).where(SweepRow.owner == owner, SweepRow.idempotency_key == idempotency_key)
        with context.database.read() as session:
            sweep = session.scalar(same_key)
        if sweep and sweep.request_digest != digest:
            raise InputError("Idempotency-Key", "was already used for a different spec")
        return sweep.id if sweep else None

    if idempotency_key and (sweep_id := earlier()):
        return sweep_id
    plan = make_plan(context, spec, will_train=True)
    try:
        with context.database.write() as session:
            sweep_id = add(context, session, spec, plan, owner, idempotency_key=idempotency_key, request_digest=digest)
    except IntegrityError:
        if not (idempotency_key and (sweep_id := earlier())):
            raise
    context.wake_dispatcher()
    return sweep_id


def add(context: Context, session: Session, spec: Spec, plan: Plan, owner: str, **columns: Any) -> str:
    unfinished = session.scalar(select(func.count()).where(SweepRow.owner == owner, SweepRow.state.in_(ACTIVE_STATES)))
    if (unfinished or 0) >= context.config.max_unfinished_sweeps:
        raise TooMany(f"{owner} has {unfinished:,} unfinished sweeps, the limit (STEPSWEEP_MAX_UNFINISHED_SWEEPS)")
    sweep = SweepRow(name=plan.name, owner=owner, priority=spec.priority, holder=context.holder, **columns)
    _set_plan(sweep, spec, plan)
    session.add(sweep)
    session.flush()
    usage.require_data(session, sweep.id, plan)
    session.add(EventRow(sweep_id=sweep.id, message=f"Submitted by {owner}."))
    log.info("Sweep %s submitted by %s", sweep.id, owner)
    return sweep.id


def _set_plan(sweep: SweepRow, spec: Spec, plan: Plan) -> None:
    sweep.spec, sweep.plan = spec.given(), plan.model_dump(mode="json")
    sweep.plugins, sweep.expected_runs = plan.plugins, plan.expected_runs


def _require(sweep: SweepRow, action: str, *states: str) -> None:
    if sweep.state not in states:
        raise Conflict(f"cannot {action} a sweep that is {sweep.state}")


def _require_trainable(sweep: SweepRow) -> None:
    if Plan.model_validate(sweep.plan).is_imported:
        raise Conflict("an imported sweep cannot be trained here; import the newer file")


def _requeue(context: Context, sweep: SweepRow) -> None:
    if sweep.state not in ACTIVE_STATES:
        sweep.state, sweep.holder, sweep.ended_at = "queued", context.holder, None
    _outdate_results(sweep)


def _outdate_results(sweep: SweepRow) -> None:
    sweep.revision += 1
    sweep.verdict = sweep.error = sweep.results = sweep.comparison = None
    sweep.regressed = False


def act(context: Context, sweep_id: str, action: str, user: str) -> None:
    """Pause, resume, cancel or retry. Asking for what a sweep already is, or has done, does nothing."""
    with context.database.write() as session:
        sweep = get(session, sweep_id, to_change=True)
        before = sweep.state, sweep.revision
        if action == "pause":
            _require(sweep, action, *ACTIVE_STATES, "paused")
            sweep.state = "paused"
        elif action == "cancel":
            _require(sweep, action, *ACTIVE_STATES, "paused", "cancelled")
            sweep.state, sweep.ended_at = "cancelled", sweep.ended_at or time.time()
        elif action == "resume":
            _require(sweep, action, *ACTIVE_STATES, "paused", "finished")
            if sweep.state == "paused":
                _requeue(context, sweep)
        else:
            _require_trainable(sweep)
            if not sweep.failed and sweep.state not in ("failed", "cancelled"):
                raise Conflict("there is nothing to retry: no run has failed")
            failed = session.scalars(select(RunRow).where(RunRow.sweep_id == sweep.id, RunRow.status == "failed")).all()
            add_packs_again(session, sweep, failed, attempts=0)
            sweep.failed = 0
            _requeue(context, sweep)
        if (sweep.state, sweep.revision) != before:
            if sweep.state in ACTIVE_STATES:
                usage.require_data(session, sweep.id, Plan.model_validate(sweep.plan))
            done = {"pause": "Paused", "cancel": "Cancelled", "resume": "Resumed", "retry": "Retried"}[action]
            session.add(EventRow(sweep_id=sweep.id, message=f"{done} by {user}."))
    context.wake_dispatcher()


def extend(context: Context, sweep_id: str, extension: Extension, user: str) -> None:
    """A sweep that someone paused or cancelled stays so."""
    with context.database.read() as session:
        sweep = get(session, sweep_id)
        _require_trainable(sweep)
        stored_plan, spec = sweep.plan, Spec.model_validate(sweep.spec)
    old = Plan.model_validate(stored_plan)
    with catalog_for(context, old.plugins, resources=old.resources) as catalog:
        spec, plan = resolve.extend(spec, old, extension, catalog, context.config.max_runs)
        catalog.require_same_data(old)
        plan = catalog.try_out(plan, plan.methods[len(old.methods) :])
        catalog.store_code()
    with context.database.write() as session:
        sweep = get(session, sweep_id, to_change=True)
        if sweep.plan != stored_plan:
            raise Conflict("someone else extended the sweep meanwhile; try again")
        usage.require_data(session, sweep.id, plan)
        _set_plan(sweep, spec, plan)
        if sweep.state in ("paused", "cancelled"):
            _outdate_results(sweep)
        else:
            _requeue(context, sweep)
        session.add(EventRow(sweep_id=sweep.id, message=f"Extended by {user}: more {' and '.join(extension.given())}."))
    context.wake_dispatcher()


def remove(context: Context, sweep_id: str, user: str) -> None:
    with context.database.write() as session:
        sweep = get(session, sweep_id, to_change=True)
        if schedule := session.scalar(select(ScheduleRow).where(ScheduleRow.baseline_id == sweep.id)):
            raise Conflict(
                f"sweep {sweep.id} is the baseline of {schedule.owner}'s schedule {schedule.id} ({schedule.name}); "
                "pin another baseline first, or delete the schedule"
            )
        log_deletion(session, user, f"sweep {sweep.id} ({sweep.name})", sweep.owner)
        session.execute(delete(SweepRow).where(SweepRow.id == sweep.id))
    context.wake_dispatcher()
    remove_run_folders(context, sweep_id)
    context.database.give_back_space()
