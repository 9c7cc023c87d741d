"""The pages of schedules."""

from fastapi import APIRouter, Request, Response

from ...sweeps.charts import progress
from ...sweeps.spec.document import to_yaml
from ..api.access import Service, User
from ..schedules import cron, timetable
from .rendering import page

router = APIRouter(prefix="/schedules")


@router.get("")
def all_schedules(request: Request, context: Service, user: User) -> Response:
    return page(request, "schedules.html", user, schedules=timetable.described(context))


@router.get("/{schedule_id}")
def one_schedule(request: Request, context: Service, user: User, schedule_id: str) -> Response:
    schedule, history = timetable.described(context, schedule_id)[0], timetable.history(context, schedule_id)
    compared = [
        (each.sweep.created_at, each.comparison) for each in history if each.comparison and each.comparison.methods
    ]
    return page(
        request,
        "schedule.html",
        user,
        schedule=schedule,
        history=history,
        charts={
            figure: (title, progress.nightly(compared, figure)) for figure, title in progress.NIGHTLY_FIGURES.items()
        }
        if compared
        else {},
        spec_yaml=to_yaml(schedule.spec),
        time_zones=cron.time_zones().values(),
    )
