"""Models, data and optimizers as researchers write them."""

import math
import sys
from functools import partial

import numpy as np
import plain
import pytest
import tasks
import torch
from devices import finish_with_interruptions
from places import EXAMPLES
from specs import SMALL, outcomes
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset, WeightedRandomSampler

from stepsweep.service.sweeps import actions, views
from stepsweep.sweeps.errors import InputError
from stepsweep.sweeps.spec.sweep import Extension
from stepsweep.workers import Task
from stepsweep.workers.engines.networks.workload import Workload
from stepsweep.workers.engines.rows import rows_of

pytestmark = pytest.mark.usefixtures("inspects_here")
CPU = torch.device("cpu")


def spec_for(name, options=None, **more):
    task = {"model": f"{tasks.__file__}:{name}", "options": options or {}}
    return {
        "task": task,
        "optimizers": ["sgd"],
        "lr": [0.01, 0.1],
        "seeds": 1,
        "steps": 20,
        "batch_size": "full",
    } | more


def collated(examples):
    return torch.utils.data.default_collate(examples) if isinstance(examples, list) else examples


def plain_run(name, lr, optimizer=torch.optim.SGD, prepare=lambda model: model, step=None):
    torch.manual_seed(0)
    task = getattr(tasks, name)()
    torch.manual_seed(0)
    model, (x, y), (val_x, val_y) = prepare(task.model()), collated(task.train), collated(task.validation)
    of_loss = task.loss.parameters() if isinstance(task.loss, nn.Module) else []
    optimizer = optimizer([*model.parameters(), *of_loss], lr=lr)

    @torch.enable_grad()
    def closure():
        optimizer.zero_grad()
        (loss := task.loss(model(x), y)).backward()
        return loss.detach()

    for _ in range(20):
        step(optimizer, closure) if step else (closure(), optimizer.step())
    outputs = model.eval()(val_x)
    functions = {"loss": task.loss} | {name: metric.function for name, metric in task.metrics.items()}
    return {f"val_{name}": pytest.approx(each(outputs, val_y).item(), rel=1e-4) for name, each in functions.items()}


def validation_of(run):
    return {name: value for name, value in run.final.items() if name.startswith("val_")}


@pytest.mark.parametrize(
    "name",
    [
        "two_heads",
        "shared_backbone",
        "frozen_part",
        "as_from_pretrained",
        "loss_with_weights",
        "input_gradient",
        "lazy_layers",
    ],
)
def test_each_run_equals_its_own_plain_loop(direct, name):
    prepare = nn.Module.train if name == "as_from_pretrained" else lambda model: model
    for run in direct.runs(**spec_for(name)):
        assert validation_of(run) == plain_run(name, run.lr, prepare=prepare), run.error


@pytest.mark.parametrize(
    ("name", "step", "gradients"),
    [
        ("Polyak", lambda optimizer, closure: optimizer.step(closure), 1),
        ("Sam", lambda optimizer, closure: (closure(), optimizer.step(closure)), 2),
        ("ShrinkingKate", None, 1),
    ],
)
def test_an_optimizer_gets_the_gradients_that_it_needs_and_no_more(direct, monkeypatch, name, step, gradients):
    spec, calls = (
        spec_for(
            "frozen_part" if name == "ShrinkingKate" else "loss_with_weights",
            optimizers=[f"{tasks.__file__}:{name}"],
            lr=0.1,
        ),
        [],
    )
    first, second = direct.submit(**spec), direct.submit(**spec)
    backward = torch.Tensor.backward
    monkeypatch.setattr("stepsweep.workers.engines.eager.constant_metrics", lambda *_: {})
    monkeypatch.setattr(torch.Tensor, "backward", lambda self: (calls.append(1), backward(self)))
    (run,) = direct.runs_of(direct.finish(first).id)
    assert len(calls) == 20 * gradients
    task = spec["task"]["model"].rpartition(":")[2]
    trained = lambda weights, lr: getattr(tasks, name)([each for each in weights if each.requires_grad], lr=lr)  # noqa: E731
    assert validation_of(run) == plain_run(task, 0.1, trained, step=step)
    assert outcomes(finish_with_interruptions(direct, second)) == outcomes([run])


def test_an_optimizer_function_keeps_its_groups_under_the_specs_and_the_schedule(direct):
    method = {"name": f"{tasks.__file__}:slow_head", "head_share": 0.5, "groups": [{"match": "*.bias", "lr_scale": 2}]}
    (run,) = direct.runs(**spec_for("regression", optimizers=[method], lr=0.1, lr_schedule="linear"))
    torch.manual_seed(0)
    model, (x, y), (val_x, val_y) = tasks.network(), tasks.data(), tasks.data(seed=2)
    groups = [
        {"params": [each], "lr": 0.1 * (0.5 if name.startswith("4.") else 1) * (2 if "bias" in name else 1)}
        for name, each in model.named_parameters()
    ]
    optimizer = torch.optim.SGD(groups, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / 20)
    plain.train(model, optimizer, lambda rows: functional.mse_loss(model(x), y), 48, 48, 20, 0, schedule)
    assert run.final["val_loss"] == pytest.approx(functional.mse_loss(model(val_x), val_y).item(), rel=1e-4)


@pytest.mark.parametrize("adamw_lr", [None, 1e-3])
def test_muon_trains_flattened_kernels_and_says_how_much(direct, tmp_path, adamw_lr):
    x, y = torch.randn(32, 6, 6, 3, generator=torch.Generator().manual_seed(0)), torch.arange(32) % 3
    np.savez(tmp_path / "images.npz", x=x.numpy(), y=y.numpy())
    task = {"model": "cnn", "data": str(tmp_path / "images.npz"), "validation": 0, "channels": [8]}
    method = {"name": "muon"} | ({"adamw_lr": adamw_lr} if adamw_lr else {})
    (result,) = direct.results(task=task, optimizers=[method], lr=0.02, seeds=1, steps=10, batch_size="full").methods
    torch.manual_seed(0)
    convolution, head = nn.Conv2d(3, 8, 3, padding=1), nn.Linear(72, 3)
    kernel = nn.Parameter(convolution.weight.detach().flatten(1))
    x = ((x - x.mean((0, 1, 2))) / x.std((0, 1, 2), correction=0)).permute(0, 3, 1, 2)
    optimizers = [
        torch.optim.Muon([kernel], lr=0.02, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([convolution.bias, *head.parameters()], lr=adamw_lr or 0.02),
    ]

    def loss():
        features = functional.conv2d(x, kernel.view(8, 3, 3, 3), convolution.bias, padding=1)
        return functional.cross_entropy(head(functional.max_pool2d(features, 2).relu().flatten(1)), y)

    for _ in range(10):
        loss().backward()
        for optimizer in optimizers:
            optimizer.step(), optimizer.zero_grad()
    assert result.best == pytest.approx(loss().item(), rel=0.02)
    assert result.shares == pytest.approx({"muon": 216 / 443, "adamw": 227 / 443})


def test_muon_leaves_out_embeddings_and_every_head_and_is_refused_with_nothing_to_train(direct):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.head, self.words, self.other_head = nn.Linear(8, 3), nn.Embedding(5, 8), nn.Linear(8, 2)
            self.block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)

        def forward(self, tokens):
            hidden = self.block(self.words(tokens))
            return self.head(hidden).sum() + self.other_head(hidden).sum() + (hidden @ self.words.weight.T).sum()

    task = Task(Model, (torch.arange(24).view(12, 2) % 5,), batch_loss=lambda model, batch: model(*batch))
    ends = {"self_attn.in_proj_weight", "self_attn.out_proj.weight", "linear1.weight", "linear2.weight"}
    assert Workload(task, CPU).hidden_matrices == {f"block.{name}" for name in ends}
    with pytest.raises(InputError, match="Muon would train nothing"):
        direct.submit(**SMALL | {"optimizers": ["muon"]})


def test_muon_gets_nearly_all_of_resnet18():
    from stepsweep.workers.models.resnet18 import resnet18
    from stepsweep.workers.task import BuiltInTask

    task = BuiltInTask(partial(resnet18, 3, 10), (torch.randn(2, 3, 8, 8), torch.arange(2)), functional.cross_entropy)
    workload = Workload(task, CPU)
    weights = workload.learner().named_weights()
    assert sum(weights[name].numel() for name in workload.hidden_matrices) == 11_159_232


def test_sys_exit_fails_the_run_once_with_its_message(direct, monkeypatch):
    sweep_id = direct.submit(**spec_for("tricky", {"trick": "counts"}, lr=0.1))
    monkeypatch.setattr(torch.Tensor, "backward", lambda self: sys.exit("the licence has run out"))
    tries, train = [], direct.train
    monkeypatch.setattr(direct, "train", lambda order: (tries.append(order), train(order))[1])
    (run,) = direct.runs_of(direct.finish(sweep_id).id)
    assert (run.status, len(tries)) == ("failed", 1)
    assert run.error.strip().endswith("SystemExit: the licence has run out")


def test_extending_is_refused_once_a_plug_ins_data_has_changed(direct, tmp_path):
    from stepsweep.workers import models
    from stepsweep.workers.plugins import torch_inspection

    def extend(seeds):
        torch_inspection._engine.cache_clear(), models._in_use.clear()  # As in the new process that inspects it.
        actions.extend(direct.context, sweep_id, Extension(seeds=seeds), "me")

    torch.save(tasks.data(), tmp_path / "rows.pt")
    sweep_id = direct.results(**spec_for("from_file", {"path": str(tmp_path / "rows.pt")})).id
    extend(2)
    torch.save(tasks.data(seed=5), tmp_path / "rows.pt")
    with pytest.raises(InputError, match="has changed since this sweep began"):
        extend(3)


def test_arrays_a_test_set_and_a_baseline(direct):
    results = direct.results(**spec_for("with_test_set"))
    best = min(direct.runs_of(results.id), key=lambda run: run.final["val_loss"])
    assert results.methods[0].test == best.final["test_loss"] != best.final["val_loss"]
    assert "test_loss" not in best.curve
    assert results.settings[0].reference.score == pytest.approx(3.3)
    with pytest.raises(InputError, match="never chooses"):
        direct.submit(**spec_for("with_test_set", metric="test_loss"))


def test_a_loaders_batch_size_workers_and_length(direct):
    def problem(source, **more):
        spec = spec_for("regression", {"source": source}, batch_size=None) | more
        return views.provenance(direct.context, direct.submit(**spec)).plan.settings[0].problem

    assert (problem("stream", steps=None, epochs=3, batch_size=16).steps, problem("endless").batch_size) == (9, 32)
    with pytest.raises(InputError, match="no known end"):
        problem("endless", steps=None, epochs=1)


def visited(loader, steps):
    rows = rows_of(loader, "train", None, torch.float32, CPU)
    feed = rows.feed(0, rows.batch_size, rows.batch_size, 0)
    return torch.cat([next(feed)[0].batch[0] for _ in range(steps)]).bincount(minlength=4).tolist()


def test_a_loaders_sampler_is_honoured():
    dataset = TensorDataset(torch.arange(4), torch.zeros(4))
    weighted = visited(DataLoader(dataset, 10, sampler=WeightedRandomSampler([0, 1, 1, 8], 100)), 200)
    assert weighted == pytest.approx([0, 200, 200, 1600], abs=45)
    assert visited(DataLoader(dataset, 2, sampler=SubsetRandomSampler([3, 1])), 5) == [0, 5, 0, 5]


def test_a_loaders_processes_do_the_loading():
    class Where(torch.utils.data.Dataset):
        def __len__(self):
            return 8

        def __getitem__(self, row):
            return torch.tensor(torch.utils.data.get_worker_info().id), 0

    assert visited(DataLoader(Where(), 4, num_workers=2), 6) == [12, 12, 0, 0]


@pytest.mark.parametrize(
    "name",
    [
        "multi_task",
        pytest.param("lightning_module", marks=pytest.mark.slow),
        pytest.param("hugging_face", marks=pytest.mark.slow),
    ],
)
def test_the_examples_learn(direct, name):
    from stepsweep.service.client.spec_files import read_spec

    results = direct.results(**read_spec(EXAMPLES / f"{name}.yaml", direct.upload))
    assert {run.status for run in direct.runs_of(results.id)} == {"finished"}
    (setting,) = results.settings
    assert max(method.best for method in results.methods) < 0.8 * setting.reference.score
    assert setting.reference.source != "initial score" or name == "hugging_face"
    assert name != "hugging_face" or setting.reference.score <= math.log(2) + 1e-4
