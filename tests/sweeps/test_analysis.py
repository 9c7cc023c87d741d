import json

import numpy as np
import pytest
from curves import plan_for, results_for, runs_of, valley
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from stepsweep.sweeps.analysis.curves import length_of, lengths_below, stretches_below
from stepsweep.sweeps.analysis.figures import analyse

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


def test_every_good_stretch_is_listed():
    (method,) = results_for({"a": lambda x, seed: min(abs(x + 2), 0.05 + abs(x - 2))}, GRID).methods
    assert (method.good_decades, *np.log10(method.good_range)) == approx((0.3, -2.1, -1.9))
    assert np.log10(method.good_ranges) == approx(np.array([[-2.1, -1.9], [1.95, 2.05]]))


@pytest.mark.parametrize(
    ("formula", "decade"),
    [
        (valley(at=1), 1),
        (lambda x, seed: 0.9 if x > 1 else 0.02 * (1 - x), 0.5 + 0.5 / 9),  # Half a decade back from a cliff.
        (lambda x, seed: 0.9 if x > 1 else 0.25 * (1 - x), 1 + 0.5 / 9 - (0.4 + 0.5 / 9) / 4),  # A quarter back.
        (lambda x, seed: 0 if x == 3 else 0.05 + 0.025 * abs(x + 2) if x < 1 else 1, -0.5),  # Not the lone spike.
    ],
)
def test_the_recommended_step_size_keeps_away_from_the_ends(formula, decade):
    (method,) = results_for({"a": formula}, GRID).methods
    assert np.log10(method.recommended_lr) == approx(decade)


def test_a_method_that_misses_the_target_is_recommended_by_its_own():
    _, poor = results_for({"a": valley(), "poor": valley(0.6, 0.1, at=2)}, GRID).methods
    assert (poor.good_ranges, poor.recommended_lr) == ([], 100)
    assert np.log10(poor.recommended_range) == approx([1.6, 2.4])


def test_within_and_the_tolerance_profile():
    (method,) = results_for({"a": valley(0.5, 0.1)}, GRID, within=0.02).methods
    assert (method.target, method.good_decades, method.own_good_decades) == approx((0.51, 0.2, 0.2))
    assert method.tolerance_profile[0.06] == approx(0.6)
    (method,) = results_for({"a": valley(0.5, 0.1)}, GRID, tolerance=0.15).methods
    assert method.tolerance_profile == approx({each: 10 * each for each in method.tolerance_profile})
    assert {0.05, 0.15, 0.45} < method.tolerance_profile.keys()
    assert "A trivial model also meets the target" in results_for({"a": valley(0.5)}, GRID, within=1).verdict


def analysed_with(change, formulas, seeds=1, **plan_changes):
    """`change` gives what to put in each run's measures."""
    plan = plan_for(formulas, GRID, seeds)
    runs = [run._replace(measures=run.measures | change(run)) for run in runs_of(plan, formulas)]
    return analyse("id", "finished", plan.model_copy(update=plan_changes), runs, plan.view)


@pytest.mark.parametrize(
    ("measures", "score", "source"),
    [
        ({}, 1, "initial score"),
        ({"constant": {"train_loss": 0.7}}, 0.7, "constant prediction"),
        ({"constant": {"train_loss": 1.7}}, 1, "initial score"),
        ({"constant": {"train_loss": 0.7}, "baseline": {"train_loss": 0.8}}, 0.8, "baseline"),
    ],
)
def test_the_reference_says_where_it_came_from(measures, score, source):
    results = analysed_with(lambda run: measures, {"a": valley(0.2)})
    assert results.settings[0].reference.model_dump() == {"score": score, "source": source}
    assert results.methods[0].target == approx(0.2 + 0.1 * (score - 0.2))


def test_with_no_reference_good_is_within_a_hundredth_and_divergence_scores_the_worst():
    formulas = {"a": lambda x, seed: None if x == 4 else 2 + abs(x) / 10, "b": valley(3, 1)}
    results = analysed_with(lambda run: {"initial": {}}, formulas)
    first = results.methods[0]
    assert (results.within, results.settings[0].reference, first.initial, first.flags) == (0.01, None, None, [])
    assert (first.target, first.good_decades, first.curve[-1].score) == approx((2.02, 0.4, 7))


def test_the_test_score_is_read_where_the_metric_chose():
    def with_test(run):
        return {"final": run.measures["final"] | {"test_loss": 9 - np.log10(run.lr) + run.seed}, "shares": {"muon": 1}}

    metrics = {"train_loss": False, "test_loss": False}
    results = analysed_with(with_test, {"a": valley(at=1)}, seeds=3, metrics=metrics)
    assert (results.test_metric, results.metrics, results.methods[0].test) == ("test_loss", ["train_loss"], 9)
    assert results.methods[0].shares == {"muon": 1}


def test_runs_of_one_seed_that_began_differently_are_flagged():
    def began(other_data):
        def initial(run):
            return {"initial": {"train_loss": 1 + run.seed + other_data * run.method}}

        return analysed_with(initial, {"old": valley(), "new": valley()}, seeds=3)

    assert [each.flags for each in began(1e-13).methods] == [[], []]
    mixed = began(1e-3)
    assert [each.flags for each in mixed.methods] == [["mixed_data"]] * 2
    assert ("began from different scores" in mixed.verdict, mixed.advice) == (True, "")


def test_a_step_size_where_every_run_failed_is_a_gap():
    def failing_at(decade, formula):
        return lambda x, seed: "failed" if x == decade else formula(x, seed)

    formulas = {"wide": failing_at(1, valley(0, 0.05)), "narrow": failing_at(0, valley(0, 0.4))}
    results = results_for(formulas, GRID, seeds=3)
    wide, narrow = results.methods
    assert (wide.gaps, wide.failed, wide.may_be_wider) == ([10], 3, True)
    assert np.log10(wide.good_ranges) == approx(np.array([[-2, 0.5], [1.5, 2]]))
    assert wide.sensitivity == approx(0.05 * (1.5**2 + 0.5**2) / 2 / 2)
    assert (narrow.good_decades, "never" in results.verdict) == (0, False)
    assert "narrow missed the target, but may reach it" in results.verdict
    assert "6 runs of wide and narrow failed and are left out, leaving a gap at 1 and 10." in results.cautions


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
