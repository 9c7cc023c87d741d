import math
from itertools import pairwise

import pytest
from grids import bowl, grid_results

from stepsweep.sweeps.charts.drawings import draw
from stepsweep.sweeps.charts.slices import slices
from stepsweep.sweeps.charts.transfer import TRANSFER_CHARTS, transfer_charts
from stepsweep.sweeps.errors import InputError

UNEVEN = [-5, -4, -3.5, -3, -2.75, -2.5, -2, -1, 0]


@pytest.fixture(scope="module")
def results():
    def formula(decade, seed, width, decay):
        return bowl(-1, -1)(decade, seed, width) + decay

    grid = {"width": [100_000, 10, 100, 30], "optimizer.weight_decay": [0, 0.01, 0.1]}
    return grid_results({"a": formula}, grid, decades=UNEVEN)


def test_slices_run_along_each_axis_in_order_of_size(results):
    along_width, along_decay, *_ = every = slices(results)
    assert [each.title for each in every[:2]] == ["width", "weight_decay at width=10"] and len(every) == 5
    assert [each.axes["width"] for each in along_width.lines["a (weight_decay=0)"]] == [10, 30, 100, 100_000]
    assert [each.axes["optimizer.weight_decay"] for each in along_decay.lines["a"]] == [0, 0.01, 0.1]


def test_the_marks_and_the_fitted_line_are_the_documents(results):
    name, overlay = transfer_charts(results, "overlay", False, 0)[1]
    marked = {each["at"]: each["decade"] for each in overlay["datasets"]["optima"]}
    assert name == "a (weight_decay=0.01)"
    assert marked == pytest.approx({"10": -2, "30": -1 - math.log10(30), "100": -3})
    (_, trend), *_ = transfer_charts(results, "transfer", False, 0)
    points = {each["size"]: each for each in trend["datasets"]["points"] if each["method"] == name}
    assert points[100]["fitted"] == pytest.approx(-3)
    assert points[100_000]["fitted"] is None and "at an end" in points[100_000]["left out"]


def test_the_heat_map_has_every_score_and_no_holes(results):
    ((_, landscape),) = transfer_charts(results, "landscape", False, 1)
    row = [each for each in landscape["datasets"]["cells"] if each["at"] == "0.1"]
    assert [each["score"] for each in row] == pytest.approx([2.1 + 0.1 * (decade + 2) ** 2 for decade in UNEVEN])
    assert all(left["end"] == right["decade"] for left, right in pairwise(row))


def test_an_axis_of_names_has_curves_but_no_trend():
    named = grid_results({"a": bowl(-2)}, {"task": ["x", "y"]})
    assert len(transfer_charts(named, "overlay", False, None)) == 1
    with pytest.raises(InputError, match="needs optima along a numeric axis"):
        draw(named, "transfer")
    with pytest.raises(InputError, match="from 0 to 0"):
        draw(named, "overlay", panel=1)
    with pytest.raises(InputError, match="along an axis of a grid"):
        draw(grid_results({"a": bowl(-2)}, {}), "landscape")


@pytest.mark.slow
@pytest.mark.parametrize("name", TRANSFER_CHARTS)
def test_each_chart_draws_as_a_file(results, name):
    svg = draw(results, name).render("svg").decode()
    assert ">step size<" in svg and "weight_decay=0.1" in svg and "NaN" not in svg
