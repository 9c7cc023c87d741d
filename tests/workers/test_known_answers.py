"""Figures from an independent NumPy implementation, and from theory."""

import numpy as np
import pytest
import torch
from places import needs_data

from examples.paper.published import FIGURE_3, FIGURE_3_METHODS, SWEEP_METHODS, SWEEPS, known_task
from stepsweep.optimizers import RULES, optimizer_class


@pytest.mark.parametrize(
    "data", [pytest.param(name, marks=[needs_data] * (name != "breast_cancer")) for name in SWEEPS]
)
def test_step_size_sweeps(direct, data):
    grid = {"min": 1e-8, "max": 1e3, "points": 45}
    results = direct.results(
        task=known_task(data), optimizers=SWEEP_METHODS, lr=grid, seeds=10, steps=5000, batch_size=10
    )
    for method in results.methods:
        good_decades, best = SWEEPS[data][method.index]
        assert method.good_decades == pytest.approx(good_decades, abs=0.1), method.label
        assert method.best == pytest.approx(best, abs=5e-4), method.label


@needs_data
@pytest.mark.parametrize("data", FIGURE_3)
@pytest.mark.slow
def test_the_papers_third_figure(direct, data):
    methods = [method | {"lr": lr} for method, (_, lr) in zip(FIGURE_3_METHODS, FIGURE_3[data], strict=True)]
    results = direct.results(
        task=known_task(data), optimizers=methods, seeds=60, steps=5000, batch_size=10, aggregate="median"
    )
    for method in results.methods:
        low, high = FIGURE_3[data][method.index][0]
        assert low - 0.003 <= method.best <= high + 0.003, method.label


@pytest.mark.parametrize("data", ["synthetic", "breast_cancer", "diabetes", pytest.param("heart", marks=needs_data)])
def test_kate_is_scale_invariant_and_adagrad_is_not(direct, data):
    results = direct.results(
        task={"model": "linear" if data == "diabetes" else "logistic", "data": data},
        optimizers=["kate", "adagrad"],
        lr={"min": 1e-6, "max": 1e6, "points": 25},
        seeds=3,
        grid={"task.feature_scale": [0, 10]},
    )

    def largest_gap(label):
        unscaled, scaled = sorted(
            (each for each in results.methods if each.label == label), key=lambda each: each.setting
        )
        pairs = [
            (one.score, other.score)
            for one, other in zip(unscaled.curve, scaled.curve, strict=True)
            if one.lr <= unscaled.best_lr
        ]
        return max(abs(one - other) / max(1, one) for one, other in pairs)

    assert largest_gap("kate") < 1e-8
    assert largest_gap("adagrad") > 1e-2


def test_gradient_descent_on_a_quadratic_follows_the_closed_form_and_blows_up_above_its_limit(direct):
    task, eigenvalues = {"model": "quadratic", "dimension": 3, "mu": 0.04, "L": 4}, np.array([0.04, 0.4, 4])
    runs = direct.runs(task=task, optimizers=["sgd"], lr=[0.01, 0.3, 0.499, 0.501, 0.9], steps=1000)
    for run in runs[:4]:
        expected = [eigenvalues @ (1 - run.lr * eigenvalues) ** (2 * step) / 2 for step in run.curve["step"]]
        assert run.curve["train_loss"] == pytest.approx(expected, rel=1e-9)
    assert runs[2].final["train_loss"] < runs[2].initial["train_loss"] < runs[3].final["train_loss"]
    assert runs[4].status == "diverged"


def test_a_step_size_for_each_coordinate_solves_a_quadratic_in_one_step():
    eigenvalues, weights = [0.01, 0.1, 1], [torch.ones(1, dtype=torch.float64, requires_grad=True) for _ in range(3)]
    optimizer = optimizer_class(RULES["sgd"])(
        [{"params": [w], "lr": 1 / each} for w, each in zip(weights, eigenvalues, strict=True)]
    )
    sum(each * w**2 / 2 for w, each in zip(weights, eigenvalues, strict=True)).backward()
    optimizer.step()
    assert [w.item() for w in weights] == pytest.approx([0, 0, 0], abs=1e-15)


@pytest.mark.parametrize("seed", range(3))
def test_adagrads_bound_for_convex_functions(seed):
    generator = torch.Generator().manual_seed(seed)
    optimum, scales = (
        torch.rand(6, generator=generator).double() * 2 - 1,
        10 ** (4 * torch.rand(6, generator=generator) - 2),
    )
    w, diameter, steps = torch.zeros(6, dtype=torch.float64, requires_grad=True), 2.0, 300
    optimizer, iterates, gradients = optimizer_class(RULES["adagrad"])([w], lr=diameter / 2**0.5), [], []

    def f(point):
        return (scales * (point - optimum).abs()).sum()

    for _ in range(steps):
        optimizer.zero_grad()
        f(w).backward()
        iterates.append(w.detach().clone())
        gradients.append(w.grad.clone())
        optimizer.step()
    assert (torch.stack(iterates) - optimum).abs().max() <= diameter
    assert f(torch.stack(iterates).mean(0)) <= 2**0.5 * diameter * torch.stack(gradients).norm(dim=0).sum() / steps


@pytest.mark.parametrize("name", ["kate", "adagrad", "adagrad_norm", "adam"])
def test_the_smallest_gradient_norm_falls_as_log_t_over_root_t(direct, name):
    def smallest_times_rate(steps):
        # Adam has this rate only with the step size 1/√T and beta2 = 1 - 1/T.
        method = {"name": name, "lr": 0.5} | ({"lr": steps**-0.5, "beta2": 1 - 1 / steps} if name == "adam" else {})
        task = {"model": "logistic", "data": "breast_cancer", "standardize": True, "gradient_norm": True}
        runs = direct.runs(task=task, optimizers=[method], seeds=5, steps=steps, batch_size=1)
        return np.mean([min(run.curve["train_gradient_norm"]) for run in runs]) * steps**0.5 / np.log(steps)

    first, *later = map(smallest_times_rate, (100, 1000, 10_000, 100_000))
    assert max(later) <= first


def test_adagrad_beats_sgd_on_rare_features(direct):
    results = direct.results(
        task={"model": "linear", "data": "rare_features"}, optimizers=["adagrad", "sgd"], steps=2000
    )
    adagrad, sgd = sorted(results.methods, key=lambda method: method.index)
    assert adagrad.intervals.best[1] < sgd.intervals.best[0]
