"""Databases that releases wrote must open whole.

A release with a new format adds its own: TEST_RECORD_RELEASE=0002 pytest tests/service/test_released.py -k record
"""

import gzip
import json
import os
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from apis import api_of
from postgres import BINARIES
from processes import TOKEN

from stepsweep.service.db.database import FORMATS
from stepsweep.service.dispatch.packs import store_report
from stepsweep.service.sweeps import actions

RELEASED = Path(__file__).parent / "released"
SPEC = {
    "task": {"model": "logistic", "data": "mine"},
    "optimizers": ["kate", "sgd"],
    "lr": [0.1, 1e308],
    "seeds": 3,
    "steps": 10,
}


def stem(version, database_url):
    return f"{RELEASED}/{version}-{database_url.partition(':')[0]}"


def record(direct, api):
    """A bit of everything, and what the API then answers."""
    api.post(
        "datasets?name=mine",
        content="x,kind,label\n" + "".join(f"{at % 7},{'ab'[at % 2]},{at % 7 > 3}\n" for at in range(30)),
    )
    search = {"trials": 2, "space": {"weight_decay": [0, 0.1]}}
    for spec in (SPEC | {"grid": {"batch_size": [2, 4]}}, SPEC | {"search": search, "lr": [0.1, 1], "seeds": 1}):
        direct.finish(api.post("sweeps", json=spec).json()["id"])
    schedule = api.post("schedules", json={"spec": SPEC, "timezone": "Europe/Berlin"}).json()["id"]
    direct.finish(api.post(f"schedules/{schedule}/run").json()["id"])
    api.patch(f"schedules/{schedule}", json={"paused": True})
    paused = api.post("sweeps", json=SPEC | {"steps": 11}).json()["id"]
    order = direct.next_order(paused)
    store_report(direct.context, paused, direct.train(replace(order, packs=order.packs[:2])), direct.worker)
    api.post(f"sweeps/{paused}/pause")
    token = api.post("tokens", json={"name": "member"}).json()["token"]
    # Another tolerance, so that the results come from the runs and not from the stored document.
    parts = ("spec", "runs?curves=true", "events", "results?tolerance=0.2")
    of_sweeps = [f"sweeps/{each['id']}/{part}" for each in api.get("sweeps").json()["items"] for part in parts]
    paths = ["sweeps", "datasets/mine", "schedules", f"schedules/{schedule}/history", *of_sweeps]
    return {"token": token, "paused": paused, "answers": {path: api.get(path).json() for path in paths}}


if version := os.environ.get("TEST_RECORD_RELEASE"):

    def test_record(make_direct, database_url, tmp_path):
        direct = make_direct(is_private=False, database_url=database_url, token=TOKEN)
        with api_of(direct) as api:
            expected = record(direct, api)
        if database_url.startswith("sqlite"):
            with closing(sqlite3.connect(tmp_path / "test.db")) as connection:
                connection.execute("VACUUM INTO ?", [str(tmp_path / "copy.db")])
            content = (tmp_path / "copy.db").read_bytes()
        else:
            content = subprocess.check_output([BINARIES / "pg_dump", "--no-owner", database_url])
        assert content
        Path(f"{stem(version, database_url)}.gz").write_bytes(gzip.compress(content))
        Path(f"{stem(version, database_url)}.json.gz").write_bytes(gzip.compress(json.dumps(expected).encode()))


def assert_holds(answer, expected, where):
    """A later version may add to a document, round differently, and word its verdict anew."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            if key != "verdict":
                assert_holds(answer[key], value, f"{where}.{key}")
    elif isinstance(expected, list):
        for at, (one, other) in enumerate(zip(answer, expected, strict=True)):
            assert_holds(one, other, f"{where}[{at}]")
    else:
        assert answer == (pytest.approx(expected) if isinstance(expected, float) else expected), where


@pytest.mark.parametrize("version", FORMATS)
def test_a_released_database_opens_whole(make_direct, database_url, tmp_path, version):
    content, expected = (
        gzip.decompress(Path(stem(version, database_url) + end).read_bytes()) for end in (".gz", ".json.gz")
    )
    if database_url.startswith("sqlite"):
        (tmp_path / "test.db").write_bytes(content)
    else:
        subprocess.run(
            [BINARIES / "psql", "--set=ON_ERROR_STOP=1", database_url], input=content, check=True, capture_output=True
        )
    direct, expected = make_direct(is_private=False, database_url=database_url), json.loads(expected)
    with api_of(direct, expected["token"]) as api:
        for path, answer in expected["answers"].items():
            assert_holds(api.get(path).json(), answer, path)
    actions.act(direct.context, expected["paused"], "resume", "operator")
    assert {point.runs for method in direct.finish(expected["paused"]).methods for point in method.curve} == {3}
