import math

import numpy as np
import pytest
from grids import grid_results

from stepsweep.sweeps.grid_tables import summary_tables


def vee(slope, at=-2.0):
    """Within 1% of its best over 0.02 / slope decades."""
    return lambda decade, seed, task: 1 + slope * abs(decade - at - {"b": 0.5}.get(task, 0))


def test_means_ranks_and_the_step_sizes_that_are_good_everywhere():
    results = grid_results({"narrow": vee(0.08), "wide": vee(0.01), "twin": vee(0.01)}, {"task": ["a", "b"]})
    wide, twin, narrow = results.summary
    assert [each.mean_rank for each in (wide, twin, narrow)] == [1.5, 1.5, 3]
    assert (wide.mean_good_decades, narrow.least_good_decades) == pytest.approx((2, 0.25))
    assert np.log10(wide.good_everywhere) == pytest.approx([-2.5, -1])
    assert narrow.good_everywhere is None
    (table,) = summary_tables(results)
    assert table.headings[:4] == ["Method", "task=a", "task=b", "Mean"]
    assert table.rows[0] == ["wide", "2.00", "2.00", "2.00", "2.00", "2.00", "1.5", "0.0032 to 0.1"]
    assert table.rows[2][-1] == "none"


def test_methods_that_the_seeds_cannot_separate_share_their_rank():
    noise = np.random.default_rng(1)
    formulas = {name: lambda *at: vee(0.01)(*at) + noise.normal(0, 0.003) for name in ("one", "other")}
    one, other = grid_results(formulas, {"task": ["a", "b"]}, seeds=3).summary
    assert one.mean_good_decades - other.mean_good_decades > 0.05
    assert one.mean_rank == other.mean_rank == 1.5


def test_every_good_stretch_counts_towards_good_everywhere():
    def two_valleys(decade, seed, task):
        return 1 + 0.04 * abs(decade + 1) + 0.001 if decade > -2.5 or task == "b" else 1 + 0.04 * abs(decade + 4)

    (summary,) = grid_results({"a": two_valleys}, {"task": ["a", "b"]}).summary
    assert summary.good_everywhere[0] < 0.1 < summary.good_everywhere[1]


def test_a_setting_without_results_is_a_gap_and_not_a_zero():
    formulas = {"whole": vee(0.01), "crashed": lambda *at: None if at[2] == "b" else vee(0.02)(*at)}
    results = grid_results(formulas, {"task": ["a", "b"]})
    crashed = results.summary[1]
    assert (crashed.mean_good_decades, crashed.good_everywhere) == (pytest.approx(1), None)
    (table,) = summary_tables(results)
    assert table.rows[1][2] == table.rows[1][-1] == "–" and "left out of its means" in table.note


def test_an_options_values_are_rows_across_settings_and_columns_within_one():
    def formula(decade, seed, delta, task="a"):
        return vee(0.01 * delta)(decade, seed, task)

    across = grid_results({"kate": formula}, {"optimizer.delta": [1, 2], "task": ["a", "b"]})
    assert [each.title for each in across.summary] == ["kate (delta=1)", "kate (delta=2)"]
    (within,) = summary_tables(grid_results({"kate": formula}, {"optimizer.delta": [1, 2]}))
    assert (within.headings[1:3], within.rows[0][:3]) == (["delta=1", "delta=2"], ["kate", "2.00", "1.00"])


def test_many_settings_get_a_row_each_and_open_ranges_are_marked():
    results = grid_results({"flat": vee(0.001), "steep": vee(0.02)}, {"task": list("abcdefg")})
    overall, each = summary_tables(results)
    assert overall.rows[0][:3] == ["flat", "≥ 5.00", "≥ 5.00"]
    assert each.rows[-1] == ["task=g", "≥ 5.00", "1.00"]


def test_a_sweep_without_a_grid_has_none():
    results = grid_results({"a": lambda decade, seed: math.cosh(decade + 2)}, {})
    assert results.summary == results.transfer == []
