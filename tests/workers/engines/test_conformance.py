"""Every engine equals a plain loop, with the full recipe, whatever a run's neighbours, and across checkpoints."""

import random
from functools import partial

import numpy as np
import plain
import pytest
import tasks
import torch
from devices import EVERY_WAY, device_of, finish_with_interruptions, runner_for
from sklearn.datasets import load_digits
from specs import outcomes
from torch import nn
from torch.nn import functional

from stepsweep.workers.engines.rows.resident import crop_and_flip

pytestmark = pytest.mark.usefixtures("inspects_here")

STEPS, BATCH_SIZE, SEED = 24, 16, 3
# The optimizer, what a plain loop calls it, and enough step sizes for a stack or too few.
METHODS = {
    "a rule alone": ("adamw", torch.optim.AdamW, [0.02]),
    "a stack": ("kate", partial(plain.optimizer_named("kate"), delta=1e-4), [0.005, 0.01, 0.02, 0.03, 0.04]),
    "a rule with a norm": ("adagrad_norm", plain.optimizer_named("adagrad_norm"), [0.1]),
    "a class": ("nadam", torch.optim.NAdam, [0.02]),
}


@pytest.fixture
def digits(tmp_path):
    x, y = load_digits(return_X_y=True)
    np.savez(tmp_path / "digits.npz", x=x[:96].reshape(-1, 8, 8) / 16, y=y[:96])
    return {"data": str(tmp_path / "digits.npz"), "validation": 0}, torch.tensor(x[:96] / 16), torch.tensor(y[:96])


def hold_to_plain_loop(direct, way, method, task, make_model, take, whole, loss, metric="train_loss", rel=2e-4):
    """`take` makes a training batch of rows, and `whole` is what is scored."""
    name, optimizer, lrs = METHODS[method]
    options = {"weight_decay": 0.1} | ({"delta": 1e-4} if name == "kate" else {})
    spec = {"task": task, "optimizers": [{"name": name, **options}], "lr": lrs, "seeds": [SEED], "reuse": False}
    spec |= {"steps": STEPS, "batch_size": BATCH_SIZE, **plain.RECIPE}
    spec |= {"precision": "float32"} if task["model"] == "cnn" else {}
    direct.runner = runner_for(way)
    runs = direct.runs(**spec)
    assert not [note for each in direct.runner._loaded.values() for note in each.engine.notes if "not replayed" in note]
    assert outcomes(finish_with_interruptions(direct, direct.submit(**spec))) == outcomes(runs)
    for run in runs:
        torch.manual_seed(SEED), random.seed(SEED)
        model = make_model().to(device_of(way))
        make_optimizer = partial(optimizer, lr=run.lr, weight_decay=0.1)
        plain.train_with_recipe(
            model, make_optimizer, take, loss, 48 if ":" in task["model"] else 96, BATCH_SIZE, STEPS, SEED
        )
        assert run.final[metric] == pytest.approx(loss(model(whole[0]), whole[1]).item(), rel=rel), run.error
        assert run.final[metric] != pytest.approx(run.initial[metric], rel=10 * rel)


@pytest.mark.parametrize("method", METHODS)
def test_linear_models(direct, digits, method):
    task, x, y = digits

    def make_model():
        model = nn.Sequential(nn.Linear(64, 10, dtype=torch.float64))
        return model.apply(lambda layer: [nn.init.zeros_(each) for each in layer.parameters()])

    arguments = make_model, lambda rows: (x[rows], y[rows]), (x, y), functional.cross_entropy
    hold_to_plain_loop(direct, "eager", method, task | {"model": "logistic"}, *arguments, rel=1e-9)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("way", EVERY_WAY)
def test_a_users_tensors_with_batch_norm_and_dropout(direct, way, method):
    (x, y), whole = ([each.to(device_of(way)) for each in tasks.data(seed=seed)] for seed in (1, 2))
    task = {"model": f"{tasks.__file__}:regression"}
    arguments = tasks.network, lambda rows: (x[rows], y[rows]), whole, functional.mse_loss, "val_loss"
    hold_to_plain_loop(direct, way, method, task, *arguments)


@pytest.mark.parametrize("method", ["a rule alone", "a class"])
@pytest.mark.parametrize("way", EVERY_WAY)
def test_a_users_data_set_of_augmented_dicts(direct, way, method):
    def take(rows):
        items = [dataset[row] for row in rows]
        return [torch.stack([item[key] for item in items]).to(device_of(way)) for key in ("input", "target")]

    dataset, whole = tasks.Noisy(), [each.to(device_of(way)) for each in tasks.data(seed=2)]
    task = {"model": f"{tasks.__file__}:regression", "options": {"source": "dataset"}}
    hold_to_plain_loop(direct, way, method, task, tasks.network, take, whole, functional.mse_loss, "val_loss")


@pytest.mark.parametrize("way", EVERY_WAY)
def test_a_cnn_with_augmentation_and_dropout(direct, digits, way):
    task, x, y = digits
    x, y = x.float().view(-1, 8, 8, 1).to(device_of(way)), y.to(device_of(way))

    def normalised(pixels):
        return ((pixels - x.mean()) / x.std(correction=0)).permute(0, 3, 1, 2)

    def make_model():
        return nn.Sequential(
            nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.2), nn.Linear(64, 10)
        )

    task |= {"model": "cnn", "channels": [4], "dropout": 0.2, "augment": True}
    arguments = lambda rows: (normalised(crop_and_flip(x[rows])), y[rows]), (normalised(x), y), functional.cross_entropy
    hold_to_plain_loop(direct, way, "a rule alone", task, make_model, *arguments)


@pytest.mark.parametrize("source", [pytest.param("processes", marks=pytest.mark.slow), "stream", "endless"])
@pytest.mark.parametrize("way", ["eager", EVERY_WAY[-1]])
def test_loaders_and_streams_follow_the_seed_and_resume_exactly(direct, way, source):
    task = {"model": f"{tasks.__file__}:regression", "options": {"source": source}}
    spec = {"task": task, "optimizers": ["sgd", "torch.optim.SGD"], "lr": 0.05, "seeds": 2, "steps": STEPS}
    direct.runner = runner_for(way)
    runs = direct.runs(**spec)
    assert outcomes(finish_with_interruptions(direct, direct.submit(**spec), at=[0.5])) == outcomes(runs)
    by_rule, by_class = ([run.final["val_loss"] for run in runs if run.method == method] for method in (0, 1))
    assert by_rule == pytest.approx(by_class, rel=1e-4)
    assert by_rule[0] != pytest.approx(by_rule[1], rel=1e-2)
