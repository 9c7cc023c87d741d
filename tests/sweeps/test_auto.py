import math
import random

import numpy as np
import pytest
from curves import plan_for, results_for, runs_of, valley
from hypothesis import given
from hypothesis import strategies as st

from stepsweep.sweeps.planning.rounds import next_round


@given(st.floats(-9, 4), st.floats(0.08, 0.4))
def test_a_valley_is_found_and_measured_wherever_it_lies(at, slope):
    def formula(decade, seed):
        # As in training, a step size that is too small still helps a little, and one that is too large does harm.
        rise = slope * abs(decade - at)
        return rise if decade > at or rise < 0.5 else 1 - 0.25 / rise

    (method,) = results_for({"a": formula}).methods
    assert math.log10(method.best_lr) == pytest.approx(at, abs=0.15)
    assert method.good_decades == pytest.approx(0.2 / slope, abs=0.2)
    assert len(method.curve) <= 24
    assert method.flags == []


@pytest.mark.parametrize(("factor", "decade"), [(1, 4), (1000, 10)])
def test_the_bounds_grow_with_the_initial_loss(direct, tmp_path, factor, decade):
    from sklearn.datasets import load_diabetes

    x, y = load_diabetes(return_X_y=True)
    np.savez(tmp_path / "data.npz", x=x, y=y * factor)
    task = {"model": "linear", "data": str(tmp_path / "data.npz"), "validation": 0}
    (kate,) = direct.results(task=task, optimizers=["kate"]).methods
    assert math.log10(kate.best_lr) == pytest.approx(decade, abs=0.75)
    assert kate.flags == []


@pytest.mark.parametrize(
    ("formula", "verdict"),
    [
        (lambda *at: 1.0, "No method made progress"),
        (lambda *at: None, "Every run diverged"),
        (lambda decade, seed: 1 + random.Random(decade + seed).gauss(0, 0.004), "No method made progress"),
    ],
)
def test_curves_with_no_valley_end_soon_and_say_so(formula, verdict):
    results = results_for({"a": formula}, seeds=3)
    assert results.verdict.startswith(verdict)
    assert len(results.methods[0].curve) <= 20


def test_a_round_depends_on_the_results_and_not_on_their_order():
    formulas = {"a": valley(0.1, 0.2, -3.3), "b": valley(0.12, 0.1, 1.2)}
    plan = plan_for(formulas, seeds=2)
    first_round = runs_of(plan, formulas)[:16]
    shuffled = random.Random(0).sample(first_round, 16)
    assert next_round(plan, shuffled) == next_round(plan, first_round) != []
