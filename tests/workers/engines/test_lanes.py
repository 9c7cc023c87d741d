"""What is particular to lanes: many packs at once, the check against eager steps, and a device that fails."""

import random
import subprocess
import sys
from dataclasses import replace

import plain
import pytest
import tasks
import torch
from devices import IN_LANES, device_of, runner_for
from specs import outcomes

from stepsweep.service.dispatch.packs import store_report
from stepsweep.service.sweeps import views
from stepsweep.sweeps.protocol import Node, Order
from stepsweep.workers.engines.interface import DeviceSpoiled
from stepsweep.workers.engines.lanes import capture, check, engine, lane
from stepsweep.workers.runner import Runner

pytestmark = pytest.mark.usefixtures("inspects_here")

SWEEP = {
    "task": {"model": f"{tasks.__file__}:regression"},
    "optimizers": ["kate", "sgd"],
    "lr": 0.02,
    "seeds": 2,
    "steps": 30,
}


@pytest.fixture(autouse=True)
def _many_lanes_on_a_cpu_too(monkeypatch):
    monkeypatch.setattr(engine, "SECONDS_OF_A_ROUND", 100)


def events(direct, sweep_id):
    return " ".join(event.message for event in views.events(direct.context, sweep_id, 0, 100))


@pytest.mark.parametrize("way", IN_LANES)
def test_runs_of_any_seed_and_method_train_together_as_each_would_alone(direct, way):
    direct.runner = runner_for(way)
    together, alone = (direct.submit(**SWEEP | {"steps": 100}, reuse=False) for _ in range(2))
    order = direct.next_order(together)
    for at, pack in enumerate(order.packs):
        report = direct.train(replace(order, action="continue" if at else "train", packs=[pack], slice_seconds=0))
    assert (len(report.holding), report.takes_more) == (4, True)
    store_report(direct.context, together, direct.train(Order("continue", slice_seconds=600)), direct.worker)
    while order := direct.next_order(alone):
        report = direct.train(replace(order, packs=order.packs[:1], slice_seconds=600))
        store_report(direct.context, alone, report, direct.worker)
    assert outcomes(direct.runs_of(together)) == outcomes(direct.runs_of(alone))
    assert "not replayed" not in events(direct, together)


@pytest.mark.parametrize("way", IN_LANES)
def test_diverged_runs_leave_a_stack_and_the_search_finds_the_range(direct, way):
    spec = {"task": {"model": "mlp", "data": "digits", "hidden": 8}, "optimizers": ["sgd"], "seeds": 1, "steps": 40}
    spec |= {"lr": [1e-3, 1e30, 1e-2] if way == "traces" else "auto", "reuse": False}
    (expected,), direct.runner = direct.results(**spec).methods, runner_for(way)
    (method,) = direct.results(**spec).methods
    assert (method.best_lr, method.best) == (expected.best_lr, pytest.approx(expected.best, rel=1e-3))
    assert way == "graphs" or [point.diverged for point in method.curve] == [0, 0, 1]


@pytest.mark.parametrize(
    ("trick", "said"),
    [
        ("reads", "reads a value back"),
        ("branches", "reads a value back"),
        ("counts", "changes calls in Python"),
        ("draws", "random numbers on the host"),
    ],
)
@pytest.mark.parametrize("way", IN_LANES)
def test_what_a_replay_would_miss_is_caught_and_trained_eagerly(direct, way, trick, said):
    direct.runner, device = runner_for(way), device_of(way)
    task = {"model": f"{tasks.__file__}:tricky", "options": {"trick": trick}}
    sweep_id = direct.finish(direct.submit(task=task, optimizers=["sgd"], lr=0.02, seeds=1, steps=40, batch_size=8)).id
    torch.manual_seed(0), random.seed(0)
    model, (x, y), (vx, vy) = (
        tasks.Tricky(trick).to(device),
        *([each.to(device) for each in tasks.data(seed=seed)] for seed in (1, 2)),
    )
    loss = torch.nn.functional.mse_loss
    plain.train(
        model, torch.optim.SGD(model.parameters(), lr=0.02), lambda rows: loss(model(x[rows]), y[rows]), 48, 8, 40, 0
    )
    assert direct.runs_of(sweep_id)[0].final["val_loss"] == pytest.approx(loss(model(vx), vy).item(), rel=1e-4)
    assert "not replayed as graphs" in events(direct, sweep_id) and said in events(direct, sweep_id)


@pytest.mark.parametrize("way", IN_LANES)
def test_comparing_with_eager_steps_catches_what_watching_python_does_not(direct, way, monkeypatch):
    monkeypatch.setattr(lane.Lane, "_watched", lambda self, step: step())
    direct.runner = runner_for(way)
    task = {"model": f"{tasks.__file__}:tricky", "options": {"trick": "draws"}}
    sweep_id = direct.finish(direct.submit(task=task, optimizers=["sgd"], lr=0.02, seeds=1, steps=10)).id
    assert "other weights than eager ones" in events(direct, sweep_id)


def test_a_pack_that_finds_no_memory_waits_for_the_others(direct, monkeypatch):
    direct.runner, open_lanes, train, close = runner_for("traces"), set(), lane.Lane.train, lane.Lane.close
    expected = outcomes(direct.runs(**SWEEP))

    def in_room_for_two(self, steps):
        if len(open_lanes | {self}) > 2:
            raise torch.OutOfMemoryError
        open_lanes.add(self)
        train(self, steps)

    monkeypatch.setattr(lane.Lane, "train", in_room_for_two)
    monkeypatch.setattr(lane.Lane, "close", lambda self: (open_lanes.discard(self), close(self)))
    assert outcomes(direct.runs(**SWEEP)) == expected


def test_a_capture_that_spoils_the_device_is_remembered(direct, monkeypatch):
    def spoil(self, step):
        raise DeviceSpoiled("capturing it failed", by_capture=True)

    monkeypatch.setattr(capture.TraceCapture, "record", spoil)
    direct.runner, sweep_id = runner_for("traces"), direct.submit(**SWEEP)
    store_report(direct.context, sweep_id, report := direct.train(direct.next_order(sweep_id)), direct.worker)
    assert (report.spoilage.by_capture, report.packs, report.holding) == (True, [], [])
    direct.runner = runner_for("traces")
    assert {run.status for run in direct.runs_of(direct.finish(sweep_id).id)} == {"finished"}
    assert "capturing it failed. A worker was replaced" in events(direct, sweep_id)


def test_a_fault_on_the_device_is_blamed_only_on_a_pack_that_was_alone(direct, monkeypatch):
    train = lane.Lane.train

    def with_fault(self, steps):
        if self._seed == 1 and self._steps_done >= 10 and self._stepper._rule.name == "sgd":
            raise DeviceSpoiled("an illegal address")
        train(self, steps)

    monkeypatch.setattr(lane.Lane, "train", with_fault)
    monkeypatch.setattr(engine, "check_replay", lambda new_lane: check.Finding("not tried", 1e-3))
    monkeypatch.setattr(engine.LaneEngine, "most_at_once", 4)
    direct.runner, sweep_id = runner_for("traces"), direct.submit(**SWEEP)
    statuses = {(run.label, run.seed): run.status for run in direct.runs_of(direct.finish(sweep_id).id)}
    assert statuses == dict.fromkeys([("kate", 0), ("kate", 1), ("sgd", 0)], "finished") | {("sgd", 1): "failed"}


@pytest.mark.gpu
def test_a_sticky_error_costs_a_worker_and_one_run(tmp_path):
    spec = {
        "task": {"model": f"{tasks.__file__}:faults_above", "options": {"lr": 1e3}},
        "optimizers": ["torch.optim.SGD"],
    }
    spec |= {"lr": [0.01, 0.02, 3], "seeds": 1, "steps": 400}
    code = f"""
from stepsweep.service import Client
with Client(local=True) as client:
    print(*(run.status for run in client.runs(client.wait(client.submit({spec!r}).id).id)))
"""
    done = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True)
    assert done.stdout.split() == ["finished", "finished", "failed"], done.stderr


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine's GPU works")
def test_a_worker_refuses_a_gpu_that_torch_cannot_use(direct):
    direct.runner = Runner("cuda")
    runs = direct.runs_of(direct.finish(direct.submit(**SWEEP)).id)
    assert {run.status for run in runs} == {"failed"}
    assert "driver" in runs[0].error and f"torch {torch.__version__}, built for" in runs[0].error


@pytest.mark.parametrize(("steps", "gpus"), [(200, 0), (200_000, 1)])
def test_a_short_sweep_does_not_wait_for_a_gpu(direct, steps, gpus):
    from stepsweep.service.db.models import SweepRow
    from stepsweep.service.dispatch import rounds

    sweep_id = direct.submit(task={"model": "mlp", "data": "digits"}, optimizers=["adam"], steps=steps)
    rounds.advance(direct.context, sweep_id, [Node("a", "a", 8, 1)])
    with direct.context.database.read() as session:
        assert session.get(SweepRow, sweep_id).resources["gpu"] == gpus
    assert direct.next_order(sweep_id).packs[0].problem.compiles == bool(gpus)
