import io

import numpy as np
import pytest
import torch
from sqlalchemy import func, select

from stepsweep.service.db.models import WeightsRow
from stepsweep.service.errors import Conflict, NotFound
from stepsweep.service.storage import weights
from stepsweep.service.sweeps import actions
from stepsweep.sweeps.errors import InputError
from stepsweep.sweeps.spec.sweep import Extension
from stepsweep.workers import Task
from stepsweep.workers.runner import Runner

X = torch.randn(64, 3, generator=torch.Generator().manual_seed(0))
Y = X @ torch.tensor([1.0, -2, 3]) + 1


def kept(direct, sweep_id, label):
    with direct.context.database.read() as session:
        run, content = weights.kept(session, actions.get(session, sweep_id), label)
    return run, {name: torch.from_numpy(each) for name, each in np.load(io.BytesIO(content)).items()}


def best_of(direct, sweep_id, label):
    runs = [run for run in direct.runs_of(sweep_id) if run.label == label and run.status == "finished"]
    return min(runs, key=lambda run: run.final["train_loss"])


def test_a_linear_models_weights_give_its_best_score(direct, monkeypatch):
    monkeypatch.setattr(weights, "PIECE_BYTES", 100)
    task = {"model": "linear", "data": (X.double().numpy(), Y.double().numpy()), "validation": 0}
    spec = {"task": task, "optimizers": ["sgd", "kate"], "lr": [1e-3, 1e-2, 1e9], "steps": 40, "seeds": 2}
    with pytest.raises(Conflict, match="keep_weights"):
        kept(direct, direct.results(**spec).id, "sgd")
    sweep_id = direct.results(**spec, keep_weights="best").id
    for more in ([1e-4], [0.03]):
        actions.extend(direct.context, sweep_id, Extension(lr=more), "me")
        direct.finish(sweep_id)
        for label in ("sgd", "kate"):
            (run, state), best = kept(direct, sweep_id, label), best_of(direct, sweep_id, label)
            loss = (X.double() @ state["linear.weight"][0] + state["linear.bias"] - Y).square().mean()
            assert (run.id, float(loss)) == (best.id, pytest.approx(best.final["train_loss"], rel=1e-5))
    actions.remove(direct.context, sweep_id, "me")
    with direct.context.database.read() as session:
        assert not session.scalar(select(func.count()).select_from(WeightsRow))


def test_a_method_is_named_without_doubt(direct):
    spec = {"task": "quadratic", "optimizers": ["sgd"], "lr": 1, "steps": 500, "grid": {"task.L": [1, 1e9]}}
    sweep_id = direct.results(**spec, keep_weights="best").id
    assert kept(direct, sweep_id, "sgd (L=1)")[1]["linear.weight"].shape == (1, 2)
    for label, error, said in [
        ("sgd", InputError, "name one of"),
        ("adam", InputError, "unknown method"),
        ("sgd (L=1e+09)", NotFound, "no run"),
    ]:
        with pytest.raises(error, match=said):
            kept(direct, sweep_id, label)


@pytest.mark.slow
@pytest.mark.parametrize("as_on_gpu", [False, True])
def test_a_networks_weights_load_and_give_its_best_score(direct, as_on_gpu):
    def model():
        return torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.BatchNorm1d(8), torch.nn.Linear(8, 1))

    def loss(outputs, target):
        return (outputs[:, 0] - target).square().mean()

    direct.runner = Runner(as_on_gpu=as_on_gpu)
    sweep_id = direct.results(
        task=Task(model, (X, Y), loss),
        optimizers=[
            *({"name": "sgd", "label": f"sgd {each}", "momentum": each} for each in (0.1, 0.5)),
            torch.optim.RMSprop,
        ],
        lr=np.logspace(-3, 3, 7),
        steps=40,
        seeds=2,
        keep_weights="best",
    ).id
    for label in {run.label for run in direct.runs_of(sweep_id)}:
        (network := model().eval()).load_state_dict(kept(direct, sweep_id, label)[1])
        assert loss(network(X), Y).item() == pytest.approx(best_of(direct, sweep_id, label).final["train_loss"], 1e-4)
