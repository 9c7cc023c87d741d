"""Real workers, pools and receivers that hang, freeze or are only slow."""

import json
import os
import shutil
import signal
from pathlib import Path

import psutil
import pytest
from processes import CAN_HANG, HANG, HOLD_THE_GIL, Process, Server, cli, is_alive, until
from receivers import Receiver
from specs import SMALL, lasting, outcomes

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("hangs")]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """On one core, and with a long TMPDIR, as a Slurm job has."""
    home, one_core = tmp_path_factory.mktemp("hangs"), ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    settings = {"slice_seconds": 0.2, "checkpoint_seconds": 0.3, "silence_seconds": 6, "cpus": None, "TMPDIR": home}
    with Receiver(hangs=True) as hanging, Receiver() as receiver:
        settings |= {"webhooks": f"{hanging.address},{receiver.address}", "webhook_secret": "s"}
        with Server(home, prefix=one_core, **settings, **CAN_HANG) as started:
            started.hanging, started.receiver = hanging, receiver
            yield started
    assert "Traceback" not in started.log.read_text()


def worker_of(server, sweep_id):
    until(lambda: server.client.sweep(sweep_id).progress.share > 0)
    return psutil.Process(until(lambda: server.busy_workers(sweep_id))[0].process_id)


def events_of(server, sweep_id):
    return " ".join(event.message for event in server.client.events(sweep_id))


def test_one_allowed_core_makes_one_worker_and_one_receiver_delays_no_other(server):
    for _ in range(4):
        server.client.run(SMALL)
    assert [node.cpu for node in server.client.workers().nodes] == [1]
    until(lambda: len(server.receiver.calls) == 4)
    assert len(server.hanging.calls) < 4


def test_a_load_that_holds_the_gil_is_shown_and_left_alone(server):
    sweep_id = server.client.submit(lasting(2, packs=1)).id
    worker = worker_of(server, sweep_id)
    worker.send_signal(HOLD_THE_GIL)
    until(lambda: "no progress for" in (server.client.sweep(sweep_id).waiting or ""))
    assert server.client.wait(sweep_id).progress.finished == 2
    assert is_alive(worker) and "worker" not in events_of(server, sweep_id)


def test_a_hung_step_makes_way_for_priority_and_loses_nothing(server, direct):
    spec = lasting(2, packs=1)
    sweep_id = server.client.submit(spec).id
    worker = worker_of(server, sweep_id)
    worker.send_signal(HANG)
    assert server.client.run(SMALL | {"priority": 100, "reuse": False}).state == "finished"
    assert not is_alive(worker) and "higher priority needed it" in events_of(server, sweep_id)
    assert outcomes(server.client.runs(server.client.wait(sweep_id).id, curves=True)) == outcomes(direct.runs(**spec))


@pytest.mark.parametrize("how", [signal.SIGSTOP, signal.SIGKILL], ids=lambda how: how.name)
def test_a_frozen_or_killed_pool_is_replaced_and_tidied(server, how):
    sweep_id = server.client.submit(lasting(1, packs=1)).id
    worker, pool = worker_of(server, sweep_id), server.pool()
    folder = Path(pool.cwd()).parent
    pool.send_signal(how)
    assert server.client.wait(sweep_id).progress.finished == 2
    until(lambda: not is_alive(pool) and not is_alive(worker))
    assert not folder.exists()


def test_a_killed_run_is_resumed_at_once_and_then_restored(tmp_path):
    home, spec = tmp_path / "home", tmp_path / "spec.json"
    spec.write_text(json.dumps(lasting(2, packs=1)))
    with Process(home, "run", spec, cpus=1, checkpoint_seconds=0.1, slice_seconds=0.1) as run:
        sweep_id = until(lambda: list(home.glob("checkpoints/*/*")))[0].parent.name
        cli(home, "backup", tmp_path / "backup.db")
        assert "in use" in cli(home, "restore", tmp_path / "backup.db", status=2).stderr
        run.stop(signal.SIGKILL)
    assert json.loads(cli(home, "resume", sweep_id, "--wait", "--json", cpus=1).stdout)["state"] == "finished"
    assert not (home / "stepsweep.db-wal").exists()
    shutil.rmtree(home)
    assert "Restored 1 sweep" in cli(home, "restore", tmp_path / "backup.db").stdout
    assert json.loads(cli(home, "show", sweep_id, "--json").stdout)["id"] == sweep_id
