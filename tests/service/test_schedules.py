import re
import threading
from collections import Counter
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from apis import refusal
from sklearn.datasets import load_breast_cancer
from specs import SMALL
from sqlalchemy import select, update

from stepsweep.service.db.models import SweepRow
from stepsweep.service.schedules import timetable
from stepsweep.service.schemas import NewSchedule, ScheduleChange
from stepsweep.service.storage import datasets
from stepsweep.service.sweeps import views

TINY = {"task": "quadratic", "optimizers": ["sgd"], "lr": 1, "steps": 1}
NOON = datetime(2027, 1, 1, 12, tzinfo=ZoneInfo("UTC")).timestamp()
DAY = 86400


def add(direct, spec=TINY, **settings):
    return timetable.create(direct.context, NewSchedule.read({"spec": spec, **settings}), "me", NOON)


def ticks(direct):
    with direct.context.database.read() as session:
        return session.scalars(select(SweepRow.tick).order_by(SweepRow.tick)).all()


def end_all(direct):
    with direct.context.database.write() as session:
        session.execute(update(SweepRow).where(SweepRow.state == "queued").values(state="finished"))


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York"])
@pytest.mark.parametrize("cron", ["30 2 * * *", "30 1 * * *"])
def test_a_year_of_nights_fires_once_on_each_local_day(direct, zone, cron):
    add(direct, cron=cron, timezone=zone)
    for day in range(1, 366):
        midnight = datetime(2027, 1, 1, tzinfo=ZoneInfo(zone)) + timedelta(days=day)
        # Every quarter of an hour through the small hours, on the days when clocks change.
        changes = midnight.utcoffset() != (midnight + timedelta(hours=6)).utcoffset()
        for quarter in range(21) if changes else [11]:
            timetable.fire_due(direct.context, midnight.timestamp() + 900 * quarter)
            end_all(direct)
    local = [datetime.fromtimestamp(tick, ZoneInfo(zone)) for tick in ticks(direct)]
    assert [each.date() for each in local] == [date(2027, 1, 2) + timedelta(days=day) for day in range(365)]
    assert Counter(f"{each.minute} {each.hour}" for each in local)[cron[:4]] >= 364


def test_two_services_and_downtime_fire_once(stored, make_direct, database_url):
    add(stored)
    services = [stored.context, make_direct(is_private=False, database_url=database_url).context] * 2
    threads = [threading.Thread(target=timetable.fire_due, args=[context, NOON + 9 * DAY]) for context in services]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    end_all(stored)
    timetable.fire_due(stored.context, NOON + 9 * DAY + 60)
    assert len(ticks(stored)) == 1


def test_no_firing_while_the_last_runs_or_while_paused(stored, api):
    schedule_id = add(stored)
    for day in (1, 2):
        timetable.fire_due(stored.context, NOON + day * DAY)
    assert "still running" in api.get(f"schedules/{schedule_id}").json()["note"]
    assert "still running" in refusal(api.post(f"schedules/{schedule_id}/run"), 409)
    end_all(stored)
    assert api.patch(f"schedules/{schedule_id}", json={"paused": True}).json()["next"] == []
    timetable.fire_due(stored.context, NOON + 3 * DAY)
    timetable.change(stored.context, schedule_id, ScheduleChange(paused=False), NOON + 4 * DAY)
    timetable.fire_due(stored.context, NOON + 4 * DAY + 60)
    assert len(ticks(stored)) == 1
    assert api.delete(f"schedules/{schedule_id}").status_code == 204
    assert api.get("sweeps").json()["total"] == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cron": "61 * * * *"}, "cron: .*cannot be read"),
        ({"cron": "* * * * * *"}, "five fields"),
        ({"timezone": "Europe/Berln"}, "did you mean 'Europe/Berlin'"),
        ({"spec": TINY | {"lr": 0}}, "spec.lr: must be greater"),
        ({"baseline": "nope"}, "not a finished sweep"),
    ],
)
def test_bad_schedules(api, settings, message):
    assert re.search(message, refusal(api.post("schedules", json={"spec": TINY} | settings)))


def night(direct, schedule_id):
    direct.finish(timetable.fire_now(direct.context, schedule_id))
    return timetable.history(direct.context, schedule_id)[0]


def test_firings_train_afresh_and_old_ones_go_only_if_asked(stored):
    schedule_id = add(stored, SMALL)
    firings = [night(stored, schedule_id).sweep for _ in range(3)]
    assert [(each.progress.finished, each.progress.reused) for each in firings] == [(24, 0)] * 3
    timetable.change(stored.context, schedule_id, ScheduleChange(keep=1, baseline=firings[1].id), NOON)
    assert {each.comparison.baseline for each in timetable.history(stored.context, schedule_id)} == {firings[0].id}
    last = night(stored, schedule_id).sweep
    assert timetable.history(stored.context, schedule_id)[0].comparison.baseline == firings[1].id
    assert [each.id for each in views.sweep_page(stored.context, 9, 0).items] == [last.id, firings[1].id]


def upload_cancer(direct, folder, scale):
    x, y = load_breast_cancer(return_X_y=True)
    np.savez(folder / "cancer.npz", x=(x - x.mean(0)) / x.std(0) * scale, y=y)
    datasets.set_name(direct.context, "cancer", datasets.add_file(direct.context, folder / "cancer.npz", "cancer"))


@pytest.mark.slow
def test_seeds_raise_no_alarm_and_rescaled_data_does_for_adagrad_alone(direct, tmp_path):
    spec = {
        "task": {"model": "logistic", "data": "cancer", "intercept": False},
        "optimizers": ["kate", "adagrad", "adam"],
    }
    upload_cancer(direct, tmp_path, 1)
    schedule_id, alarms = add(direct, spec), 0
    for at in range(21):
        seeds = list(range(5 * at, 5 * at + 5))
        timetable.change(direct.context, schedule_id, ScheduleChange.read({"spec": spec | {"seeds": seeds}}), NOON)
        alarms += night(direct, schedule_id).sweep.regressed
    assert alarms <= 1
    upload_cancer(direct, tmp_path, 100)
    comparison = night(direct, schedule_id).comparison
    assert {each.label: bool(each.alarms) for each in comparison.methods} == {
        "kate": False,
        "adagrad": True,
        "adam": True,
    }
    assert [difference.partition(":")[0] for difference in comparison.differences] == ["data", "seeds"]
