"""Results and comparisons, from stored runs."""

from functools import lru_cache
from typing import Any, cast

from sqlalchemy import select
from sqlalchemy.orm import Session

from ...sweeps.analysis.comparison import SweepRuns
from ...sweeps.analysis.figures import analyse
from ...sweeps.errors import InputError, unknown
from ...sweeps.plan import Plan
from ...sweeps.protocol import Run
from ...sweeps.results import Results, State
from ..context import Context
from ..db.models import RunRow, SweepRow
from ..errors import NotFound


def stored_runs(session: Session, sweep_id: str, plan: Plan) -> list[Run]:
    """Runs that an extension added after `plan` was read are left out."""
    query = select(*(getattr(RunRow, name) for name in Run._fields)).where(RunRow.sweep_id == sweep_id)
    seeds, rows = set(plan.seeds), session.connection().execute(query.order_by(RunRow.id))
    return [run for run in map(Run._make, rows) if run.method < len(plan.methods) and run.seed in seeds]


def sweep_runs(session: Session, sweep: SweepRow) -> SweepRuns:
    plan = Plan.model_validate(sweep.plan)
    return SweepRuns(
        sweep.id, plan, stored_runs(session, sweep.id, plan), (sweep.environment or {}).get("software", {})
    )


def results_of(context: Context, sweep_id: str, **view: Any) -> Results:
    """`view` may replace the metric, tolerance, target or aggregate."""
    changes = tuple((name, value) for name, value in view.items() if value is not None)
    version = (SweepRow.state, SweepRow.revision, SweepRow.finished, SweepRow.diverged, SweepRow.failed)
    with context.database.read() as session:
        row = session.execute(select(*version).where(SweepRow.id == sweep_id)).first()
    return _results(context, sweep_id, tuple(row or ()), changes)


@lru_cache(maxsize=16)
def _results(
    context: Context, sweep_id: str, version: tuple[Any, ...], changes: tuple[tuple[str, Any], ...]
) -> Results:
    with context.database.read() as session:
        if not (sweep := session.get(SweepRow, sweep_id)):
            raise NotFound(f"there is no sweep {sweep_id!r}")
        plan, changed = Plan.model_validate(sweep.plan), dict(changes)
        view = plan.view.model_copy(update=changed)
        if view.metric not in plan.metrics:
            raise InputError("metric", unknown("metric", view.metric, plan.metrics))
        # The spec's own target belongs to its metric, and gives way to another tolerance.
        if "target" not in changed and (view.metric, view.tolerance) != (plan.view.metric, plan.view.tolerance):
            view = view.model_copy(update={"target": None})
        if view == plan.view and sweep.results:
            return Results.model_validate_json(sweep.results)
        runs = stored_runs(session, sweep_id, plan)
    return analyse(sweep_id, cast(State, sweep.state), plan, runs, view)
