"""Nothing is lost or doubled, whatever dies or hangs."""

import json
import os
import random
import signal
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, suppress

import httpx
import psutil
import pytest
from cluster import Cluster
from postgres import BINARIES, Postgres
from processes import COMMAND, HANG, HANG_WITH_THE_GIL, Server, environment, is_alive, until
from specs import SMALL, lasting, outcomes

from stepsweep.service import ServiceError

FAULTS = int(os.environ.get("TEST_FAULTS", "6"))
QUICK = {"slice_seconds": 0.2, "checkpoint_seconds": 0.3, "takeover_seconds": 2}
NETWORK = {
    "task": {"model": "mlp", "data": "digits", "dropout": 0.1},
    "optimizers": ["kate", "adam"],
    "lr": [1e-3, 1e-2],
    "seeds": 1,
    "steps": 2500,
    "reuse": False,
}


def patiently(ask):
    def answer():
        with suppress(ServiceError):
            return [ask()]

    return until(answer)[0]


@pytest.mark.slow
@pytest.mark.timeout(300 + 60 * FAULTS)
@pytest.mark.parametrize(
    "database",
    ["sqlite", pytest.param("postgresql", marks=pytest.mark.skipif(not BINARIES, reason="needs PostgreSQL"))],
)
def test_random_faults(tmp_path, direct, database):
    rng, specs = random.Random(database), [lasting(0.5, packs=3, lr="auto"), lasting(4), NETWORK]
    expected = [outcomes(direct.runs(**spec)) for spec in specs]
    with Cluster(tmp_path) as cluster:
        postgres = Postgres() if database == "postgresql" else None
        if postgres:
            cluster.callback(postgres.remove)
        patience = {"silence_seconds": 8, "stall_seconds": 25}
        settings = QUICK | patience | {"database_url": postgres and postgres.new_database()}
        cluster.start_head()
        nodes, server = [cluster.join(), cluster.join()], cluster.serve(**settings)
        kinds = ["service", "worker", "node", "hung step", "frozen pool", *["database"] * bool(postgres)]
        submitted, done = [], Counter()
        for number in range(FAULTS):
            if number % len(kinds) == 0:
                rng.shuffle(kinds)

            def busy_workers(server=server):
                status = patiently(server.client.workers)
                if not status.queue:
                    submitted.extend(server.client.submit(spec).id for spec in specs)
                alive = {process.pid for node in nodes for process in node.family()}
                return [worker for worker in status.workers if worker.sweep and worker.process_id in alive]

            until(busy_workers)
            time.sleep(rng.uniform(0, 2))
            kind = kinds[number % len(kinds)]
            done[kind] += 1
            if kind == "service":
                server.stop(signal.SIGKILL)
                server = cluster.serve(**settings)
            elif kind == "worker":
                os.kill(rng.choice(until(busy_workers)).process_id, signal.SIGKILL)
            elif kind == "hung step":
                hung = psutil.Process(rng.choice(until(busy_workers)).process_id)
                hung.send_signal(rng.choice([HANG, HANG_WITH_THE_GIL]))
                # The signal may have come just after its last pack, so the queue is kept filled.
                until(lambda hung=hung: busy_workers() and not is_alive(hung), 180)
            elif kind == "frozen pool":
                (frozen := until(server.pool)).suspend()
                until(lambda frozen=frozen: not is_alive(frozen), 120)
            elif kind == "node":
                nodes.pop(rng.randrange(2)).stop(signal.SIGKILL)
                nodes.append(cluster.join())
            else:
                postgres.stop()
                time.sleep(rng.uniform(0, 3))
                postgres.start()
        for at, sweep_id in enumerate(submitted):
            sweep = server.client.wait(sweep_id)
            assert [run.error for run in server.client.runs(sweep_id, status="failed")] == []
            assert outcomes(server.client.runs(sweep_id, curves=True)) == expected[at % len(specs)]
            assert (sweep.state, sweep.progress.ended) == ("finished", len(expected[at % len(specs)]))
        print(f"{dict(done)} during {len(submitted)} sweeps")


@pytest.mark.slow
def test_a_second_service_takes_over_and_sigterm_stops_cleanly(tmp_path, database_url, direct):
    def checkpoints():
        return {path.read_bytes() for path in tmp_path.glob("checkpoints/*/[0-9]*")}

    spec, only_on_stopping = lasting(6), QUICK | {"checkpoint_seconds": 600}
    with ExitStack() as stack:
        first = stack.enter_context(Server(tmp_path, database_url=database_url, **QUICK))
        second = stack.enter_context(Server(tmp_path, database_url=database_url, **only_on_stopping))
        sweep_id = second.client.submit(spec).id
        until(checkpoints)
        assert len(second.family()) == 1 < len(first.family())
        first.stop(signal.SIGKILL)
        left_by_first = checkpoints()
        until(lambda: not first.family())
        until(
            lambda: {each.process_id for each in second.busy_workers(sweep_id)} & {each.pid for each in second.family()}
        )
        assert second.stop() == 0
        assert checkpoints() - left_by_first
        until(lambda: not second.family(), 5)
        third = stack.enter_context(Server(tmp_path, database_url=database_url, **QUICK))
        assert outcomes(third.client.runs(third.client.wait(sweep_id).id, curves=True)) == outcomes(direct.runs(**spec))


@pytest.mark.slow
def test_processes_that_start_together_on_a_new_database(tmp_path, database_url):
    env = environment(tmp_path, database_url=database_url)
    commands = [
        subprocess.Popen(
            [COMMAND, "token", "create", f"user{n}"], env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        for n in range(5)
    ]
    assert [command.communicate()[1] for command in commands] == [b""] * 5


@pytest.mark.slow
def test_a_full_disk_fails_clearly_and_corrupts_nothing(tmp_path, direct, database_url):
    """The home is a small file system that only the service's own mount namespace has."""
    home = tmp_path / "home"
    mounted = [
        "unshare",
        "--mount",
        "--map-root-user",
        "sh",
        "-c",
        f'mount -t tmpfs -o size=8m none {home} && exec "$@"',
        "sh",
    ]
    is_sqlite = database_url.startswith("sqlite")
    with Server(home, prefix=mounted, database_url=None if is_sqlite else database_url, **QUICK) as server:
        spec = lasting(5)
        sweep_id, filler = server.client.submit(spec).id, f"/proc/{server.popen.pid}/root{home}/filler"
        until(lambda: server.busy_workers(sweep_id))
        with pytest.raises(OSError, match="No space"), open(filler, "wb", buffering=0) as file:  # noqa: PTH123
            while True:
                file.write(b"0" * 4096)
        # With PostgreSQL the home still holds uploads and checkpoints.
        path, content = ("sweeps", json.dumps(SMALL)) if is_sqlite else ("datasets", "a,y\n1,0\n2,1\n" * 9000)
        refused = until(lambda: (answer := server.http.post(f"/api/v1/{path}", content=content)).is_error and answer)
        assert (refused.status_code, "disk is full" in refused.text) == (httpx.codes.INSUFFICIENT_STORAGE, True)
        server.says("disk is full" if is_sqlite else "checkpoint could not be saved")
        time.sleep(2)
        os.truncate(filler, 0)
        assert outcomes(server.client.runs(server.client.wait(sweep_id).id, curves=True)) == outcomes(
            direct.runs(**spec)
        )
