"""Compares a schedule's firings with its baseline, and keeps only as many as it asks for."""

from contextlib import suppress

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from ...sweeps.analysis.comparison import SweepRuns, compare
from ...sweeps.comparisons import Comparison
from ...sweeps.errors import InputError
from ..db.models import ScheduleRow, SweepRow
from ..sweeps.scoring import sweep_runs


def after_firing(session: Session, sweep: SweepRow) -> Comparison | None:
    """For a scheduled sweep that has just finished. With no baseline, or a deleted one, it becomes the baseline."""
    if not (schedule := session.get(ScheduleRow, sweep.schedule_id)):
        return None
    baseline = session.get(SweepRow, schedule.baseline_id or sweep.id) or sweep
    schedule.baseline_id = baseline.id
    comparison = record_comparison(session, sweep_runs(session, baseline), sweep)
    if schedule.keep:
        ended = select(SweepRow.id).where(SweepRow.schedule_id == schedule.id, SweepRow.ended_at.is_not(None))
        old = session.scalars(ended.order_by(SweepRow.created_at.desc()).offset(schedule.keep)).all()
        pinned = set(session.scalars(select(ScheduleRow.baseline_id)))
        session.execute(delete(SweepRow).where(SweepRow.id.in_(set(old) - pinned - {sweep.id})))
    return comparison


def record_comparison(session: Session, baseline: SweepRuns, sweep: SweepRow) -> Comparison | None:
    comparison = None
    with suppress(InputError):  # After an edit, the spec may have nothing in common with the baseline's.
        comparison = compare(baseline, sweep_runs(session, sweep))
    sweep.comparison = comparison.model_dump(mode="json") if comparison else None
    sweep.regressed = bool(comparison and comparison.regressed)
    return comparison
