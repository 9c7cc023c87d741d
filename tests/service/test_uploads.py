import hashlib
import subprocess
import sys
from types import SimpleNamespace

import pytest
from apis import api_of, refusal
from processes import TOKEN
from sqlalchemy import func, select

from stepsweep.service.client.connection import Connection, ServiceError
from stepsweep.service.client.schedules import ScheduleCalls
from stepsweep.service.db.models import BlobRow, DatasetNameRow, DatasetRow, UploadRow
from stepsweep.service.storage import datasets
from stepsweep.service.sweeps import views
from stepsweep.sweeps.errors import InputError
from stepsweep.workers.data import reading

SECRET = "zebrafinch"


def csv(version=1):
    return "size,bird,label\n" + "".join(f"{at * version % 7},{SECRET}{at % 2},{at % 7 > 3}\n" for at in range(30))


def spec_on(data):
    return {"task": {"model": "logistic", "data": data}, "optimizers": ["sgd"], "lr": [0.1], "seeds": 1, "steps": 5}


def digest_of(text):
    return hashlib.sha256(text.encode()).hexdigest()


def client_of(api):
    client = ScheduleCalls()
    client._connection = Connection.__new__(Connection)
    client._connection._http = api
    return client


def people(direct):
    operator = api_of(direct)
    tokens = {name: operator.post("tokens", json={"name": name}).json()["token"] for name in ("ann", "bob")}
    return SimpleNamespace(direct=direct, operator=operator, **{name: api_of(direct, tokens[name]) for name in tokens})


@pytest.fixture
def lab(make_direct):
    return people(make_direct(is_private=False, token=TOKEN))


def setting_of(direct, sweep_id):
    return views.provenance(direct.context, sweep_id).plan.settings[0]


def pieces(direct):
    with direct.context.database.read() as session:
        return session.scalar(select(func.count()).select_from(BlobRow))


def test_each_schedule_keeps_its_own_file(lab, tmp_path):
    def spec_beside(folder, version):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "train.csv").write_text(csv(version))
        return spec_on(str(tmp_path / folder / "train.csv"))

    def trains_on(schedule):
        sweep_id = lab.operator.post(f"schedules/{schedule.id}/run").json()["id"]
        lab.direct.finish(sweep_id)
        return setting_of(lab.direct, sweep_id).data

    ann, bob = client_of(lab.ann), client_of(lab.bob)
    schedules = [who.add_schedule(spec_beside(str(at), at)) for at, who in enumerate([ann, bob, ann], 1)]
    ann.edit_schedule(schedules[2].id, spec_beside("3", 4))
    assert list(map(trains_on, schedules)) == [
        [f"{name}@{digest_of(csv(version))[:16]}"]
        for name, version in [("train.csv", 1), ("train-2.csv", 2), ("train-3.csv", 4)]
    ]
    both = spec_beside("5", 5)
    both["task"]["validation"] = spec_beside("6", 6)["task"]["data"]
    assert [each[-16:] for each in trains_on(bob.add_schedule(both))] == [digest_of(csv(at))[:16] for at in (5, 6)]
    with pytest.raises(ServiceError, match="belongs to ann"):
        bob.edit_schedule(schedules[0].id, spec_beside("2", 2))
    assert ann.add_data(tmp_path / "2/train.csv", "train.csv").schedules == [schedules[0].name]


def test_a_name_is_changed_only_by_its_owner_or_on_the_operators_request(lab):
    lab.ann.post("datasets?name=Churn (1).csv", content=csv(1))
    for who, query, status in [(lab.bob, "", 409), (lab.bob, "&replace=true", 403), (lab.operator, "", 409)]:
        assert "belongs to ann" in refusal(who.post(f"datasets?name=churn (1).csv{query}", content=csv(2)), status)
    assert lab.bob.get("datasets/churn (1).csv").json()["hash"] == digest_of(csv(1))
    for version, who, query in [(2, lab.operator, "&replace=true"), (3, lab.ann, "")]:
        who.post(f"datasets?name=churn (1).csv{query}", content=csv(version))
        assert lab.bob.get("datasets/churn (1).csv").json()["hash"] == digest_of(csv(version))
    for name in ("a/b", "x@y", "..", "a" * 16, "two%0Alines"):
        assert refusal(lab.ann.post(f"datasets?name={name}", content=csv())).startswith("name:")


def test_deleting_leaves_none_of_the_bytes(stored, tmp_path):
    lab = people(stored)
    for version, query in [(1, "name=mine"), (2, "name=mine"), (2, "filename=beside.csv")]:
        lab.ann.post(f"datasets?{query}", content=csv(version))
    sweep_id = lab.bob.post("sweeps", json=spec_on("mine")).json()["id"]
    schedule_id = lab.bob.post("schedules", json={"spec": spec_on("Mine")}).json()["id"]

    def files_with_secret():
        return [path for path in tmp_path.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]

    assert "belongs to ann" in refusal(lab.bob.delete("datasets/mine"), 403)
    in_use = refusal(lab.ann.delete("datasets/mine"), 409)
    assert (f"schedule {schedule_id}" in in_use, f"sweep {sweep_id}" in in_use) == (True, True)
    best = stored.finish(sweep_id).methods[0].best
    lab.bob.delete(f"schedules/{schedule_id}")
    assert files_with_secret()
    assert lab.ann.delete("datasets/mine").json() == {"versions": 2, "still_held_as": []}
    assert (files_with_secret(), pieces(stored)) == ([], 0)
    assert not any(each["uploaded"] for each in lab.ann.get("datasets").json())
    assert f"data set mine@{digest_of(csv(1))[:16]}" in [each["what"] for each in lab.operator.get("deletions").json()]
    assert lab.bob.get(f"sweeps/{sweep_id}/results").json()["methods"][0]["best"] == best
    assert "has been deleted" in refusal(lab.bob.post(f"sweeps/{sweep_id}/extend", json={"seeds": 2}), 409)
    assert "no data set" in refusal(lab.ann.delete("datasets/mine"), 404)
    assert "built-in" in refusal(lab.operator.delete("datasets/heart"), 409)


def test_a_test_set_is_in_use_too(lab):
    for version, name in enumerate(["mine", "held"], 1):
        lab.ann.post(f"datasets?name={name}", content=csv(version))
    spec = spec_on("mine")
    spec["task"]["test"] = "held"
    ids = [lab.ann.post("sweeps", json=spec).json()["id"], lab.ann.post("schedules", json={"spec": spec}).json()["id"]]
    in_use = refusal(lab.ann.delete("datasets/held"), 409)
    assert [each for each in ids if each in in_use] == ids


def test_a_file_stays_for_whoever_else_uploaded_it(lab):
    lab.ann.post("datasets?name=train.csv", content=csv())
    version = lab.bob.post("datasets?filename=train.csv", content=csv()).json()["use_as"]
    page = lab.bob.get("http://testserver/data").text
    assert (page.count('data-call="DELETE /api/v1/datasets/'), version in page) == (1, True)
    assert lab.ann.delete("datasets/train.csv").json()["still_held_as"] == [f"{version} (bob)"]
    assert lab.direct.results(**spec_on(version)).state == "finished"
    assert "belongs to bob" in refusal(lab.ann.delete(f"datasets/{version}"), 403)
    assert lab.operator.delete(f"datasets/{version}").json() == {"versions": 1, "still_held_as": []}
    assert pieces(lab.direct) == 0


def as_left_by_the_first_release(direct, tmp_path, file, misread_as, **description):
    """Its table lay under the file's own hash, with no owner and no copy of the file."""
    (tmp_path / "misread").write_text(misread_as)
    context, digest = direct.context, digest_of(file)
    dataset = reading.convert(tmp_path / "misread", tmp_path / "table", "old", digest, 1 << 20)
    context.blobs.store(digest, tmp_path / "table")
    with context.database.write() as session:
        session.add(DatasetRow(hash=digest, description=dataset.model_dump(exclude={"reader", "parse"}) | description))
        session.flush()
        session.add_all([DatasetNameRow(name="old", hash=digest), UploadRow(hash=digest, name="old", owner="")])


def test_an_early_table_is_never_trained_on_in_silence_nor_mixed_with_a_new_one(lab, tmp_path):
    as_left_by_the_first_release(lab.direct, tmp_path, csv(1), misread_as=csv(2))
    early = lab.direct.results(**spec_on("old"))
    assert "0.1.0 read this file" in setting_of(lab.direct, early.id).notes[0]
    (tmp_path / "old.csv").write_text(csv(1))
    client_of(lab.ann)._upload_once(tmp_path / "old.csv")
    later = lab.direct.results(**spec_on("old"))
    assert later.methods[0].best != early.methods[0].best
    assert lab.ann.get(f"sweeps/{later.id}").json()["progress"]["reused"] == 0
    assert "0.1.0" not in str(setting_of(lab.direct, later.id).notes)
    table = setting_of(lab.direct, early.id).problem.task.data
    lab.operator.post(f"sweeps/{early.id}/extend", json={"seeds": 2})
    assert lab.direct.next_order(early.id).blobs == [table]
    assert "0.1.0 read this file" in lab.ann.get(f"sweeps/{early.id}/events").text


@pytest.mark.parametrize(
    ("misread_as", "description", "sign"),
    [
        (csv(), {"notes": ["the text above line 10 is taken as a title"]}, "may have been rows"),
        ('a;y\n"{""size"": 1";0\n"{""size"": 2";1\n', {}, "JSON or ARFF for CSV"),
        ("day,y\n2024-01-01,0\n2024-02-31,1\n", {}, "dates in 'day' for categories"),
        ("gene,y\nAA,0\nAA,1\n", {}, "such as AA and Aa"),
    ],
    ids=["title", "json", "dates", "codes"],
)
def test_an_early_table_that_shows_a_fault_is_refused(lab, tmp_path, misread_as, description, sign):
    as_left_by_the_first_release(lab.direct, tmp_path, csv(), misread_as, **description)
    assert f"{sign}; upload the file again" in refusal(lab.ann.post("sweeps", json=spec_on("old")))
    assert lab.operator.post("datasets?name=old", content=csv()).json()["warning"] is None
    assert lab.ann.post("sweeps", json=spec_on("old")).status_code == 201


def test_a_name_from_the_first_release_goes_to_whoever_depends_on_it(lab, tmp_path):
    as_left_by_the_first_release(lab.direct, tmp_path, csv(), csv())
    assert "--replace" in refusal(lab.bob.post("datasets?name=old", content=csv(2)), 409)
    assert "only the operator" in refusal(lab.bob.delete("datasets/old"), 403)
    lab.ann.post("schedules", json={"spec": spec_on("old")})
    assert "only the operator" in refusal(lab.bob.post("datasets?name=old&replace=true", content=csv(2)), 403)
    assert lab.ann.post("datasets?name=old", content=csv(2)).status_code == 201
    assert "belongs to ann" in refusal(lab.bob.post("datasets?name=old", content=csv(3)), 409)


def test_a_later_reader_reads_the_kept_file_anew(lab):
    lab.ann.post("datasets?name=mine", content=csv())
    with lab.direct.context.database.write() as session:
        row = session.get_one(DatasetRow, digest_of(csv()))
        row.description = row.description | {"reader": reading.READER - 1, "rows": 3, "parse": "0" * 16}
    dataset = datasets.find(lab.direct.context, "mine", "task.data").train
    assert (dataset.rows, dataset.reader, dataset.warning) == (30, reading.READER, None)
    assert lab.direct.results(**spec_on("mine")).state == "finished"


@pytest.mark.slow
def test_a_file_past_the_cap_is_refused_and_leaves_nothing(make_direct, tmp_path):
    direct = make_direct(max_reading_mb=20)
    (tmp_path / "large.csv").write_text(csv() + csv().partition("\n")[2] * 30_000)
    with pytest.raises(
        InputError, match=r"reading large.csv needs more than 20 MB of memory; STEPSWEEP_MAX_READING_MB"
    ):
        direct.upload(tmp_path / "large.csv")
    assert (list(direct.context.blobs.folder.iterdir()), pieces(direct)) == ([], 0)


KILLED_WHILE_STORING = """
import os, sys
from pathlib import Path
from stepsweep.service.config import Config
from stepsweep.service.context import Context
blobs = Context(Config(home=sys.argv[1])).blobs
with blobs.settling(["a" * 64]) as folder:
    (folder / "table").write_text("half of it")
    blobs.store("a" * 64 + "-file", folder / "table")
    os.kill(os.getpid(), 9)
"""


@pytest.mark.slow
def test_what_a_killed_upload_left_goes_at_the_next_start_and_a_live_one_stays(make_direct, tmp_path):
    first = make_direct()
    with first.context.blobs.settling(["b" * 64]) as live:
        subprocess.run([sys.executable, "-P", "-c", KILLED_WHILE_STORING, tmp_path / "home"])
        assert (len(list(live.parent.iterdir())), pieces(first)) == (2, 1)
        second = make_direct()
        assert (list(live.parent.iterdir()), pieces(second)) == ([live], 0)
