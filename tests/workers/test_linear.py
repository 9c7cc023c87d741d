import math
import pickle
from dataclasses import replace

import numpy as np
import plain
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import datasets
from specs import SMALL, outcomes
from torch.nn import functional

from stepsweep.optimizers import KATE, RULES
from stepsweep.optimizers.jit.kernel import Kernel
from stepsweep.sweeps.protocol import Order
from stepsweep.workers.batches import BatchOrder
from stepsweep.workers.engines.simd.losses import VECTOR, exp_of_negative, log1p_of_fraction


def sample(kind, is_sparse):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(83, 12)) * (rng.random((83, 12)) < (0.15 if is_sparse else 1))
    x[0] = 1
    signal = x @ rng.normal(size=12) + rng.normal(size=83)
    return x, {"squared": signal, "logistic": 1.0 * (signal > 0), "softmax": np.digitize(signal, [-1, 0, 1]) * 1.0}[
        kind
    ]


def plain_metrics(kind, x, y, make_optimizer, batch_size, steps, seed, make_scheduler=None):
    x, y = torch.tensor(np.c_[x, np.ones(len(x))]), torch.tensor(y)
    model = torch.nn.Linear(x.shape[1], len(y.unique()) if kind == "softmax" else 1, bias=False).double()
    torch.nn.init.zeros_(model.weight)

    def loss(rows):
        z = model(x[rows])
        if kind == "softmax":
            return functional.cross_entropy(z, y[rows].long())
        return (functional.mse_loss if kind == "squared" else functional.binary_cross_entropy_with_logits)(
            z[:, 0], y[rows]
        )

    optimizer = make_optimizer(model.parameters())
    plain.train(model, optimizer, loss, len(x), batch_size, steps, seed, make_scheduler and make_scheduler(optimizer))
    predicted = model(x).argmax(1) if kind == "softmax" else model(x)[:, 0] > 0
    accuracy = {} if kind == "squared" else {"train_accuracy": (predicted == y).double().mean().item()}
    return {"train_loss": loss(slice(None)).item(), **accuracy}


def task_for(kind, x, y, folder):
    datasets.dump_svmlight_file(sparse.csr_matrix(x), y, str(folder / "data.svm"), zero_based=False)
    return {"model": "linear" if kind == "squared" else "logistic", "data": str(folder / "data.svm"), "validation": 0}


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("kind", ["squared", "logistic", "softmax"])
def test_packs_equal_plain_loops(direct, tmp_path, kind, is_sparse):
    x, y = sample(kind, is_sparse)
    methods = [
        *({"name": name, "delta": 0.5} if name == "kate" else {"name": name} for name in RULES),
        {"name": "sgd", "label": "heavy", "momentum": 0.7, "nesterov": True, "weight_decay": 0.01},
        {"name": "adagrad_norm", "label": "decayed", "weight_decay": 0.1, "delta": 2},
        {"name": "kate", "label": "pushed", "eta": 0.3, "delta": 1},
    ]
    runs = direct.runs(
        task=task_for(kind, x, y, tmp_path), optimizers=methods, lr=[0.003, 0.02], seeds=[4], steps=40, batch_size=7
    )
    assert len(runs) == 24
    for run in runs:
        options = {key: value for key, value in methods[run.method].items() if key not in ("name", "label")}
        make = plain.optimizer_named(run.optimizer)
        expected = plain_metrics(kind, x, y, lambda weights: make(weights, lr=run.lr, **options), 7, 40, 4)  # noqa: B023
        assert run.final == pytest.approx(expected, rel=1e-9), run.label


@pytest.mark.parametrize("kind", ["squared", "logistic"])
def test_automatic_options_follow_their_definitions(direct, tmp_path, kind):
    x, y = sample(kind, is_sparse=True)
    design = np.c_[x, np.ones(len(x))]
    derivative = -2 * y if kind == "squared" else 0.5 - y
    eta = torch.tensor(1 / (derivative @ design / len(y)) ** 2)
    delta = torch.tensor(np.mean(derivative**2) * (design**2).sum(0) / (design != 0).sum(0))
    methods = [
        {"name": "kate", "eta": "auto"},
        {"name": "kate", "label": "listed", "eta": eta.tolist(), "delta": delta.tolist()},
    ]
    runs = direct.runs(
        task=task_for(kind, x, y, tmp_path), optimizers=methods, lr=0.01, seeds=1, steps=30, batch_size="full"
    )
    expected = plain_metrics(kind, x, y, lambda weights: KATE(weights, lr=0.01, eta=eta, delta=delta), len(y), 30, 0)
    assert [run.final for run in runs] == [pytest.approx(expected, rel=1e-9)] * 2


@pytest.mark.parametrize(
    ("schedule", "factor"),
    [
        ("cosine", lambda step: (1 + math.cos(math.pi * step / 50)) / 2),
        (
            {"kind": "linear", "warmup": 0.2, "final": 0.5},
            lambda step: (step + 1) / 10 if step < 10 else 1 - (step - 10) / 80,
        ),
        ({"kind": "step", "every": 20, "gamma": 0.5}, lambda step: 0.5 ** (step // 20)),
    ],
)
def test_schedules(direct, tmp_path, schedule, factor):
    x, y = sample("logistic", is_sparse=False)
    task = task_for("logistic", x, y, tmp_path)
    runs = direct.runs(
        task=task, optimizers=["adam", "torch.optim.Adam"], lr=0.05, seeds=1, steps=50, lr_schedule=schedule
    )
    expected = plain_metrics(
        "logistic",
        x,
        y,
        lambda w: torch.optim.Adam(w, lr=0.05),
        10,
        50,
        0,
        lambda o: torch.optim.lr_scheduler.LambdaLR(o, factor),
    )
    assert [run.final for run in runs] == [pytest.approx(expected, rel=1e-9)] * 2


def test_options_on_a_grid_share_a_pack_and_equal_single_runs(direct):
    spec = SMALL | {"optimizers": ["adam"], "lr": 1e-4, "seeds": 1, "reuse": False}
    sweep_id = direct.submit(**spec, grid={"optimizer.beta2": [0.9, 0.99, 0.999]})
    assert [len(pack.runs) for pack in direct.next_order(sweep_id).packs] == [3]
    for run in direct.runs_of(direct.finish(sweep_id).id):
        (alone,) = direct.runs(**spec | {"optimizers": [{"name": "adam", "beta2": run.options["beta2"]}]})
        assert run.final == pytest.approx(alone.final, rel=1e-10)


def test_diverged_runs_leave_their_neighbours_exactly_as_they_were(direct):
    spec = {
        "task": {"model": "linear", "data": "diabetes"},
        "optimizers": ["sgd"],
        "seeds": 1,
        "steps": 500,
        "reuse": False,
    }
    mixed = direct.runs(**spec, lr={"min": 1e-3, "max": 1e6, "points": 19})
    stable = [run for run in mixed if run.status == "finished"]
    assert 3 < len(stable) < 12
    assert all(run.final == {"train_loss": None} for run in mixed if run.status == "diverged")
    assert outcomes(stable) == outcomes(direct.runs(**spec, lr=[run.lr for run in stable]))


def test_a_checkpoint_continues_exactly(direct):
    spec = {
        "task": {"model": "linear", "data": "diabetes"},
        "optimizers": [{"name": "sgd", "momentum": 0.5}],
        "seeds": 1,
    }
    order = direct.next_order(direct.submit(**spec, lr={"min": 1e-3, "max": 1e3, "points": 11}, steps=2000))
    (unbroken,) = direct.train(replace(order, slice_seconds=60)).packs
    interruptions = 0
    while not (report := direct.train(replace(order, slice_seconds=0)).packs[0]).ended:
        saved = direct.train(Order("suspend")).packs[0].checkpoint
        order, interruptions = (
            pickle.loads(pickle.dumps(replace(order, packs=[replace(order.packs[0], checkpoint=saved)]))),
            interruptions + 1,
        )
    assert interruptions > 10
    assert report.outcomes == unbroken.outcomes


def test_curves_run_from_the_initial_to_the_final_metrics(direct):
    (run,) = direct.runs(
        **SMALL | {"task": SMALL["task"] | {"validation": 0.25}, "optimizers": ["kate"], "lr": 1, "seeds": 1}
    )
    assert run.curve["step"] == list(range(0, 201, 10))
    assert list(run.final) == ["train_loss", "train_accuracy", "val_loss", "val_accuracy"]
    assert {name: (run.curve[name][0], run.curve[name][-1]) for name in run.final} == {
        name: (run.initial[name], run.final[name]) for name in run.final
    }
    assert run.initial["val_loss"] == pytest.approx(math.log(2))
    assert run.final["val_accuracy"] > 0.85


@given(st.integers(0, 99), st.integers(2, 40), st.integers(1, 39), st.lists(st.integers(1, 30), min_size=1, max_size=5))
def test_batch_order_is_the_documented_one_however_it_is_taken(seed, rows, batch_size, takes):
    batch_size = min(batch_size, rows - 1)
    order = BatchOrder(seed, rows, batch_size)
    taken = np.concatenate([order.take(steps) for steps in takes])
    assert np.array_equal(taken, plain.batches(seed, rows, batch_size, sum(takes)))


@pytest.mark.parametrize(
    ("function", "reference", "x"),
    [
        (exp_of_negative, np.exp, [*-np.geomspace(1e-20, 699, 996), 0, -1e9, -np.inf, np.nan]),
        (log1p_of_fraction, np.log1p, [*np.geomspace(1e-300, 1, 500), *np.linspace(0, 1, 499), np.nan]),
    ],
)
def test_vector_functions_are_right_to_rounding(function, reference, x):
    kernel, values = Kernel(), np.array(x)
    for block in kernel.range(0, len(x) // 8):
        kernel.array("x", VECTOR)[block] = function(kernel.array("x", VECTOR)[block])
    kernel.compile()(x=values)
    np.testing.assert_allclose(values, reference(x), rtol=1e-15)


@pytest.mark.parametrize("batch_size", [13, "full"])
def test_prefetching_changes_no_result(make_direct, monkeypatch, batch_size):
    def runs(data_seed):
        task = {"model": "logistic", "data": "breast_cancer", "data_seed": data_seed}
        spec = {"task": task, "optimizers": ["kate"], "lr": [0.1, 1], "seeds": 1, "steps": 50, "batch_size": batch_size}
        return [(run.final, run.curve) for run in make_direct().runs(**spec)]

    usual = runs(data_seed=0)
    monkeypatch.setattr("stepsweep.workers.engines.simd.objective.CACHED_ITEMS", 0)
    # The seed changes nothing in this data, but makes it another task, which is loaded afresh.
    assert runs(data_seed=1) == usual
