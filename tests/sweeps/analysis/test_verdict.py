import numpy as np
import pytest
from curves import grid_results, noisy, results_for, valley

GRID = np.arange(-4, 4.1, 0.5)


def test_luck_that_methods_share_hides_no_difference():
    def lucky(floor):
        return lambda x, seed: floor + 0.1 * abs(x) + 0.05 * seed

    first, second = results_for({"a": lucky(0.2), "b": lucky(0.24)}, GRID, seeds=3).methods
    assert first.intervals.best[1] > second.intervals.best[0]
    assert (first.leads, second.leads) == (["best", "good_decades"], [])


def test_two_copies_of_a_method_are_seldom_called_different():
    def differ(draw):
        copies = {label: noisy(valley(0.2, 0.1), 0.02, f"{label}{draw}") for label in "ab"}
        first, second = results_for(copies, GRID, seeds=3).methods
        return first.leads != second.leads

    assert sum(map(differ, range(100))) <= 5


def test_a_grid_counts_no_tie_as_a_win_and_keeps_its_warnings():
    clear = {"a": valley(0.2, 0.05), "b": valley(0.2, 0.2)}
    level = {"a": valley(0.2, 0.1), "b": valley(0.2, 0.101)}
    results = grid_results([clear, level, level, {"a": valley(2), "b": valley(2)}], GRID, spread=5000)
    assert results.finding == (
        "On train_loss, over 4 settings, the widest good range belongs to a in 1; "
        "the leaders (a and b) are not separable in 2 with 3 seeds; no method has a good range in 1."
    )
    assert "Column scales differ up to 5,000-fold in 3 of the 4 settings" in results.cautions[0]


def test_a_rival_whose_range_leaves_the_sweep_may_be_the_widest():
    setting = {"a": valley(0.2, 0.05), "b": valley(0.2, 0.05, at=4)}
    results = grid_results([setting, setting, setting | {"a": valley(0.2, 0.04)}], GRID)
    assert "belongs to" not in results.finding
    assert "The range of b may be wider than was swept." in results.settings[0].verdict


@pytest.mark.parametrize(
    ("centres", "advice"),
    [
        ((0, 1), "use a at a step size of 3.16; it stays good in every setting from 1 to 10."),
        ((-2, 2), "use a, which is good in every setting, at the step size recommended for each (0.01 to 100)."),
    ],
)
def test_a_grid_ends_with_advice(centres, advice):
    results = grid_results([{"a": valley(0, 0.1, at), "b": valley(0, 0.3, at)} for at in centres], GRID)
    assert results.verdict.endswith(advice)


def test_a_lone_method_wins_nothing():
    results = grid_results([{"a": valley(0, slope)} for slope in (0.1, 0.2, 0.4)], GRID)
    assert results.finding == "On train_loss, over 3 settings, a has a good range of 0.50 to 2.0 decades of step size."
