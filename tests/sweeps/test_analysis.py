import json

import numpy as np
import pytest
from curves import results_for, valley
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from stepsweep.sweeps.analysis.curves import length_of, lengths_below, stretches_below

GRID = np.arange(-4, 4.1, 0.5)


def test_the_figures_of_two_valleys():
    results = results_for({"narrow": valley(0.2, 0.4, 1), "wide": valley(0.24, 0.02), "poor": valley(0.6, 0.1)}, GRID)
    wide, narrow, poor = results.methods
    assert (narrow.initial, narrow.best, narrow.best_lr, narrow.target) == approx((1, 0.2, 10, 0.28))
    assert (wide.good_decades, narrow.good_decades, poor.good_decades) == approx((4, 0.4, 0))
    assert (wide.own_good_decades, narrow.own_good_decades, poor.own_good_decades) == approx((7.6, 0.4, 0.8))
    assert (wide.good_range, poor.good_range) == (approx((0.01, 100)), None)
    assert (wide.sensitivity, narrow.sensitivity) == approx((0.015, 0.3))
    assert [each.flags for each in results.methods] == [[], [], []]
    assert results.finding == (
        "On train_loss, narrow has the best score (0.2) and wide the widest good range (4.0 decades of step size); "
        "poor never reached the target."
    )
    assert results.cautions == [
        "Measured from each method's own best score, poor has a wider range than narrow (0.8 decades against 0.4); "
        "with tolerance: 0.05, the widest would be narrow.",
        "With 1 seed, a lead cannot be told from luck.",
    ]
    assert results.verdict.endswith(
        "Use wide at a step size of 1 (or, for the best score, narrow at 10); "
        "it may be off by a factor of 100, and stays good from 0.01 to 100."
    )


def test_higher_is_better_mirrors_every_figure():
    def noisy(decade, seed):
        return 0.2 + 0.3 * abs(decade) + 0.01 * seed

    (low,) = results_for({"a": noisy}, GRID, seeds=4).methods
    (high,) = results_for({"a": lambda *at: 1 - noisy(*at)}, GRID, initial=0.0, seeds=4, higher=True).methods
    assert (1 - high.best, 1 - high.target, high.good_decades, high.sensitivity) == approx(
        (low.best, low.target, low.good_decades, low.sensitivity)
    )
    assert [1 - end for end in high.intervals.best[::-1]] == approx(low.intervals.best)
    assert (1 - high.curve[8].high, 1 - high.best_of[5]) == approx((low.curve[8].low, low.best_of[5]))


def test_two_stretches_count_in_the_width_but_only_one_is_the_range():
    (method,) = results_for({"a": lambda x, seed: min(abs(x + 2), 0.05 + abs(x - 2))}, GRID).methods
    assert (method.good_decades, *np.log10(method.good_range)) == approx((0.3, -2.1, -1.9))


def test_diverged_and_worse_seeds_count_as_their_start():
    formula = {"a": lambda x, seed: [0.1, 0.1, 0.4, None, 1e32][seed]}
    (point,) = results_for(formula, [0], seeds=5).methods[0].curve
    assert (point.score, point.low, point.high, point.runs, point.diverged) == approx((0.52, 0.1, 1, 5, 1))
    assert results_for(formula, [0], seeds=5, aggregate="median").methods[0].best == 0.4


def test_the_target_stands_between_the_best_and_a_constant_prediction():
    assert results_for({"a": valley(0.2)}, GRID, constant=0.7).methods[0].target == approx(0.25)
    assert results_for({"a": valley(0.2)}, GRID, target=0.45).methods[0].good_decades == approx(2)
    useless = results_for({"a": valley(0.2)}, GRID, constant=0.2)
    assert (useless.methods[0].target, useless.methods[0].good_decades) == (None, 0)
    assert "no method beat a constant prediction" in useless.verdict


def test_best_of_n_on_a_straight_line():
    (method,) = results_for({"a": lambda x, seed: (x + 4) / 8}, GRID).methods
    assert method.best_of == approx({n: 1 / (n + 1) for n in method.best_of}, abs=1e-4)


def test_flags():
    results = results_for(
        {
            "edge": valley(at=4),
            "cliff": lambda x, seed: None if x > 0 else -x / 4,
            "no_progress": valley(0.995, 0.001),
            "incomplete": lambda x, seed: "failed" if (x, seed) == (3, 0) else abs(x),
        },
        GRID,
        seeds=2,
    )
    assert all(method.flags == [method.label] for method in results.methods)
    failed_point = next(each for each in results.methods if each.label == "incomplete").curve[-3]
    assert (failed_point.runs, failed_point.diverged) == (1, 0)


def test_a_diverged_run_is_never_the_best():
    first = results_for({"a": lambda x, seed: None if x == -4 else 1.0}, GRID).methods[0]
    assert first.best_lr > 1e-4
    results = results_for({"a": lambda *at: None, "b": lambda *at: None}, GRID, seeds=3)
    assert results.verdict.startswith("Every run diverged")
    assert {(each.best, each.best_lr, each.good_decades) for each in results.methods} == {(None, None, 0)}


def test_the_verdict_words_edges_ties_and_scales():
    def noisy(shift, luck):
        return lambda x, seed: 0.2 + shift + 0.02 * abs(x - 4) + luck * (-1) ** seed

    verdict = results_for({"a": noisy(0, 0.01), "b": noisy(0.001, -0.01)}, GRID, seeds=4, spread=12_345).verdict
    assert "a has the best score (0.2, not separable from b with 4 seeds)" in verdict
    assert "(at least 4.0 decades of step size, not separable from b with 4 seeds)" in verdict
    assert "Column scales differ 12,000-fold" in verdict


def test_intervals_are_paired_and_need_three_seeds():
    def shifted(x, seed):
        return 0.3 + 0.1 * abs(x) + 0.05 * seed

    assert results_for({"a": shifted}, GRID, seeds=2).methods[0].intervals.model_dump() == dict.fromkeys(
        ["good_decades", "best", "sensitivity"]
    )
    (method,) = results_for({"a": shifted}, GRID, seeds=3, tolerance=0.2).methods
    assert method.intervals.best == approx((0.35 - 0.1242, 0.35 + 0.1242), abs=1e-4)
    assert method.intervals.sensitivity == approx((0.075, 0.075))
    # A seed's luck moves its target too, all but the fifth that the tolerance ties to the start.
    assert method.intervals.good_decades == approx((2.6 - 0.4968 - 0.25, 2.6 + 0.4968 + 0.25), abs=1e-3)


@pytest.mark.parametrize("scale", [1e-300, 1e32, 1e300])
def test_extreme_magnitudes_change_no_width(scale):
    def figures(scale):
        results = results_for(
            {"a": lambda x, seed: scale * (0.1 + 0.2 * abs(x) + 0.01 * seed * x * x)}, GRID, initial=scale, seeds=3
        )
        method = json.loads(results.model_dump_json(), parse_constant=pytest.fail)["methods"][0]
        return method["good_decades"], *method["intervals"]["good_decades"], method["best"] / scale

    assert figures(scale) == approx(figures(1.0))


@given(st.lists(st.floats(0, 1), min_size=2, max_size=12), st.floats(0.01, 0.99))
def test_the_good_length_agrees_with_counting(scores, level):
    x, fine = np.arange(len(scores), dtype=float), np.linspace(0, len(scores) - 1, 20_001)
    counted = (np.interp(fine, x, scores) <= level).mean() * x[-1]
    assert length_of(stretches_below(x, np.array(scores), level)) == approx(counted, abs=0.01)
    assert lengths_below(x, np.array(scores), np.array([level])) == approx([counted], abs=0.01)
