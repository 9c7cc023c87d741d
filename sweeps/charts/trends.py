"""The best step size, the good range and the sensitivity against a numeric axis."""

import math

from ..analysis.power_laws import step_size_at
from ..analysis.sizes import size_in_words
from ..results import MethodResult
from ..transfers import Optimum, Transfer, short_name
from ..wording import interval, number
from .slices import Slice
from .style import CHOOSING, Chart, Series, chart, chosen, decade_axis, layer, looks, score_axis, tooltip

# For a method's index, its optimum and the transfer that holds it.
Optima = dict[int, tuple[Optimum, Transfer]]


def trend_charts(cut: Slice, optima: Optima) -> list[tuple[str, Chart]]:
    points = [
        _point(name, method, cut.axis, *optima[method.index])
        for name, line in cut.lines.items()
        for method in line
        if method.index in optima and cut.axis in optima[method.index][0].sizes
    ]
    if not points:
        return []
    sizes = sorted({point["size"] for point in points})
    x = {
        "field": "size",
        "type": "quantitative",
        "title": short_name(cut.axis),
        "scale": {"type": "log", "nice": False, "padding": 16},
        "axis": {"values": sizes, "format": ".4~g", "labelOverlap": "greedy", "labelSeparation": 6},
    }
    series = Series(looks(cut.lines))
    return [
        ("Best step size", _best_step_size(points, x, series)),
        ("Good decades", _figure(points, x, series, "good decades")),
        ("Sensitivity", _figure(points, x, series, "sensitivity")),
    ]


def _point(name: str, method: MethodResult, axis: str, optimum: Optimum, transfer: Transfer) -> Chart:
    law, good = None if optimum.left_out else transfer.law, method.good_range
    best_lr = optimum.lr or method.best_lr
    return {
        "method": name,
        "size": optimum.sizes[axis],
        "at": size_in_words(method.axes[axis]),
        "decade": math.log10(best_lr) if best_lr else None,
        "fitted": math.log10(step_size_at(law, optimum.sizes)[0]) if law else None,
        "low": math.log10(good[0]) if good else None,
        "high": math.log10(good[1]) if good else None,
        "left out": optimum.left_out or "no",
        "best step size": number(best_lr, 3),
        "good step sizes": interval(good, 2) or "none",
        "good decades": method.good_decades,
        "sensitivity": method.sensitivity,
    }


def _best_step_size(points: list[Chart], x: Chart, series: Series) -> Chart:
    y = decade_axis("step size")
    hint = {"tooltip": tooltip("method", "at", "best step size", "good step sizes", "left out")}
    marks = {"x": x, "y": y, **series.point, **hint, **chosen(1, 0.12)}
    band = {"x": x, "y": y | {"field": "low"}, "y2": {"field": "high"}, "color": series.color, **chosen(0.13, 0.02)}
    fit = {"x": x, "y": y | {"field": "fitted"}, **series.line, **chosen(1, 0.12)}
    return chart(
        f"The best step size and the good range against {x['title']}, with the fitted power law",
        {"points": points},
        [
            layer("points", "area", band, params=[CHOOSING]),
            layer("points", "line", fit, transform=[{"filter": "isValid(datum.fitted)"}]),
            layer("points", {"type": "point", "filled": True, "size": 55}, marks, transform=[_used(True)]),
            layer("points", {"type": "point", "filled": False, "size": 55}, marks, transform=[_used(False)]),
        ],
    )


def _used(by_fit: bool) -> Chart:
    return {"filter": f"datum['left out'] {'==' if by_fit else '!='} 'no'"}


def _figure(points: list[Chart], x: Chart, series: Series, figure: str) -> Chart:
    position = {"x": x, "y": score_axis("value", figure), **chosen(1, 0.12)}
    position["y"]["scale"] = {"zero": True}
    values = [
        {name: each[name] for name in ("method", "size", "at")}
        | {"value": each[figure], figure: number(each[figure], 3)}
        for each in points
    ]
    marker = {"type": "point", "filled": True, "size": 40, "clip": False}
    return chart(
        f"{figure} against {x['title']}",
        {"points": values},
        [
            layer("points", "line", position | series.line, params=[CHOOSING]),
            layer("points", marker, position | series.point | {"tooltip": tooltip("method", "at", figure)}),
        ],
    )
