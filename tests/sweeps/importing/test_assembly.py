import math

import numpy as np
import pytest
from grids import imported, results_of_rows
from hypothesis import given
from hypothesis import strategies as st

from stepsweep.sweeps.errors import InputError

LRS = [1e-4, 1e-3, 1e-2, 1e-1, 1.0]


def loss_at(lr):
    return 1 + 0.05 * (math.log10(lr) + 2) ** 2


def curve(**more):
    return [{"lr": lr, "loss": loss_at(lr)} | more for lr in LRS]


def notes(results):
    return " ".join(results.notes)


def scores(results):
    return {point.lr: point.score for point in results.methods[0].curve}


def test_a_plain_curve_is_scored_within_one_percent():
    results = results_of_rows(curve())
    (method,) = results.methods
    assert (method.best, method.best_lr, method.target, method.initial) == (1, 0.01, 1.01, None)
    assert (method.good_decades, method.flags, results.notes) == (pytest.approx(0.4), [], [])


def test_with_the_initial_score_the_tolerance_sets_the_target():
    assert results_of_rows(curve(), initial=2).methods[0].target == pytest.approx(1.1)
    assert results_of_rows(curve(), initial=2, within=0.05).methods[0].target == pytest.approx(1.05)


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, "NaN", "Infinity"])
def test_a_score_that_is_not_finite_diverged_and_scores_the_worst_seen(value):
    results = results_of_rows([*curve(), {"lr": 10, "loss": value}])
    last = results.methods[0].curve[-1]
    assert (last.diverged, last.score) == (1, pytest.approx(1.2))


def test_an_empty_score_is_a_failure_unless_the_table_or_the_user_says_more():
    rows = [*curve(), {"lr": 10, "loss": None}]
    unknown = results_of_rows(rows)
    assert unknown.methods[0].flags == ["incomplete"] and 10 not in scores(unknown)
    assert "1 run with no score" in notes(unknown) and "--empty-diverged" in notes(unknown)
    assert results_of_rows(rows, empty_diverged=True).methods[0].curve[-1].diverged == 1
    finished = results_of_rows([row | {"status": "FINISHED"} for row in [*rows, {"lr": 1e-5, "loss": None}]])
    assert finished.methods[0].curve[-1].diverged == 1 and 1e-5 not in scores(finished)


@pytest.mark.parametrize("state", ["crashed", "FAILED", "PRUNED", "running", "preempted"])
def test_the_last_score_of_a_run_that_did_not_finish_is_not_used(state):
    results = results_of_rows([*curve(State="finished"), {"lr": 0.03, "loss": 0.5, "State": state}])
    assert results.methods[0].best == 1 and results.failed == 1
    assert f"1 run with the state {state.lower()!r}" in notes(results)


def test_rows_without_a_step_size_are_counted():
    results = results_of_rows([*curve(), {"lr": None, "loss": 0.1}, {"lr": 0, "loss": 0.1}])
    assert results.methods[0].best == 1 and "2 rows with no step size above 0" in notes(results)


def test_step_sizes_within_one_percent_are_one_and_do_not_chain():
    rows = [{"lr": lr, "loss": 1 + lr} for lr in (0.1, 0.1009, 0.1009, 0.1018, 1)]
    results = results_of_rows(rows)
    assert [(point.lr, point.runs) for point in results.methods[0].curve] == [(0.1009, 3), (0.1018, 1), (1, 1)]
    assert "within 1% are taken as one" in notes(results)


def test_repeats_become_seeds_but_copies_do_not():
    repeated = results_of_rows([*curve(), *[{"lr": 0.01, "loss": 1.02}]])
    assert scores(repeated)[0.01] == pytest.approx(1.01) and repeated.methods[0].flags == []
    assert "(1 to 2) are taken as its seeds" in notes(repeated)
    copied = results_of_rows(curve() * 3)
    assert copied.seeds == 1 and copied.methods[0].intervals.best is None


def test_a_second_try_replaces_a_failed_one_and_a_missing_seed_is_told():
    rows = [*curve(seed=7, state="finished"), *curve(seed=8, state="finished")[1:]]
    results = results_of_rows([{"lr": 0.01, "loss": 9, "seed": 7, "state": "crashed"}, *rows], seed="seed")
    assert (results.failed, results.seeds, scores(results)[0.01]) == (0, 2, 1)
    assert "Merged: 1 run" in notes(results) and "The table lacks 1 run" in notes(results)


def test_seeds_may_be_names_or_differ_in_every_run():
    assert imported([*curve(seed="b"), *curve(seed="a")], seed="seed").plan.seeds == [0, 1]
    rows = [row | {"seed": 1000 + at, "loss": row["loss"] + at / 1e3} for at, row in enumerate(curve() * 3)]
    assert imported(rows, seed="seed").plan.seeds == [0, 1, 2]


def test_runs_that_differ_in_another_setting_are_not_averaged_unasked():
    rows = [*curve(width=64, host="a"), *(row | {"loss": row["loss"] - 0.5} for row in curve(width=128, host="b"))]
    with pytest.raises(InputError, match=r"differ in 'width'\. Name those"):
        imported(rows)
    averaged = results_of_rows(rows, average=True)
    assert averaged.methods[0].best == 0.75 and "averaged over 'width'" in notes(averaged)
    assert [each.axes for each in results_of_rows(rows, axes="width").settings] == [{"width": 64}, {"width": 128}]


def test_best_over_chooses_by_the_mean_of_the_seeds_and_keeps_the_choice():
    losses = {(8, 0): 0.5, (8, 1): 3.0, (16, 0): 1.0, (16, 1): 1.2, (32, 0): 0.1, (32, 1): math.nan}
    rows = [{"lr": 0.1, "bs": bs, "seed": seed, "loss": loss} for (bs, seed), loss in losses.items()]
    _, runs, _ = imported(rows, seed="seed", best_over="bs")
    assert [(run.tuned, run.measures["final"]["loss"]) for run in runs] == [({"bs": 16}, 1.0), ({"bs": 16}, 1.2)]


def test_random_step_sizes_are_smoothed_near_the_truth():
    random = np.random.default_rng(0)
    lrs = 10 ** random.uniform(-5, 0, 300)
    rows = [{"lr": lr, "loss": loss_at(lr) + random.normal(0, 0.01)} for lr in lrs.tolist()]
    results = results_of_rows(rows, within=0.05)
    (method,) = results.methods
    assert "the curve is smoothed" in notes(results) and method.flags == []
    assert method.best == pytest.approx(1, abs=0.012) and method.best > min(row["loss"] for row in rows) + 0.01
    assert method.good_decades == pytest.approx(2, abs=0.25)
    assert sorted(run.tuned["exact_lr"] for run in imported(rows).runs) == sorted(lrs)


@pytest.mark.parametrize(
    "lrs",
    [
        np.logspace(-5, 0, 101),
        [10 ** (-step / 4) for step in (19, 18, 16, 15, 12, 11, 9, 8, 6, 3, 2, 0)],
        [digit * 10.0**power for power in (-4, -3) for digit in range(1, 10)],
        sorted({*np.logspace(-6, 0, 13), *np.logspace(-2.95, -2.05, 10)}),
    ],
)
def test_fine_and_uneven_grids_are_left_as_they_are(lrs):
    assert list(scores(results_of_rows([{"lr": float(lr), "loss": loss_at(lr)} for lr in lrs]))) == list(lrs)


def test_a_trackers_prefixes_may_be_left_out():
    rows = [{"params.lr": str(lr), "metrics.val_loss": loss_at(lr), "params.Width": "64"} for lr in LRS]
    results = results_of_rows(rows, metric="val_loss", axes="width")
    assert (results.metric, results.methods[0].axes, results.methods[0].best_lr) == ("val_loss", {"Width": 64}, 0.01)


@pytest.mark.parametrize(
    ("rows", "given", "message"),
    [
        (curve(), {"metric": "los"}, "did you mean 'loss'"),
        (curve(), {"axes": "lr"}, "'lr' is named twice"),
        (curve(**{"config.x": 1, "summary.x": 1}), {"lr": "x"}, "may mean 'config.x' and 'summary.x'"),
        ([*curve(), {"lr": 2, "loss": "tensor(0.5)"}], {}, r"row 6 has 'tensor\(0.5\)'"),
        (curve(lr=-3), {}, "no step size above 0"),
        (curve(loss=None), {}, "no finished run has a finite 'loss'"),
        (curve(), {"initial": 0.5}, "no score is below 0.5"),
        (curve(valAcc=0.9), {"metric": "valAcc"}, "give --higher-is-better"),
        ([*curve(seed=1), *curve(seed=None)], {"seed": "seed"}, "some runs have no seed"),
        ([{"lr": 1, "loss": 1, "n": n} for n in range(2001)], {"axes": "n"}, "the limit is 2,000"),
    ],
)
def test_what_cannot_be_imported_is_named(rows, given, message):
    with pytest.raises(InputError, match=message):
        imported(rows, **given)


ROWS = st.fixed_dictionaries(
    {
        "lr": st.sampled_from([1e-3, 1.005e-3, 0.1, 1, None]),
        "loss": st.sampled_from([None, math.nan, -1, 0, 0.5, 2]),
        "opt": st.sampled_from(["a", "b", None]),
        "n": st.sampled_from([1, 2, "full", None]),
        "seed": st.integers(0, 2),
        "state": st.sampled_from(["finished", "finished", "crashed"]),
    }
)


@given(st.lists(ROWS, max_size=30), st.randoms())
def test_the_order_of_rows_changes_no_score(rows, random):
    rows = [*rows, {"lr": 0.1, "loss": 1, "opt": "a", "n": 1, "seed": 9, "state": "finished"}]

    def curves(table):
        results = results_of_rows(table, method="opt", axes="n", seed="seed")
        return {(each.title, point.lr, point.runs): point.score for each in results.methods for point in each.curve}

    assert curves(random.sample(rows, len(rows))) == pytest.approx(curves(rows))
