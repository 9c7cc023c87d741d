"""Routes for schedules."""

import time
from typing import Annotated

from fastapi import APIRouter, Depends

from ..ownership import require_owner
from ..schedules import timetable
from ..schemas import Firing, NewSchedule, Schedule, ScheduleChange, Sweep
from ..sweeps import views
from .access import Service, User
from .bodies import body_of, described

router = APIRouter(prefix="/schedules", tags=["Schedules"])


def _require_own_schedule(context: Service, user: User, schedule_id: str) -> None:
    with context.database.read() as session:
        require_owner(user, timetable.get(session, schedule_id).owner, f"schedule {schedule_id}")


OWNER_ONLY = Depends(_require_own_schedule)


@router.post("", status_code=201, openapi_extra=described(NewSchedule))
def create(context: Service, user: User, new: Annotated[NewSchedule, body_of(NewSchedule)]) -> Schedule:
    """Run a spec on a schedule: nightly in UTC unless `cron` and `timezone` say otherwise."""
    return show(context, timetable.create(context, new, user.name, time.time()))


@router.get("")
def list_schedules(context: Service) -> list[Schedule]:
    """All schedules, with their next firings."""
    return timetable.described(context)


@router.get("/{schedule_id}")
def show(context: Service, schedule_id: str) -> Schedule:
    """One schedule, with its next firings."""
    return timetable.described(context, schedule_id)[0]


@router.get("/{schedule_id}/history")
def history(context: Service, schedule_id: str) -> list[Firing]:
    """Its latest sweeps, each compared with the baseline."""
    return timetable.history(context, schedule_id)


@router.patch("/{schedule_id}", dependencies=[OWNER_ONLY], openapi_extra=described(ScheduleChange))
def change(context: Service, schedule_id: str, changes: Annotated[ScheduleChange, body_of(ScheduleChange)]) -> Schedule:
    """Edit, pause or resume a schedule, or pin its baseline."""
    timetable.change(context, schedule_id, changes, time.time())
    return show(context, schedule_id)


@router.post("/{schedule_id}/run", status_code=201, dependencies=[OWNER_ONLY])
def run_now(context: Service, schedule_id: str) -> Sweep:
    """Fire now, besides the ticks."""
    return views.sweep(context, timetable.fire_now(context, schedule_id))


@router.delete("/{schedule_id}", status_code=204, dependencies=[OWNER_ONLY])
def delete(context: Service, user: User, schedule_id: str) -> None:
    """Delete a schedule. Its sweeps stay."""
    timetable.remove(context, schedule_id, user.name)
