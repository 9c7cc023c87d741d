"""A rule means the same on every engine, and what torch would make of its lines."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from stepsweep.optimizers import optimizer_class, rule
from stepsweep.optimizers.jit.switch import torch_operators_only
from stepsweep.sweeps.problem import Extent, Problem, ResolvedTask
from stepsweep.sweeps.protocol import PackedRun
from stepsweep.workers.data.splits import Data, Split
from stepsweep.workers.engines.simd.engine import SimdEngine
from stepsweep.workers.engines.simd.objective import Objective
from stepsweep.workers.models.linear import linear_task

X, Y = np.random.default_rng(0).normal(size=(9, 21)), np.random.default_rng(1).normal(size=9)
FORMS = [
    *("({} + {})", "({} - {})", "({} * {})", "({} / (1 + {}.abs()))", "torch.maximum({}, {})", "{}.minimum({})"),
    *("torch.where({} > 0.123, {}, -w)", "{}.where({} < 0.321, m)", "torch.sign({} + 0.37) * {}"),
    *("({}.tanh().exp() - {})", "(torch.log(1 + {} ** 2) * {})", "(torch.sqrt(abs({}) + 1) * {})"),
    *("({}.clamp(-0.5, 0.7) + torch.clamp({}, min=0.1))", "({} / (1 + {}.norm()))", "({} * torch.norm({}))"),
    *("(({} >= 0.41).double() - ({} <= -0.43).double())", "({} * beta**t + {})"),
]
EXPRESSIONS = st.recursive(
    st.sampled_from(["w", "g", "m"]),
    lambda inner: st.builds(lambda form, a, b: f"({form.format(a, b)})", st.sampled_from(FORMS), inner, inner),
    max_leaves=5,
)


def function_of(direction, state="g"):
    return eval(f"lambda w, g, m, *, lr, t, beta=0.5: (w - lr * {direction}.tanh(), {state})", {"torch": torch})


def gradients(weight, bias):
    error = 2 * (torch.tensor(X, device=weight.device) @ weight + bias - torch.tensor(Y, device=weight.device)) / len(Y)
    return torch.tensor(X.T, device=weight.device) @ error, error.sum()[None]


def as_torch_reads_it(function):
    weights = [torch.zeros(size, dtype=torch.float64) for size in (21, 1)]
    state = list(weights)
    for t in range(1, 5):
        steps = [function(w, g, m, lr=0.1, t=t) for w, g, m in zip(weights, gradients(*weights), state, strict=True)]
        weights, state = zip(*steps, strict=True)
    return torch.cat(weights).tolist()


def by_class(function, device="cpu"):
    weights = [torch.zeros(size, dtype=torch.float64, device=device) for size in (21, 1)]
    optimizer = optimizer_class(rule(function))(weights, lr=0.1)
    for _ in range(4):
        for each, gradient in zip(weights, gradients(*weights), strict=True):
            each.grad = gradient
        optimizer.step()
    return torch.cat(weights).tolist()


def by_tensors(function):
    with torch_operators_only():
        return by_class(function)


def by_simd(function):
    extent, own = Extent(rows=9, validation_rows=0, weights=22, row_cost=22), rule(function)
    problem = Problem(task=ResolvedTask(model="linear"), batch_size=9, steps=4, precision="float64", extent=extent)
    engine = SimdEngine(linear_task(Objective(Data({"train": Split(X, Y)}, 0), "squared", True)), problem)
    trainer = engine.start(problem, own, [PackedRun(0.1, dict(own.defaults))], 0)
    trainer.train(4)
    return trainer.state()[0]["stored w"][0, :, 0].tolist()


ON_A_CPU = [by_class, by_tensors, by_simd]


@pytest.mark.parametrize(
    "engines",
    [ON_A_CPU, pytest.param([lambda each: by_class(each, "cuda")], marks=pytest.mark.gpu)],
    ids=["cpu", "gpu"],
)
@settings(max_examples=25)
@given(EXPRESSIONS, EXPRESSIONS)
def test_random_rules_are_equal_on_every_engine(engines, direction, state):
    function = function_of(f"(g + {direction})", state)
    for engine in engines:
        assert engine(function) == pytest.approx(as_torch_reads_it(function), abs=1e-9), engine


@pytest.mark.parametrize("engine", ON_A_CPU)
def test_comparisons_add_and_subtract_as_numbers(engine):
    function = function_of("((g > 0) + (g > 0.1) - ((g < 0) - (g < -0.1)) + ((g > 0) & ~(w > 0)))")
    same = function_of(
        "(1.0 * (g > 0) + 1.0 * (g > 0.1) - 1.0 * (g < 0) + 1.0 * (g < -0.1) + 1.0 * (g > 0) * (w <= 0))"
    )
    assert engine(function) == pytest.approx(as_torch_reads_it(same), abs=1e-7)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda w, g, *, lr: w - lr * torch.sin(g), "it calls torch.sin"),
        (lambda w, g, *, lr: w - lr * g.mean(), "it uses 'mean'"),
        (lambda w, g, *, lr: w - lr * math.sqrt(g), "Python number"),
        (lambda w, g, *, lr: w - lr * np.sign(g), "ufunc"),
        (lambda w, g, *, lr: w - lr if g > 0 else w, "torch.where"),
    ],
)
def test_what_a_rule_may_not_use_is_named_with_what_it_may(function, cause):
    with pytest.raises(TypeError, match=f"{cause}.*A rule may use"):
        by_class(function)
