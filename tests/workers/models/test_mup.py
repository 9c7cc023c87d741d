"""μP's coordinate check: how much each layer's output has changed after a few steps, at two widths."""

import numpy as np
import pytest
import torch

from stepsweep.optimizers import RULES
from stepsweep.service.sweeps.views import provenance
from stepsweep.sweeps.errors import InputError
from stepsweep.sweeps.snippets import to_pytorch
from stepsweep.workers.engines.eager import EagerEngine
from stepsweep.workers.models import build_task

NARROW, WIDE = 32, 512


@pytest.fixture
def task_at(tmp_path):
    words = np.random.default_rng(0).choice(["so", "wide", "a", "net", "must", "keep", "its", "size\n"], 400)
    (tmp_path / "words.txt").write_text(" ".join(words))

    def task(model, width, parametrization):
        sizes = {
            "mlp": {"data": "digits", "standardize": True, "hidden": [width] * 3},
            "gpt": {"data": str(tmp_path / "words.txt"), "width": width, "layers": 1, "context": 8},
        }
        return {"model": model, **sizes[model], "parametrization": parametrization, "base_width": NARROW}

    return task


def started(direct, **spec):
    spec = {"seeds": 1, "steps": 3, "batch_size": 16, "lr_schedule": "constant", "clip_norm": 0} | spec
    (pack,) = direct.next_order(direct.submit(**spec)).packs
    engine = EagerEngine(build_task(pack.problem.task, direct.fetch, "cpu"), pack.problem, "cpu", 1)
    optimizer = RULES.get(pack.optimizer) or getattr(torch.optim, pack.optimizer.partition(":")[2])
    return engine, engine.start(pack.problem, optimizer, pack.runs, 0)


def changes(direct, **spec):
    engine, trainer = started(direct, **spec)
    (part,) = engine.workload.splits["train"].parts(np.arange(16), 16)

    def outputs(learner):
        found, layers = [], [each for each in learner.modules() if isinstance(each, torch.nn.Linear)]
        hooks = [each.register_forward_hook(lambda _, __, output: found.append(output.clone())) for each in layers]
        found.append(learner.model(part.batch[0]))
        for hook in hooks:
            hook.remove()
        sizes[:] = [each.numel() for each in found]
        return torch.cat([each.flatten() for each in found])

    sizes = []
    with torch.no_grad():
        before = trainer.model.map(outputs)[0]
        trainer.train(3)
        change = trainer.model.map(outputs)[0] - before
    return np.array([float(each.square().mean().sqrt()) for each in change.split(sizes)])


@pytest.mark.parametrize(
    ("model", "optimizer", "lr"),
    [
        ("mlp", "adam", 1e-3),
        ("mlp", "sgd", 0.1),
        ("mlp", "torch.optim.SGD", 0.1),
        ("gpt", "adamw", 1e-3),
        ("gpt", "sgd", 0.02),
    ],
)
def test_activations_keep_their_size_under_mup_and_grow_without(direct, inspects_here, task_at, model, optimizer, lr):
    def growth(parametrization):
        narrow, wide = (
            changes(direct, task=task_at(model, width, parametrization), optimizers=[optimizer], lr=lr)
            for width in (NARROW, WIDE)
        )
        return wide / narrow

    under_mup, standard = growth("mup"), growth("standard")
    assert under_mup.min() > 0.4 and under_mup.max() < 2
    assert standard.max() > 2 * under_mup.max()


@pytest.mark.parametrize("model", ["mlp", "gpt"])
def test_at_the_base_width_it_is_the_standard_one(direct, task_at, model):
    heads = {"heads": 1} if model == "gpt" else {}
    mup, standard = (
        direct.runs(task=task_at(model, NARROW, each) | heads, optimizers=["adamw"], lr=0.01, seeds=1, steps=3)[0].final
        for each in ("mup", "standard")
    )
    assert mup == pytest.approx(standard, rel=1e-5)


@pytest.mark.parametrize(("optimizer", "decays"), [("adamw", [2]), ("adamw", [2, 3]), ("torch.optim.AdamW", [2])])
def test_a_step_decays_every_weight_by_the_same_share(direct, inspects_here, task_at, optimizer, decays):
    """So large an `eps` leaves only the decay."""
    spec = {"optimizers": [{"name": optimizer, "eps": 1e9}], "lr": 0.1, "grid": {"optimizer.weight_decay": decays}}
    _, trainer = started(direct, task=task_at("mlp", 2 * NARROW, "mup"), **spec)
    before = [each.detach().clone() for each in trainer.model.weights]
    trainer.train(1)
    for old, new in zip(before, trainer.model.weights, strict=True):
        left = new.detach().reshape(len(decays), -1).norm(dim=1) / old.reshape(len(decays), -1).norm(dim=1)
        assert left.tolist() == pytest.approx([1 - 0.1 * each for each in decays], rel=1e-5)


@pytest.mark.parametrize(
    ("optimizer", "reason"), [("kate", "below `delta`"), ("muon", "whole matrices"), ("rprop", "gradient's scale")]
)
def test_other_optimizers_are_refused_with_a_reason(direct, inspects_here, task_at, optimizer, reason):
    with pytest.raises(
        InputError, match=rf"optimizers\[1\]: .*not defined for {optimizer}: .*{reason}.* It is for sgd"
    ):
        direct.submit(task=task_at("mlp", 64, "mup"), optimizers=["adam", optimizer])


def test_no_plain_optimizer_is_offered_to_paste(direct, task_at):
    results = direct.results(task=task_at("mlp", 64, "mup"), optimizers=["adam"], lr=[0.01, 0.1], seeds=1, steps=30)
    text = to_pytorch(provenance(direct.context, results.id).plan, results)
    assert "Under μP" in text and "torch.optim" not in text
