from functools import partial

import plain
import pytest
import torch
from places import EXAMPLES
from sklearn.datasets import load_digits
from specs import SMALL
from torch import nn

from stepsweep.optimizers import optimizer_class
from stepsweep.service.sweeps import views
from stepsweep.service.sweeps.lookup import torch_optimizers
from stepsweep.sweeps.errors import InputError
from stepsweep.workers.plugins.importing import importer

TASK = """
import torch
from stepsweep.workers import Metric, Task
from helpers.layers import Net

class Pairs(torch.utils.data.Dataset):
    def __len__(self):
        return 50
    def __getitem__(self, row):
        return torch.tensor([row / 50, row % 3]), torch.tensor(row % 2 * 1.0)

def task(packable=True):
    error = Metric(lambda outputs, target: (outputs - target).abs().max(), higher_is_better=False)
    return Task(lambda: Net(packable), Pairs(), torch.nn.functional.mse_loss, metrics={"worst": error})
"""
LAYERS = """
import torch

class Net(torch.nn.Linear):
    def __init__(self, packable):
        super().__init__(2, 1)
        self.packable = packable
    def forward(self, x):
        y = super().forward(x)[:, 0] * 1
        return y if self.packable or y.sum().item() < 1e30 else -y
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "helpers").mkdir()
    (tmp_path / "helpers/layers.py").write_text(LAYERS)
    (tmp_path / "mine.py").write_text(TASK)
    (tmp_path / "unrelated.py").write_text("secret = 1")
    return tmp_path


def spec_for(folder, **more):
    return {
        "task": {"model": f"{folder}/mine.py:task"},
        "optimizers": ["adam"],
        "lr": [0.01, 0.02, 0.04, 0.08, 0.1, 0.2],
        "seeds": 1,
        "steps": 30,
        "batch_size": 8,
        **more,
    }


@pytest.mark.slow
def test_a_model_is_packed_when_it_can_be_with_the_same_results_from_a_copy_of_its_code(direct, folder):
    sweep_id = direct.submit(**spec_for(folder, grid={"task.options.packable": [True, False]}, metric="train_worst"))
    (folder / "helpers/layers.py").write_text("raise RuntimeError('edited during the sweep')")
    assert [len(pack.runs) for pack in direct.next_order(sweep_id).packs] == [6, *[1] * 6]
    results, runs = direct.finish(sweep_id), direct.runs_of(sweep_id)
    assert [run.final for run in runs[:6]] == [pytest.approx(run.final, rel=1e-4) for run in runs[6:]]
    assert not results.higher_is_better
    assert set(importer.snapshot.modules) == {"mine", "helpers", "helpers.layers"}
    with pytest.raises(InputError, match="edited during the sweep"):
        direct.submit(**spec_for(folder))


PICKY = """
import torch
from stepsweep.workers import Task

x = torch.linspace(-1, 1, 40)[:, None]
shared = torch.nn.Linear(1, 1)

def loss(outputs, target):
    assert not outputs.isnan().any()
    return ((outputs - target) ** 2).mean()

def task(fresh=True):
    return Task(lambda: torch.nn.Linear(1, 1) if fresh else shared, (x, x + 50), loss)
"""


@pytest.mark.usefixtures("inspects_here")
def test_an_error_on_nan_is_divergence_and_the_mean_is_no_achievement(direct, folder):
    (folder / "mine.py").write_text(PICKY)
    (method,) = direct.results(**spec_for(folder, optimizers=["sgd"], lr=[0.3, 1e9])).methods
    assert [point.diverged for point in method.curve] == [0, 1]
    assert method.target == pytest.approx(0.1 * torch.linspace(-1, 1, 40).var(correction=0).item(), abs=0.005)
    with pytest.raises(InputError, match="shares weights between runs"):
        direct.submit(**spec_for(folder, task={"model": f"{folder}/mine.py:task", "options": {"fresh": False}}))


@pytest.mark.usefixtures("inspects_here")
def test_an_error_shows_the_users_own_traceback_before_any_run(direct, folder):
    (folder / "helpers/layers.py").write_text(LAYERS.replace("[:, 0] * 1", "[:, 7]"))
    with pytest.raises(InputError) as raised:
        direct.submit(**spec_for(folder))
    assert f'{folder}/helpers/layers.py", line 9, in forward' in str(raised.value)
    assert "IndexError" in str(raised.value)
    assert "inspection.py" not in str(raised.value)
    assert views.sweep_page(direct.context, 1, 0).total == 0


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ({"name": "nadam", "betas": [2, 0.9]}, "Invalid beta parameter"),
        ({"name": "nadam", "beats": 1}, "did you mean 'betas'"),
        ({"name": f"{EXAMPLES}/my_rule.py:lion", "beta1": 3}, "beta1 must be at least 0 and below 1"),
        ({"name": f"{EXAMPLES}/my_rule.py:tiger"}, "has no attribute 'tiger'"),
        ({"name": "absent.py:lion"}, "there is no file"),
    ],
)
@pytest.mark.usefixtures("inspects_here")
def test_bad_methods(direct, method, message):
    with pytest.raises(InputError, match=message):
        direct.submit(**SMALL | {"optimizers": [method]})


@pytest.mark.usefixtures("inspects_here")
def test_a_users_rule_gets_the_compiled_path_and_a_class_and_is_never_reused(direct):
    from examples.my_rule import lion

    spec = SMALL | {
        "optimizers": [f"{EXAMPLES}/my_rule.py:lion"],
        "task": {"model": "quadratic"},
        "lr": [1e-3, 2e-3],
        "seeds": 1,
    }
    for run in direct.runs(**spec):
        w = torch.ones(2, dtype=torch.float64, requires_grad=True)
        optimizer = optimizer_class(lion)([w], lr=run.lr)
        for _ in range(200):
            w.grad = w.detach() * torch.tensor([0.01, 1])
            optimizer.step()
        assert run.final["train_loss"] == pytest.approx((0.01 * w[0] ** 2 + w[1] ** 2).item() / 2)
    assert [len(pack.runs) for pack in direct.next_order(direct.submit(**spec)).packs] == [2]


@pytest.mark.usefixtures("inspects_here")
def test_a_server_takes_plug_ins_by_the_names_its_operator_gave(make_direct, folder):
    server = make_direct(is_private=False, plugins=[f"pairs={folder}/mine.py:task", f"{EXAMPLES}/my_rule.py:lion"])
    assert server.results(**spec_for(folder, task="pairs", optimizers=["Lion"])).state == "finished"
    with pytest.raises(InputError, match="only plug-ins that its operator installed; it has pairs and lion"):
        server.submit(**spec_for(folder))
    with pytest.raises(InputError, match="STEPSWEEP_ENCODERS"):
        server.context.config.encoders = []
        (folder / "t.csv").write_text("text,label\n" + "".join(f"some words {at},{at % 2}\n" for at in range(30)))
        server.submit(task={"model": "bert", "data": str(folder / "t.csv"), "pretrained": "/etc"}, optimizers=["sgd"])


@pytest.mark.usefixtures("inspects_here")
def test_other_peoples_optimizers_match_their_own_loops(direct):
    from prodigyopt import Prodigy
    from schedulefree import AdamWScheduleFree

    methods = [
        {"name": "kate", "lr": 1e-3},
        {"name": "prodigyopt:Prodigy", "lr": 1, "d0": 1e-4},
        {"name": "schedulefree:AdamWScheduleFree", "lr": 0.003, "betas": [0.8, 0.99]},
    ]
    runs = direct.runs(task={"model": "mlp", "data": "digits"}, optimizers=methods, seeds=1, steps=60)
    x, y = (torch.tensor(each) for each in load_digits(return_X_y=True))
    own = [
        plain.optimizer_named("kate"),
        partial(Prodigy, d0=1e-4),
        partial(AdamWScheduleFree, betas=(0.8, 0.99)),
    ]
    for run, make in zip(runs, own, strict=True):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
        optimizer = make(model.parameters(), lr=run.lr)

        def loss(rows, model=model):
            return nn.functional.cross_entropy(model(x[rows].float()), y[rows])

        getattr(optimizer, "train", int)()
        plain.train(model, optimizer, loss, len(y), 32, 60, 0)
        getattr(optimizer, "eval", int)()
        assert run.final["train_loss"] == pytest.approx(loss(slice(None)).item(), rel=1e-3), run.label
        assert run.final["train_loss"] < run.initial["train_loss"] / 2


@pytest.mark.usefixtures("inspects_here")
def test_everything_in_torch_optim_can_be_a_method(direct):
    names = [name for name in torch_optimizers() if name != "muon"]  # A linear model has no hidden matrix.
    assert {"lbfgs", "sparseadam", "torch.optim.Adam"} <= set(names)
    runs = direct.runs(
        task={"model": "logistic", "data": "synthetic"}, optimizers=names, lr=0.1, seeds=1, steps=5, batch_size="full"
    )
    assert {run.label for run in runs if run.final["train_loss"] < run.initial["train_loss"]} == set(names)
