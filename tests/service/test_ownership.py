import json
import re

import pytest
from apis import api_of, refusal
from processes import TOKEN
from sqlalchemy import select

from stepsweep.service.db.models import DeliveryRow
from stepsweep.service.schedules import timetable

TINY = {"name": "tiny", "task": "quadratic", "optimizers": ["sgd"], "lr": 0.01, "steps": 1, "seeds": 1}


@pytest.fixture
def served(make_direct):
    return make_direct(is_private=False, token=TOKEN, webhooks=["http://127.0.0.1:9/never-called"])


@pytest.fixture
def people(served):
    """The operator, Ann and Bob."""
    with api_of(served) as operator:

        def calls_as(token):
            return lambda method, path, **options: operator.request(
                method, path, headers={"Authorization": f"Bearer {token}"}, **options
            )

        tokens = [operator.post("tokens", json={"name": name}).json()["token"] for name in ("ann", "bob")]
        yield [calls_as(each) for each in (TOKEN, *tokens)]


def test_no_route_lets_a_member_change_anothers_sweep_or_schedule(people):
    operator, ann, bob = people
    ids = {
        "sweep_id": ann("POST", "sweeps", json=TINY).json()["id"],
        "schedule_id": ann("POST", "schedules", json={"spec": TINY}).json()["id"],
    }
    changing = [
        (method.upper(), path.removeprefix("/api/v1/").format(**ids, action="pause"))
        for path, methods in operator("GET", "http://testserver/openapi.json").json()["paths"].items()
        for method in methods
        if method != "get" and re.search("sweep_id|schedule_id", path)
    ]
    assert len(changing) >= 6
    for method, path in changing:
        assert "belongs to ann" in refusal(bob(method, path, json={}), 403)
    assert bob("GET", f"sweeps/{ids['sweep_id']}").json()["state"] == "queued"
    assert ann("POST", f"sweeps/{ids['sweep_id']}/pause").json()["state"] == "paused"
    assert operator("POST", f"sweeps/{ids['sweep_id']}/cancel").json()["state"] == "cancelled"


def test_a_baseline_in_use_stays_and_deletions_are_logged(people, served):
    operator, ann, bob = people
    schedule = ann("POST", "schedules", json={"spec": TINY}).json()["id"]
    baseline = served.finish(ann("POST", f"schedules/{schedule}/run").json()["id"]).id
    for someone in (ann, operator):
        assert f"baseline of ann's schedule {schedule}" in refusal(someone("DELETE", f"sweeps/{baseline}"), 409)
    assert ann("DELETE", f"schedules/{schedule}").status_code == 204
    assert operator("DELETE", f"sweeps/{baseline}").status_code == 204
    assert [(each["deleted_by"], each["what"], each["owner"]) for each in bob("GET", "deletions").json()] == [
        ("operator", f"sweep {baseline} (tiny)", "ann"),
        ("ann", f"schedule {schedule} (tiny)", "ann"),
    ]


def test_a_revoked_tokens_schedules_are_paused_until_the_operator_takes_them(people, served):
    operator, ann, bob = people
    anns, _ = (someone("POST", "schedules", json={"spec": TINY}).json()["id"] for someone in (ann, bob))
    assert operator("DELETE", "tokens/ann").json() == {"paused": [anns]}
    timetable.fire_due(served.context, 4e9)
    assert [each["owner"] for each in bob("GET", "sweeps").json()["items"]] == ["bob"]
    assert "revoked" in bob("GET", f"schedules/{anns}").json()["note"]
    with served.context.database.read() as session:
        assert json.loads(session.scalar(select(DeliveryRow.body)))["event"] == "schedule.paused"
    assert "take it over" in refusal(operator("POST", f"schedules/{anns}/run"), 409)
    resumed = operator("PATCH", f"schedules/{anns}", json={"paused": False}).json()
    assert (resumed["owner"], resumed["paused"], resumed["note"]) == ("operator", False, None)


def test_an_edit_made_on_an_outdated_reading_is_refused(people):
    operator, ann, _ = people
    read = ann("POST", "schedules", json={"spec": TINY}).json()
    path, form = f"schedules/{read['id']}", {name: read[name] for name in ("name", "cron", "spec", "revision")}
    assert ann("PATCH", path, json={"paused": True}).is_success
    assert ann("PATCH", path, json=form | {"cron": "0 5 * * *"}).is_success
    assert "was edited" in refusal(operator("PATCH", path, json=form | {"name": "later"}), 409)
    shown = ann("GET", path).json()
    assert (shown["name"], shown["cron"]) == ("tiny", "0 5 * * *")


@pytest.mark.parametrize(("stop", "state", "go_on"), [("pause", "paused", "resume"), ("cancel", "cancelled", "retry")])
def test_extending_does_not_start_what_was_stopped(people, served, stop, state, go_on):
    _, ann, _ = people
    sweep = ann("POST", "sweeps", json=TINY).json()["id"]
    served.next_order(sweep)
    stopped = ann("POST", f"sweeps/{sweep}/{stop}").json()
    extended = ann("POST", f"sweeps/{sweep}/extend", json={"lr": [0.001]}).json()
    assert (extended["state"], extended["ended_at"], served.next_order(sweep)) == (state, stopped["ended_at"], None)
    ann("POST", f"sweeps/{sweep}/{go_on}")
    assert [point.lr for point in served.finish(sweep).methods[0].curve] == [0.001, 0.01]
