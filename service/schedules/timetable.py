"""Schedules: keeping them, and firing those that are due."""

import logging
import time
from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

from sqlalchemy import func, select
from sqlalchemy.orm import Session, undefer

from ...sweeps.errors import InputError
from ...sweeps.plan import Plan
from ...sweeps.results import ACTIVE_STATES
from ...sweeps.spec.sweep import Spec
from ..context import Context
from ..db.models import ScheduleRow, SweepRow, TokenRow
from ..dispatch import webhooks
from ..errors import Conflict, NotFound, TooMany
from ..ownership import log_deletion
from ..schemas import OPERATOR, Firing, NewSchedule, Schedule, ScheduleChange, ScheduleSettings
from ..sweeps import actions, views
from . import cron

MAX_SCHEDULES = 1000
FIRINGS_SHOWN = 5
HISTORY_SHOWN = 400

log = logging.getLogger(__name__)


def get(session: Session, schedule_id: str, to_change: bool = False) -> ScheduleRow:
    if not (schedule := session.get(ScheduleRow, schedule_id, with_for_update=to_change or None)):
        raise NotFound(f"there is no schedule {schedule_id!r}")
    return schedule


def _next_at(schedule: ScheduleRow, after: float) -> float:
    return next(cron.firings(schedule.cron, schedule.timezone, after)).timestamp()


def create(context: Context, new: NewSchedule, owner: str, now: float) -> str:
    name = actions.make_plan(context, new.spec, for_later=True).name
    with context.database.write() as session:
        if (session.scalar(select(func.count()).select_from(ScheduleRow)) or 0) >= MAX_SCHEDULES:
            raise TooMany(f"there are {MAX_SCHEDULES:,} schedules, which is the limit")
        schedule = ScheduleRow(name=name, owner=owner, cron="nightly", timezone="UTC")
        _apply(session, schedule, new, now)
        session.add(schedule)
    return schedule.id


def change(context: Context, schedule_id: str, changes: ScheduleChange, now: float) -> None:
    if changes.spec:
        actions.make_plan(context, changes.spec, for_later=True)
    with context.database.write() as session:
        schedule = get(session, schedule_id, to_change=True)
        if changes.revision not in (None, schedule.revision):
            raise Conflict("the schedule was edited after you opened it, so nothing was saved; reload to see that edit")
        before = _as_edited(schedule)
        _apply(session, schedule, changes, now)
        schedule.revision += _as_edited(schedule) != before
        if not schedule.paused and _has_lost_its_owner(session, schedule):
            schedule.owner, schedule.note = OPERATOR, None


def _as_edited(schedule: ScheduleRow) -> tuple[object, ...]:
    """What a form saves all at once, and could so undo."""
    return schedule.name, schedule.spec, schedule.cron, schedule.timezone, schedule.keep


def _has_lost_its_owner(session: Session, schedule: ScheduleRow) -> bool:
    token = session.scalar(select(TokenRow).where(TokenRow.name == schedule.owner))
    return bool(token and token.revoked_at and token.role != "operator")


def pause_all_of(context: Context, session: Session, owner: str) -> list[str]:
    """For a token that is being revoked. Returns the ids of the schedules that were still firing."""
    firing = select(ScheduleRow).where(ScheduleRow.owner == owner, ~ScheduleRow.paused)
    schedules = session.scalars(firing.with_for_update()).all()
    for schedule in schedules:
        schedule.paused, schedule.note = True, "Paused, since the token of its owner was revoked."
        text = f"Schedule {schedule.name} ({schedule.id}) is paused, since the token of {owner} was revoked."
        webhooks.announce_schedule(context, session, "schedule.paused", text, schedule)
        log.warning("%s", text)
    return [schedule.id for schedule in schedules]


def _apply(session: Session, schedule: ScheduleRow, changes: ScheduleSettings, now: float) -> None:
    timing = schedule.cron, schedule.timezone, schedule.paused
    schedule.cron, schedule.timezone = cron.checked(
        changes.cron or schedule.cron, changes.timezone or schedule.timezone, now
    )
    schedule.name = changes.name or schedule.name
    if changes.spec:
        schedule.spec = changes.spec.given()
    if changes.keep is not None:
        schedule.keep = changes.keep or None
    if changes.paused is not None:
        schedule.paused = changes.paused
    if changes.baseline:
        baseline = session.get(SweepRow, changes.baseline, with_for_update=True)
        if not baseline or baseline.state != "finished":
            raise InputError("baseline", f"{changes.baseline!r} is not a finished sweep")
        schedule.baseline_id = baseline.id
    if timing != (schedule.cron, schedule.timezone, schedule.paused):
        schedule.next_at = _next_at(schedule, now)


def remove(context: Context, schedule_id: str, user: str) -> None:
    """Its sweeps stay."""
    with context.database.write() as session:
        schedule = get(session, schedule_id, to_change=True)
        log_deletion(session, user, f"schedule {schedule.id} ({schedule.name})", schedule.owner)
        session.delete(schedule)


def _latest(session: Session, schedule_id: str, most: int = HISTORY_SHOWN) -> list[SweepRow]:
    query = select(SweepRow).where(SweepRow.schedule_id == schedule_id).options(undefer(SweepRow.comparison))
    return list(session.scalars(query.order_by(SweepRow.created_at.desc()).limit(most)))


def described(context: Context, schedule_id: str | None = None) -> list[Schedule]:
    """One schedule, or all."""
    with context.database.read() as session:
        rows = (
            [get(session, schedule_id)]
            if schedule_id
            else session.scalars(select(ScheduleRow).order_by(ScheduleRow.name)).all()
        )
        return [
            Schedule(
                **{name: getattr(row, name) for name in Schedule.model_fields.keys() - {"baseline", "next", "last"}},
                baseline=row.baseline_id,
                next=[]
                if row.paused
                else list(islice(cron.firings(row.cron, row.timezone, time.time()), FIRINGS_SHOWN)),
                last=next(iter(views.describe(session, _latest(session, row.id, 1))), None),
            )
            for row in rows
        ]


def history(context: Context, schedule_id: str) -> list[Firing]:
    """Newest first."""
    with context.database.read() as session:
        rows = _latest(session, get(session, schedule_id).id)
        return [
            Firing.model_validate({"sweep": sweep, "comparison": row.comparison})
            for row, sweep in zip(rows, views.describe(session, rows), strict=True)
        ]


def _fresh_plan(context: Context, schedule: ScheduleRow) -> tuple[Spec, Plan]:
    spec = Spec.read(schedule.spec | {"name": schedule.name, "reuse": False})
    return spec, actions.make_plan(context, spec, will_train=True, for_later=True)


def _still_running(session: Session, schedule_id: str) -> str | None:
    return session.scalar(
        select(SweepRow.id).where(SweepRow.schedule_id == schedule_id, SweepRow.state.in_(ACTIVE_STATES))
    )


def fire_now(context: Context, schedule_id: str) -> str:
    with context.database.read() as session:
        schedule = get(session, schedule_id)
    spec, plan = _fresh_plan(context, schedule)
    with context.database.write() as session:
        schedule = get(session, schedule_id, to_change=True)
        if _has_lost_its_owner(session, schedule):
            raise Conflict(f"the token of its owner, {schedule.owner}, was revoked; resume it to take it over")
        if running := _still_running(session, schedule_id):
            raise Conflict(f"the last firing, sweep {running}, is still running")
        schedule.note = None
        sweep_id = actions.add(context, session, spec, plan, schedule.owner, schedule_id=schedule_id)
    context.wake_dispatcher()
    return sweep_id


def fire_due(context: Context, now: float) -> None:
    """A tick is used up by the transaction that adds its sweep. However many were missed, one sweep starts."""
    with context.database.read() as session:
        due = session.scalars(select(ScheduleRow).where(~ScheduleRow.paused, ScheduleRow.next_at <= now)).all()
    for seen in due:
        try:
            planned: tuple[Spec, Plan] | InputError = _fresh_plan(context, seen)
        except InputError as error:
            planned = error
        with context.database.write() as session:
            schedule = session.get(ScheduleRow, seen.id, with_for_update=True)
            if schedule and not schedule.paused and schedule.next_at == seen.next_at:
                reason = _fire(context, session, schedule, planned)
                when = f"{datetime.fromtimestamp(seen.next_at, ZoneInfo(seen.timezone)):%Y-%m-%d %H:%M}"
                schedule.note = reason and f"The firing of {when} started no sweep: {reason}"
                schedule.next_at = _next_at(schedule, now)
        context.wake_dispatcher()


def _fire(
    context: Context, session: Session, schedule: ScheduleRow, planned: tuple[Spec, Plan] | InputError
) -> str | None:
    """Why no sweep started, if none did."""
    if running := _still_running(session, schedule.id):
        return f"sweep {running} was still running"
    try:
        if isinstance(planned, InputError):
            raise planned
        sweep_id = actions.add(
            context, session, *planned, schedule.owner, schedule_id=schedule.id, tick=schedule.next_at
        )
    except (InputError, TooMany) as error:
        text = f"Schedule {schedule.name} could not start its sweep: {error}"
        webhooks.announce_schedule(context, session, "schedule.failed", text, schedule)
        return str(error)
    log.info("Schedule %s started sweep %s", schedule.id, sweep_id)
    return None
