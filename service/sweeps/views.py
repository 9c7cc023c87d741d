"""Sweeps, runs and workers as the API shows them."""

from collections.abc import Sequence
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, func, null, or_, select
from sqlalchemy.orm import Session

from ...sweeps.plan import Plan
from ...sweeps.planning.packs import options_of
from ...sweeps.results import ACTIVE_STATES
from ..context import Context
from ..db.models import EventRow, PackRow, RunRow, SweepRow
from ..dispatch import lease
from ..schemas import Environment, Event, Page, PoolStatus, Progress, Provenance, RunRecord, Sweep, WithPlan, Workers
from . import actions

MOST_COLUMNS_REPEATED = 100

Answer = TypeVar("Answer", bound=WithPlan)


def describe(session: Session, rows: Sequence[SweepRow]) -> list[Sweep]:
    pools = lease.statuses(session) if any(row.state in ACTIVE_STATES for row in rows) else {}
    return [_sweep(row, pools.get(row.holder or "") or pools.get(lease.SERVICE)) for row in rows]


def _sweep(row: SweepRow, pool: PoolStatus | None) -> Sweep:
    is_active, ended = row.state in ACTIVE_STATES, row.finished + row.diverged + row.failed
    runs = row.runs if row.state == "finished" else max(row.runs, row.expected_runs)
    done = ended + row.partly_trained
    workers = sum(worker.sweep == row.id for worker in pool.workers) if pool and is_active else 0
    trained = done - row.reused
    waiting = None
    if is_active:
        waiting = pool.waiting.get(row.id) if pool else "no dispatcher is running; start one with `stepsweep serve`"
    progress = Progress(
        runs=runs,
        share=min(1.0, done / max(1, runs)),
        seconds_left=row.worker_seconds / trained * (runs - done) / workers
        if workers and trained > 0 and not waiting
        else None,
        **{name: getattr(row, name) for name in ("finished", "diverged", "failed", "reused")},
    )
    columns = {name: getattr(row, name) for name in Sweep.model_fields.keys() - {"progress", "waiting"}}
    return Sweep(**columns, progress=progress, waiting=waiting)


def sweep(context: Context, sweep_id: str) -> Sweep:
    with context.database.read() as session:
        return describe(session, [actions.get(session, sweep_id)])[0]


def sweep_page(
    context: Context, limit: int, offset: int, search: str = "", state: str | None = None, schedule: str | None = None
) -> Page[Sweep]:
    """Newest first."""
    conditions: list[ColumnElement[bool]] = []
    for word in search.split():
        conditions.append(
            or_(*(each.icontains(word, autoescape=True) for each in (SweepRow.name, SweepRow.owner, SweepRow.id)))
        )
    if state:
        conditions.append(SweepRow.state == state)
    if schedule:
        conditions.append(SweepRow.schedule_id == schedule)
    with context.database.read() as session:
        query = select(SweepRow).where(*conditions).order_by(SweepRow.created_at.desc()).limit(limit).offset(offset)
        total = session.scalar(select(func.count()).select_from(SweepRow).where(*conditions))
        return Page[Sweep](items=describe(session, session.scalars(query).all()), total=total or 0)


def provenance(context: Context, sweep_id: str) -> Provenance:
    with context.database.read() as session:
        row = actions.get(session, sweep_id)
        return Provenance(
            spec=row.spec, plan=Plan.model_validate(row.plan), environment=Environment(**row.environment or {})
        )


def without_repeated_columns(answer: Answer) -> Answer:
    """For sending: a wide table's columns are listed once, and not for each setting of a grid."""
    plan, settings, repeats = answer.plan, list(answer.plan.settings), {}
    first_with: dict[tuple[tuple[str, ...], ...], int] = {}
    for at, setting in enumerate(plan.settings):
        task = setting.problem.task
        first = first_with.setdefault((tuple(task.features), tuple(task.categorical)), at)
        if first != at and len(task.features) > MOST_COLUMNS_REPEATED:
            shortened = {"task": task.model_copy(update={"features": [], "categorical": []})}
            settings[at] = setting.model_copy(update={"problem": setting.problem.model_copy(update=shortened)})
            repeats[at] = first
    return answer.model_copy(
        update={"plan": plan.model_copy(update={"settings": settings}), "same_columns_as": repeats}
    )


def events(context: Context, sweep_id: str, after: int, limit: int) -> list[Event]:
    with context.database.read() as session:
        query = select(EventRow).where(EventRow.sweep_id == actions.get(session, sweep_id).id, EventRow.id > after)
        return [
            Event.model_validate(row, from_attributes=True)
            for row in session.scalars(query.order_by(EventRow.id).limit(limit))
        ]


def _run_query(sweep_id: str, curves: bool) -> Any:
    left_out = ("curve", "key", "software", "sweep_id", "output")
    columns = [column for column in RunRow.__table__.columns if column.name not in left_out]
    curve = RunRow.curve if curves else null().label("curve")
    return select(*columns, curve).where(RunRow.sweep_id == sweep_id).order_by(RunRow.id)


def _run(row: Any, plan: Plan) -> RunRecord:
    method, measures = plan.methods[row.method], row.measures or {}
    return RunRecord(
        **row._asdict(),
        label=method.label,
        optimizer=method.optimizer,
        axes=method.axes,
        options=options_of(plan, row),
        reused=row.pack_id is None and not plan.is_imported,
        initial=measures.get("initial", {}),
        final=measures.get("final", {}),
    )


def run_page(context: Context, sweep_id: str, limit: int, offset: int, curves: bool, **filters: Any) -> Page[RunRecord]:
    conditions = [getattr(RunRow, name) == value for name, value in filters.items() if value is not None]
    with context.database.read() as session:
        row = actions.get(session, sweep_id)
        plan = Plan.model_validate(row.plan)
        count = select(func.count()).where(RunRow.sweep_id == sweep_id, *conditions)
        found = session.execute(_run_query(sweep_id, curves).where(*conditions).limit(limit).offset(offset))
        items = [_run(run, plan) for run in found]
        return Page[RunRecord](items=items, total=(session.scalar(count) or 0) if conditions else row.runs)


def run_output(context: Context, sweep_id: str, run_id: int) -> str | None:
    """What a function or command has printed."""
    with context.database.read() as session:
        return session.scalar(select(RunRow.output).where(RunRow.sweep_id == sweep_id, RunRow.id == run_id))


def workers(context: Context) -> Workers:
    with context.database.read() as session:
        pools = lease.statuses(session).values()
        active = select(SweepRow).where(SweepRow.state.in_(ACTIVE_STATES))
        queue = session.scalars(active.order_by(SweepRow.priority.desc(), SweepRow.created_at).limit(200)).all()
        return Workers(
            dispatching=bool(pools),
            nodes=list({node.id: node for pool in pools for node in pool.nodes}.values()),
            workers=[worker for pool in pools for worker in pool.workers],
            queue=describe(session, queue),
        )


def training_now(context: Context, sweep_id: str, plan: Plan, most: int) -> list[RunRecord]:
    """Runs that have begun and not ended, with their curves so far."""
    begun = select(PackRow.id).where(PackRow.sweep_id == sweep_id, PackRow.open, PackRow.partly_trained > 0)
    query = _run_query(sweep_id, curves=True).where(RunRow.pack_id.in_(begun), RunRow.method < len(plan.methods))
    with context.database.read() as session:
        return [_run(row, plan) for row in session.execute(query.limit(most)) if row.curve]
