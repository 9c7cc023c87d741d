"""One running service on each kind of database, used by many at once."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from processes import TOKEN, Process, Server, cli, until
from specs import SMALL, lasting, outcomes

from stepsweep.service import Client
from stepsweep.sweeps.errors import InputError

pytestmark = pytest.mark.slow


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ("sqlite", "postgresql")],
)
def server(request, tmp_path_factory):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    settings = {"database_url": url, "slice_seconds": 0.2, "silence_seconds": 8, "checkpoint_seconds": 0.5}
    with Server(tmp_path_factory.mktemp("served"), **settings) as started:
        started.database_url = url
        until(lambda: len(started.client.workers().workers) == 2)
        yield started
    assert "Traceback" not in started.log.read_text()
    assert TOKEN not in started.log.read_text()


@pytest.fixture
def client(server):
    yield server.client
    for sweep in server.client.workers().queue:
        server.client.cancel(sweep.id)


def test_a_small_sweep_passes_a_long_one(server, client):
    long = client.submit(lasting(300)).id
    until(lambda: len(server.busy_workers(long)) == 2 and client.sweep(long).progress.seconds_left)
    assert client.run(SMALL | {"reuse": False}).state == "finished"
    assert client.sweep(long).state == "running"


def test_priority_takes_every_worker_and_the_other_sweep_says_why_it_waits(server, client):
    low = client.submit(lasting(300)).id
    until(lambda: len(server.busy_workers(low)) == 2)
    high = client.submit(lasting(300, priority=1)).id
    until(lambda: "higher priority" in (client.sweep(low).waiting or ""))
    assert len(list((server.home / "checkpoints" / low).iterdir())) == 2
    client.delete(high)
    until(lambda: len(server.busy_workers(low)) == 2)


def test_pausing_loses_nothing_and_cancelling_frees_the_workers(server, client, direct):
    def command(*arguments):
        return cli(server.home, *arguments, database_url=server.database_url).stdout

    spec = lasting(3)
    sweep_id = client.submit(spec).id
    until(lambda: client.sweep(sweep_id).progress.share > 0 and server.busy_workers(sweep_id))
    client.pause(sweep_id)
    until(lambda: not server.busy_workers(sweep_id))
    share = client.sweep(sweep_id).progress.share
    assert 0 < share < 1
    assert "is paused" in command("show", sweep_id)
    assert client.sweep(sweep_id).progress.share == share
    command("resume", sweep_id, "--wait")
    assert outcomes(client.runs(sweep_id, curves=True)) == outcomes(direct.runs(**spec))
    cancelled = client.submit(lasting(300)).id
    until(lambda: server.busy_workers(cancelled))
    assert "Cancelled" in command("cancel", cancelled)
    until(lambda: not server.busy_workers(cancelled) and not list((server.home / "checkpoints").iterdir()))


def test_sweeps_at_the_same_time_equal_each_alone(client, direct):
    specs = [
        SMALL | {"task": {"model": model, "data": data, "feature_scale": scale}, "lr": "auto", "reuse": False}
        for model, data in [("logistic", "synthetic"), ("linear", "diabetes"), ("logistic", "digits")]
        for scale in (0, 2)
    ]
    ids = [client.submit(spec).id for spec in specs]
    for spec, sweep_id in zip(specs, ids, strict=True):
        assert outcomes(client.runs(client.wait(sweep_id).id, curves=True)) == outcomes(direct.runs(**spec))


def test_fifty_clients_submit_and_poll_at_once(server):
    def use(number):
        with Client(server.url, TOKEN) as client:
            sweep = client.submit(SMALL | {"name": f"client {number}", "seeds": [1000 + number]})
            while sweep.state != "finished":
                for path in (f"/api/v1/sweeps/{sweep.id}/results", "/api/v1/sweeps?limit=5"):
                    server.http.get(path).raise_for_status()
                sweep = sweep.model_validate_json(
                    server.http.get(f"/api/v1/sweeps/{sweep.id}?wait=2").raise_for_status().content
                )
            return len(client.runs(sweep.id, status="finished"))

    with ThreadPoolExecutor(50) as threads:
        assert list(threads.map(use, range(50))) == [8] * 50
    assert 'status="5' not in server.http.get("/metrics").text


def test_resources_that_no_node_has_are_refused(client):
    with pytest.raises(InputError, match="resources: no node has 3 CPU; the closest has 2 CPU"):
        client.submit(SMALL | {"resources": {"cpu": 3}})


def test_a_frozen_worker_is_replaced(server, client):
    sweep_id = client.submit(lasting(3)).id
    frozen = psutil.Process(until(lambda: server.busy_workers(sweep_id))[0].process_id)
    assert frozen in server.family()
    os.kill(frozen.pid, signal.SIGSTOP)
    assert client.wait(sweep_id).progress.finished == 4
    assert any("worker was lost" in event.message for event in client.events(sweep_id))


def test_run_beside_serve_trains_its_own_sweep_until_it_dies(server, client, tmp_path, direct):
    spec = lasting(2, packs=4, name="beside")
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    with Process(
        server.home, "run", tmp_path / "spec.json", database_url=server.database_url, cpus=1, takeover_seconds=2
    ) as run:
        sweep_id = until(lambda: client.sweeps("beside").items)[0].id
        trainers = set()
        until(
            lambda: (
                trainers.update(each.process_id for each in server.busy_workers(sweep_id))
                or client.sweep(sweep_id).progress.finished
            )
        )
        assert trainers <= {process.pid for process in run.family()}
        run.stop(signal.SIGKILL)
        assert client.wait(sweep_id).state == "finished"
        until(lambda: not run.family(), 20)
    assert outcomes(client.runs(sweep_id, curves=True)) == outcomes(direct.runs(**spec))


def test_workers_hold_no_secrets_and_see_the_real_home(server):
    (raylet,) = [process for process in server.family() if process.name() == "raylet"]
    assert not [name for name in raylet.environ() if name.startswith("STEPSWEEP_")]
    assert (raylet.environ()["HOME"], raylet.environ()["RAY_AUTH_MODE"]) == (os.environ["HOME"], "token")
    assert (server.home / "token").stat().st_mode & 0o077 == 0


def test_a_real_schedule_fires(client):
    schedule = client.add_schedule(SMALL, cron="* * * * *")
    until(lambda: (last := client.schedule(schedule.id).last) and last.state == "finished")
    client.delete_schedule(schedule.id)


def test_schemathesis_finds_no_server_error(server, client, tmp_path):
    client.run(SMALL)
    command = [
        Path(sys.executable).parent / "schemathesis",
        "run",
        f"{server.url}/openapi.json",
        "--header",
        f"Authorization: Bearer {TOKEN}",
    ]
    options = [
        "--checks",
        "not_a_server_error,response_schema_conformance",
        "--max-examples",
        "20",
        "--seed",
        "1",
        "--request-timeout",
        "60",
    ]
    done = subprocess.run(
        [*command, *options, "--suppress-health-check", "all", "--no-color"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-8000:]
