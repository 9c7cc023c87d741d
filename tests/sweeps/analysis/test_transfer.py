import json
import math

import numpy as np
import pytest
from grids import bowl, grid_results, results_of_rows
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.transfer import Design, coverage
from stepsweep.sweeps.analysis.prediction import parse_point, predict
from stepsweep.sweeps.analysis.sizes import sizes_by_axis
from stepsweep.sweeps.errors import InputError
from stepsweep.sweeps.grid_tables import grid_tables

WIDTHS = {"task.width": [64, 128, 256]}


@pytest.fixture(scope="module")
def two_methods():
    return grid_results({"adam": bowl(-0.4, -1), "mup": bowl(-2.1, 0)}, WIDTHS, seeds=3)


def test_least_squares_on_scaled_features_has_the_exponents_of_theory(direct, tmp_path):
    random = np.random.default_rng(0)
    features = random.normal(size=(200, 5)) * [1, 0.7, 0.5, 0.3, 0.2]
    target = features @ random.normal(size=5) + 0.3 * random.normal(size=200)
    scales, tables = (1, 7, 50), []
    for scale in scales:
        np.savez(tmp_path / f"{scale}.npz", x=scale * features, y=target)
        tables.append(direct.upload(tmp_path / f"{scale}.npz"))
    results = direct.results(
        task={"model": "linear", "data": tables[0], "intercept": False, "validation": 0},
        grid={"task.data": tables},
        optimizers=["sgd", "adagrad", {"name": "kate", "delta": 0}],
        lr="auto",
        seeds=3,
        steps=200,
    )
    rows = [
        {"method": run.label, "lr": run.lr, "seed": run.seed, "scale": scales[tables.index(run.axes["task.data"])]}
        | {"loss": run.final["train_loss"] if run.status == "finished" else math.nan}
        for run in direct.runs_of(results.id)
    ]
    scaled = results_of_rows(rows, method="method", seed="seed", axes="scale", initial=results.methods[0].initial)
    exponents = {each.label: each.exponents["scale"].value for each in scaled.transfer}
    assert exponents == pytest.approx({"sgd": -2, "adagrad": -1, "kate": 0}, abs=0.15)


@pytest.mark.parametrize(
    "design", [Design("lopsided", 3, 3, 0.02), Design("cliff", 4, 5, 0.002, 2), Design("parabola", 5, 1, 0.02)], ids=str
)
def test_intervals_cover_a_known_power_law(design):
    found = coverage(design, sweeps=80)
    assert found.exponent >= 0.9 and found.prediction >= 0.9
    assert found.half_width < 1.2


def test_the_verdict_says_what_moves_and_what_reuse_costs(two_methods):
    adam, mup = (each.exponents["task.width"] for each in two_methods.transfer)
    assert (adam.value, adam.trend, mup.trend) == (pytest.approx(-1), "moves", "steady")
    assert "the best step size of adam falls as width^-1.00" in two_methods.verdict
    assert "that of mup stays put" in two_methods.verdict
    largest = next(each for each in two_methods.methods if (each.label, each.axes) == ("adam", {"task.width": 256}))
    reused = next(point for point in largest.curve if point.lr == two_methods.transfer[0].reused_lr)
    assert two_methods.transfer[0].optima[-1].reuse_cost == pytest.approx(reused.score - largest.best)
    assert (
        "At width=256, reusing the best step size of width=64 costs adam 0.031 and mup nothing" in two_methods.verdict
    )


def test_noise_is_not_called_steady_or_moving():
    noise = np.random.default_rng(0)
    results = grid_results({"a": lambda *at: bowl(-2, 0)(*at) + noise.normal(0, 0.05)}, WIDTHS, seeds=3)
    assert results.transfer[0].exponents["task.width"].trend == "unclear"
    assert "may or may not move" in results.verdict


def test_an_optimum_at_an_edge_is_left_out_and_named():
    results = grid_results({"a": bowl(-2, -1)}, {"width": [1, 10, 100, 100_000]})
    (transfer,) = results.transfer
    assert transfer.exponents["width"].value == pytest.approx(-1)
    assert transfer.exponents["width"].swept == (1, 100)
    assert "left out at width=100000, where the best step size is at an end" in grid_tables(results)[-1].note


def test_with_every_optimum_at_an_edge_there_is_no_fit():
    results = grid_results({"a": bowl(1, 0)}, WIDTHS)
    assert "Too few optima of a" in results.verdict
    (predicted,) = predict(results, {"width": 1024}).methods
    assert predicted.lr is None and "at an end of the swept range" in predicted.note


def test_two_sizes_and_one_seed_give_no_interval():
    results = grid_results({"a": bowl(-1, -1)}, {"width": [10, 100]})
    assert results.transfer[0].exponents["width"].interval is None
    assert "too few runs for an interval" in results.verdict


def test_several_axes_are_fitted_together_and_names_part_the_fits():
    def formula(decade, seed, width, steps, kind):
        return bowl(-2, -1 if kind == "standard" else 0, 0.3)(decade, seed, width, steps)

    results = grid_results({"a": formula}, {"width": [4, 16, 64], "steps": [10, 100], "kind": ["mup", "standard"]})
    found = {each.axes["kind"]: [one.value for one in each.exponents.values()] for each in results.transfer}
    assert found == {"mup": pytest.approx([0, 0.3], abs=1e-6), "standard": pytest.approx([-1, 0.3])}
    (predicted,) = predict(results, {"width": 1000, "steps": 10, "kind": "standard"}).methods
    assert predicted.lr == pytest.approx(10**-4.7)
    with pytest.raises(InputError, match="give a value for steps"):
        predict(results, {"width": 1000})


def test_axes_in_step_are_not_told_apart():
    rows = [
        {"lr": 10 ** (step / 4), "N": size, "D": 20 * size, "loss": bowl(-1, -0.5)(step / 4, 0, size)}
        for size in (10, 100, 1000)
        for step in range(-20, 1)
    ]
    results = results_of_rows(rows, axes="N,D")
    assert list(results.transfer[0].exponents) == ["N"]
    assert results.transfer[0].notes == ["D changes in step with N, whose exponent includes its effect"]
    assert "the effect of D is not known" in predict(results, {"N": 1e4, "D": 5}).methods[0].note


def test_a_score_to_raise_gives_the_same_transfer(two_methods):
    formulas = {"adam": lambda *at: -bowl(-0.4, -1)(*at)}
    (mirrored,) = grid_results(formulas, WIDTHS, seeds=3, higher_is_better=True).transfer
    for found, expected in zip(mirrored.optima, two_methods.transfer[0].optima, strict=True):
        assert (found.lr, found.reuse_cost) == pytest.approx((expected.lr, expected.reuse_cost))


@pytest.mark.parametrize(
    ("values", "sizes"),
    [
        ([0, 0.01, 0.1], [0.01, 0.1]),
        ([8, 64, "full"], [8, 64]),
        ([[64, 64], [128, 128]], [64, 128]),
        ([[16, 32], [48, 96]], [16, 48]),
        ([[64], [64, 64, 64]], [1, 3]),
        ([[64], [128, 32]], []),
        ([True, False], []),
        ([0, 5], []),
    ],
)
def test_what_counts_as_a_size(values, sizes):
    found = sizes_by_axis({"axis": value, "task.data_seed": at + 1} for at, value in enumerate(values))
    assert {axis: list(each.values()) for axis, each in found.items()} == ({"axis": sizes} if sizes else {})


def test_a_prediction_says_how_far_it_reaches(two_methods):
    adam, mup = predict(two_methods, parse_point(["Width = 1024"])).methods
    assert (adam.lr, mup.lr) == pytest.approx((10**-0.4 / 1024, 10**-2.1))
    assert (adam.beyond, adam.note) == ({"task.width": 4}, "width is 4× above the largest fitted (256)")
    assert predict(two_methods, {"task.width": 100}).methods[0].note == "among the sizes fitted"
    assert "2× below" in predict(two_methods, {"task.width": 32}).methods[0].note


@pytest.mark.parametrize(
    ("at", "message"),
    [
        (["1024"], "write AXIS=VALUE"),
        (["task.widht=1"], "did you mean 'task.width'"),
        (["width=0"], "one number above 0"),
        (["width=nan"], "one number above 0"),
        (["width=1", "task.width=2"], "given twice"),
    ],
)
def test_a_bad_point_is_refused(two_methods, at, message):
    with pytest.raises(InputError, match=message):
        predict(two_methods, parse_point(at))


@given(st.lists(st.sampled_from([0.0, 1e-200, 0.5, 0.501, 1.0, 1e200, math.nan]), min_size=36, max_size=36))
def test_any_scores_give_strict_json_with_optima_inside_the_sweep(scores):
    cells = iter([0.5, *scores])
    results = grid_results({"a": lambda *_: next(cells)}, {"n": [1, 2, 1e9]}, seeds=3, decades=[-3, -2, -1.9, 0])
    (transfer,) = results.transfer
    assert all(1e-3 <= each.lr <= 1 for each in transfer.optima if each.lr)
    json.dumps([transfer.model_dump(), predict(results, {"n": 1e200}).model_dump()], allow_nan=False)
