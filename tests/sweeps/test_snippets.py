"""Pasted into a plain loop, a method's lines train as its runs did."""

import numpy as np
import plain
import pytest
import torch

from stepsweep.service.sweeps import views
from stepsweep.sweeps.snippets import snippet, to_pytorch

pytestmark = pytest.mark.slow

ROWS, STEPS, BATCH = 60, 30, 10
BIASES = [{"match": "*bias", "lr_scale": 0.5, "weight_decay": 0}]


@pytest.fixture
def table(tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=(ROWS, 3)) * [1, 4, 0.2] * (random.random((ROWS, 3)) < 0.8)
    y = (x @ [1, 0.3, 2] + random.normal(size=ROWS) > 0.5).astype(float)
    np.savez(tmp_path / "table.npz", x=x, y=y)
    return str(tmp_path / "table.npz"), torch.tensor(x), torch.tensor(y)[:, None]


def test_pasted_lines_give_the_sweeps_own_losses(direct, table):
    path, inputs, targets = table
    methods = [
        {"name": "kate"},
        {"name": "kate", "eta": "auto", "lr_schedule": {"kind": "step", "gamma": 0.5}},
        {"name": "kate", "delta": [1, 2, 3, 4]},
        {"name": "kate", "groups": BIASES},
        {"name": "sgd", "nesterov": True, "lr_schedule": {"warmup": 5}},
        {"name": "adagrad", "delta": 0.1, "lr_schedule": "linear"},
        {"name": "adagrad", "p": 3},
        {"name": "lion", "lr_schedule": {"kind": "wsd", "warmup": 0.1, "final": 0.2}},
        {"name": "adamw", "weight_decay": 0.3, "groups": [BIASES[0] | {"beta1": 0.5}]},
        {"name": "adam", "betas": [0.8, 0.9], "lr_schedule": {"kind": "cosine", "warmup": 4, "final": 0.1}},
        {"name": "rmsprop", "centered": True},
        {"name": "torch.optim:NAdam", "betas": [0.7, 0.9]},
    ]
    results = direct.results(
        task={"model": "logistic", "data": path, "validation": 0},
        optimizers=[each | {"label": f"method {at}"} for at, each in enumerate(methods)],
        lr=0.02,
        seeds=1,
        steps=STEPS,
        batch_size=BATCH,
    )
    plan = views.provenance(direct.context, results.id).plan
    loss_function = torch.nn.functional.binary_cross_entropy_with_logits

    def final_loss(code):
        model = torch.nn.Linear(3, 1, dtype=torch.float64)
        for weight in model.parameters():
            torch.nn.init.zeros_(weight)
        exec(code, names := {"model": model, "inputs": inputs, "targets": targets, "loss_function": loss_function})

        def batch_loss(rows):
            return loss_function(model(inputs[rows]), targets[rows])

        plain.train(model, names["optimizer"], batch_loss, ROWS, BATCH, STEPS, 0, names.get("scheduler"))
        return batch_loss(slice(None)).item()

    pasted = {each.label: final_loss(snippet(plan, each)) for each in results.methods}
    assert pasted == pytest.approx({each.label: each.best for each in results.methods}, rel=1e-6)
    assert to_pytorch(plan, results).count("\noptimizer = ") == len(methods)


def test_muon_shares_the_model_with_adamw_and_clipping_is_named(direct, table):
    task = {"model": "mlp", "data": table[0], "hidden": [8, 8], "validation": 0}
    results = direct.results(task=task, optimizers=["muon"], lr=0.02, seeds=1, steps=10, clip_norm=2)
    code = to_pytorch(views.provenance(direct.context, results.id).plan, results)
    model = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Linear(8, 8), torch.nn.Linear(8, 2))
    exec(code, names := {"model": model})
    share = sum(each.numel() for each in names["hidden"]) / sum(each.numel() for each in model.parameters())
    assert share == pytest.approx(results.methods[0].shares["muon"], abs=0.06)
    assert len(names["adamw"].param_groups[0]["params"]) == 4
    assert "clip_grad_norm_(model.parameters(), 2.0)" in code
