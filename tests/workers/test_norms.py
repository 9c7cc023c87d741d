"""The gradient's norm and the update's size along a curve, against a plain loop's."""

import numpy as np
import plain
import pytest
import torch
from devices import EVERY_WAY, device_of, runner_for
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.utils import parameters_to_vector

from stepsweep.sweeps.problem import Extent, Problem, ResolvedTask
from stepsweep.workers.engines.networks.norms import measured_steps

pytestmark = pytest.mark.usefixtures("inspects_here")

X, Y = load_digits(return_X_y=True)


@pytest.fixture
def spec(tmp_path):
    np.savez(tmp_path / "digits.npz", x=X[:64], y=Y[:64])
    task = {"model": "mlp", "data": str(tmp_path / "digits.npz"), "validation": 0, "hidden": 8}
    return {"task": task, "optimizers": ["sgd"], "seeds": 1, "steps": 20, "batch_size": 16}


def plain_norms(lr, clip_norm, device):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 8), nn.ReLU(), nn.Linear(8, 10)).to(device)
    x, y, found = torch.tensor(X, dtype=torch.float32, device=device), torch.tensor(Y, device=device), []
    optimizer = torch.optim.SGD(model.parameters(), lr, momentum=0.5, nesterov=True)
    for rows in plain.batches(0, 64, 16, 20):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), clip_norm or 1e9)
        before = parameters_to_vector(model.parameters())
        optimizer.step()
        found.append((norm.item(), ((parameters_to_vector(model.parameters()) - before).norm() / before.norm()).item()))
    return zip(found[0], found[-1], strict=True)


@pytest.mark.parametrize("clip_norm", [0, 0.5])
@pytest.mark.parametrize(("name", "lr"), [("sgd", [0.01]), ("sgd", [0.003, 0.01]), ("torch.optim.SGD", [0.01])])
@pytest.mark.parametrize("way", EVERY_WAY)
def test_they_equal_a_plain_loops(direct, spec, way, name, lr, clip_norm):
    direct.runner = runner_for(way)
    spec |= {"optimizers": [{"name": name, "momentum": 0.5, "nesterov": True}], "lr": lr, "clip_norm": clip_norm}
    for run in direct.runs(**spec):
        gradient_norms, update_ratios = plain_norms(run.lr, clip_norm, device_of(way))
        assert run.curve["gradient_norm"][::2] == pytest.approx(gradient_norms, rel=1e-3)
        assert run.curve["update_ratio"][::2] == pytest.approx(update_ratios, rel=1e-3)
        assert run.curve["gradient_norm"][1] is None


def test_a_run_that_diverges_at_once_shows_its_first_step_and_leaves_its_neighbour_alone(direct, spec):
    spec["task"] |= {"objective": "regression"}
    steady, wild = sorted(direct.runs(**spec, lr=[1e-4, 1e3]), key=lambda run: run.lr)
    assert wild.status == "diverged" and wild.curve["update_ratio"][0] > 1000
    (alone,) = direct.runs(**spec, lr=1e-4, reuse=False)
    assert steady.curve["update_ratio"][::2] == pytest.approx(alone.curve["update_ratio"][::2], rel=1e-2)


@pytest.mark.parametrize(("steps", "row_cost", "count"), [(2000, 1, 20), (500, 1, 5), (500, 64, 20), (1, 1, 0)])
def test_cheap_steps_are_measured_more_rarely(steps, row_cost, count):
    extent = Extent(rows=100, validation_rows=0, weights=1, row_cost=row_cost)
    problem = Problem(task=ResolvedTask(model="mlp"), batch_size=16, steps=steps, precision="float32", extent=extent)
    assert {0, steps - 1} <= measured_steps(problem) and len(measured_steps(problem)) == 1 + count
