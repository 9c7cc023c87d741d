"""Results and comparisons, from stored runs."""

from functools import lru_cache
from typing import Any, cast

from sqlalchemy import select
from sqlalchemy.orm import Session

from ...sweeps.analysis.comparison import SweepRuns
from ...sweeps.analysis.figures import analyse
from ...sweeps.analysis.first_points import with_first_points
from ...sweeps.analysis.run_scores import choosable_metrics
from ...sweeps.errors import InputError, unknown
from ...sweeps.plan import Plan
from ...sweeps.protocol import Run
from ...sweeps.results import EDITION, Results, State
from ...sweeps.view import View
from ..context import Context
from ..db.models import RunRow, SweepRow
from ..errors import NotFound


def stored_runs(session: Session, sweep_id: str, plan: Plan) -> list[Run]:
    """Runs that an extension added after `plan` was read are left out."""
    query = select(*(getattr(RunRow, name) for name in Run._fields)).where(RunRow.sweep_id == sweep_id)
    seeds, rows = set(plan.seeds), session.connection().execute(query.order_by(RunRow.id))
    runs = [run for run in map(Run._make, rows) if run.method < len(plan.methods) and run.seed in seeds]
    return with_first_points(plan, runs)


def sweep_runs(session: Session, sweep: SweepRow) -> SweepRuns:
    plan = Plan.model_validate(sweep.plan)
    software = (sweep.environment or {}).get("software", {})
    return SweepRuns(sweep.id, plan, stored_runs(session, sweep.id, plan), software, cast(State, sweep.state))


def results_of(context: Context, sweep_id: str, **view: Any) -> Results:
    """`view` may replace the metric, tolerance, within, target or aggregate."""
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
        plan = Plan.model_validate(sweep.plan)
        view = view_of(plan, dict(changes))
        stored = Results.model_validate_json(sweep.results) if view == plan.view and sweep.results else None
        if stored and stored.edition == EDITION:
            return stored
        runs = stored_runs(session, sweep_id, plan)
    return analyse(sweep_id, cast(State, sweep.state), plan, runs, view)


def view_of(plan: Plan, changes: dict[str, Any]) -> View:
    metric, choosable = changes.get("metric", plan.view.metric), choosable_metrics(plan)
    if metric in plan.metrics and metric not in choosable:
        raise InputError("metric", f"{metric} is only reported: a step size chosen on the test split would flatter it")
    if metric not in choosable:
        raise InputError("metric", unknown("metric", metric, choosable))
    if {"tolerance", "within"} <= changes.keys():
        raise InputError("within", "give tolerance or within, not both")
    # The spec's own target belongs to its metric, and gives way to another way of setting one.
    keeps_target = metric == plan.view.metric and not {"tolerance", "within"} & changes.keys()
    cleared = {"target": plan.view.target if keeps_target else None} | (
        {"within": None} if "tolerance" in changes else {}
    )
    changed = {"metric": "metric" in changes, "within": bool({"tolerance", "within"} & changes.keys())}
    overrides = tuple(key for key in changed if changed[key] and any(key in each.view for each in plan.settings))
    return plan.view.model_copy(update=cleared | changes | {"overrides": overrides})
