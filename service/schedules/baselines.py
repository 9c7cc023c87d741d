"""Compares a schedule's firings with its baseline, and keeps only as many as it asks for."""

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from ...sweeps.analysis.comparison import compare
from ...sweeps.comparisons import Comparison
from ...sweeps.errors import InputError
from .. import ownership
from ..db.models import ScheduleRow, SweepRow
from ..sweeps.scoring import sweep_runs


def after_firing(session: Session, sweep: SweepRow) -> Comparison | None:
    """For a scheduled sweep that has just finished or failed. The first to finish becomes the baseline."""
    if not (schedule := session.get(ScheduleRow, sweep.schedule_id)):
        return None
    baseline = session.get(SweepRow, schedule.baseline_id or sweep.id) or sweep
    if baseline is sweep and sweep.error:
        return None
    schedule.baseline_id = baseline.id
    comparison = _compared(session, baseline, sweep)
    sweep.comparison, sweep.regressed = comparison.model_dump(mode="json"), comparison.regressed
    # A run of failing nights must not push out the good ones.
    if schedule.keep and sweep.state == "finished":
        _prune(session, schedule, sweep)
    return comparison


def _compared(session: Session, baseline: SweepRow, sweep: SweepRow) -> Comparison:
    old = sweep_runs(session, baseline)
    try:
        comparison = compare(old, sweep_runs(session, sweep))
    except InputError as error:  # After an edit, the spec may have nothing in common with the baseline's.
        has_failed = bool(sweep.failed or sweep.error)
        return Comparison(
            baseline=baseline.id,
            candidate=sweep.id,
            metric=old.plan.view.metric,
            regressed=has_failed,
            summary="Runs failed. " * has_failed
            + f"It could not be compared with the baseline: {error}. Pin a new baseline.",
            methods=[],
            differences=[],
        )
    if sweep.error and not comparison.regressed:
        failure = {
            "regressed": True,
            "answer": "worse",
            "summary": f"It failed: {sweep.error.strip().splitlines()[-1]}",
        }
        return comparison.model_copy(update=failure)
    if baseline is sweep and not comparison.regressed:
        return comparison.model_copy(update={"summary": "It became the baseline.", "answer": "unchanged"})
    return comparison


def _prune(session: Session, schedule: ScheduleRow, newest: SweepRow) -> None:
    ended = select(SweepRow).where(SweepRow.schedule_id == schedule.id, SweepRow.ended_at.is_not(None))
    kept = {newest.id, *session.scalars(select(ScheduleRow.baseline_id))}
    for old in session.scalars(ended.order_by(SweepRow.created_at.desc()).offset(schedule.keep)).all():
        if old.id not in kept:
            ownership.log_deletion(session, f"schedule {schedule.id}", f"sweep {old.id} ({old.name})", old.owner)
            session.execute(delete(SweepRow).where(SweepRow.id == old.id))
