"""Charts of score against step size."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..plan import describe_axes
from ..results import MethodResult, Results
from ..wording import interval, number
from .style import (
    CHOOSING,
    HEIGHT,
    ZOOMING,
    Chart,
    Series,
    chart,
    chosen,
    decade_axis,
    layer,
    looks,
    score_axis,
    tooltip,
)

RANGE_ROW = 12
# Beyond this, markers would hide the lines.
MOST_MARKERS = 250
_SALTIRE = "M-1,-1L1,1M-1,1L1,-1"


class Panel(NamedTuple):
    """The methods at one point of the further axes."""

    title: str
    methods: list[MethodResult]


def panels(results: Results) -> list[Panel]:
    """A method that lacks an option's axis appears at each of its values."""
    in_order = sorted(results.methods, key=lambda method: method.index)
    points = {repr(method.axes): method.axes for method in in_order}
    names = {frozenset(axes) for axes in points.values()}
    fullest = [axes for axes in points.values() if not any(axes.keys() < other for other in names)]
    return [
        Panel(
            describe_axes(axes),
            [each for each in in_order if all(axes.get(name) == value for name, value in each.axes.items())],
        )
        for axes in fullest
    ]


def series_of(results: Results, methods: Sequence[MethodResult]) -> Series:
    by_label = looks(each.label for each in results.methods)
    return Series({each.label: by_label[each.label] for each in methods})


def can_be_log(methods: Sequence[MethodResult]) -> bool:
    return all((point.low or 0) > 0 for method in methods for point in method.curve)


def _points(methods: Sequence[MethodResult]) -> list[Chart]:
    return [
        {
            "method": method.label,
            "index": method.index,
            "decade": math.log10(point.lr),
            "step size": number(point.lr, 3),
            "score ": number(point.score),
            "in words": f"{method.label} at {number(point.lr, 3)}: {number(point.score, 6)}",
            "diverged runs": f"{point.diverged} of {point.runs}",
            **point.model_dump(exclude={"runs"}),
        }
        for method in methods
        for point in method.curve
    ]


def _ranges(methods: Sequence[MethodResult]) -> list[Chart]:
    swept = [math.log10(point.lr) for method in methods for point in method.curve]
    bars: list[Chart] = []
    for method in methods:
        if method.good_range:
            low, high = map(math.log10, method.good_range)
            # The name goes on the side that has more room.
            side = 1 if max(swept) - high >= low - min(swept) else -1
            place = {"row": HEIGHT + 8 + RANGE_ROW * len(bars), "side": side, "named_at": high if side > 0 else low}
            bars.append(
                {
                    "method": method.label,
                    "decade": low,
                    "end": high,
                    "good step sizes": interval(method.good_range, 2),
                    **place,
                }
            )
    return bars


def sensitivity(results: Results, methods: Sequence[MethodResult], log: bool) -> Chart:
    series, points, ranges = series_of(results, methods), _points(methods), _ranges(methods)
    x, y = decade_axis("step size"), score_axis("score", results.metric, log and can_be_log(methods), range=[HEIGHT, 0])
    x["axis"]["grid"] = False
    target = next((each.target for each in methods if each.target is not None and (each.target > 0 or not log)), None)
    return chart(
        f"{results.metric} against step size for each method, with the target and each good range",
        {"points": points, "ranges": ranges, "target": [] if target is None else [{"score": target}]},
        [*_curve_layers(x, y, series, len(points)), *_target_layers(y), *_range_layers(x, series)],
        HEIGHT + RANGE_ROW * len(ranges) + 6,
    )


def _curve_layers(x: Chart, y: Chart, series: Series, points: int) -> list[Chart]:
    band = {"x": x, "y": y | {"field": "low"}, "y2": {"field": "high"}, "color": series.color}
    at_point = {"x": x, "y": y, "description": {"field": "in words"}, **chosen(1, 0.12)}
    at_point["tooltip"] = tooltip("method", "step size", "score ", "diverged runs")
    marker = {"type": "point", "filled": True, "size": 34 if points <= MOST_MARKERS else 10, "cursor": "pointer"}
    cross = {"type": "point", "shape": _SALTIRE, "size": 110, "strokeWidth": 2, "cursor": "pointer"}
    return [
        layer("points", "area", band | chosen(0.13, 0.02), params=[CHOOSING]),
        layer("points", "line", {"x": x, "y": y, **series.line, **chosen(1, 0.12)}, params=[ZOOMING]),
        layer("points", marker, at_point | series.point),
        layer("points", cross, at_point | {"color": series.color}, transform=[{"filter": "datum.diverged > 0"}]),
    ]


def _target_layers(y: Chart) -> list[Chart]:
    return [
        layer("target", {"type": "rule", "strokeDash": [3, 3]}, {"y": y}),
        layer("target", {"type": "text", "text": "target", "x": 4, "dy": -7, "align": "left"}, {"y": y}),
    ]


def _range_layers(x: Chart, series: Series) -> list[Chart]:
    row = {"field": "row", "type": "quantitative", "scale": None, "axis": None}
    bar = {"x": x, "x2": {"field": "end"}, "y": row, "color": series.color, **chosen(1, 0.12)}
    bar["tooltip"] = tooltip("method", "good step sizes")
    beside = {"align": {"expr": "datum.side > 0 ? 'left' : 'right'"}, "dx": {"expr": "7 * datum.side"}}
    name = {"x": x | {"field": "named_at"}, "y": row, "text": {"field": "method"}}
    return [
        layer("ranges", {"type": "rule", "strokeWidth": 5, "strokeCap": "round"}, bar),
        layer("ranges", {"type": "text", "fontSize": 10, **beside}, name),
    ]


def aligned(results: Results, methods: Sequence[MethodResult], log: bool) -> Chart:
    best = {method.index: math.log10(method.best_lr) for method in methods if method.best_lr}
    points = [
        each | {"decade": each["decade"] - best[each["index"]]} for each in _points(methods) if each["index"] in best
    ]
    x = decade_axis("step size ÷ the method's best step size")
    x["scale"] = {"domain": [-3, 3]}
    position = {"x": x, "y": score_axis("score", results.metric, log and can_be_log(methods))}
    return lines(
        f"{results.metric} around each method's best step size",
        points,
        position,
        series_of(results, methods),
        "step size",
    )


def best_of(results: Results, methods: Sequence[MethodResult], log: bool) -> Chart:
    points = [
        {"method": method.label, "tries": tries, "score": score, "score ": number(score)}
        for method in methods
        for tries, score in method.best_of.items()
    ]
    x = {
        "field": "tries",
        "type": "quantitative",
        "title": "random tries",
        "scale": {"type": "log", "nice": False, "padding": 10},
        "axis": {"values": [1, 2, 5, 10, 20, 50]},
    }
    position = {"x": x, "y": score_axis("score", f"expected best {results.metric}", log and can_be_log(methods))}
    return lines(
        "The expected best score after n random step sizes", points, position, series_of(results, methods), "tries"
    )


def lines(description: str, points: list[Chart], position: Chart, series: Series, detail: str, **line: str) -> Chart:
    marker = {"type": "point", "filled": True, "size": 28 if len(points) <= MOST_MARKERS else 8}
    hint = {"tooltip": tooltip("method", detail, "score ")}
    return chart(
        description,
        {"points": points},
        [
            layer(
                "points", {"type": "line", **line}, position | series.line | chosen(1, 0.12), params=[CHOOSING, ZOOMING]
            ),
            layer("points", marker, position | series.point | hint | chosen(1, 0.12)),
        ],
    )


def heat_map(results: Results) -> Chart:
    """Good decades for each method at each point of the further axes; the best score where there is one step size."""
    by_width = any(len(method.curve) > 1 for method in results.methods)
    title, figure = ("good decades", "good_decades") if by_width else (f"best {results.metric}", "best")
    every = panels(results)
    cells = [
        {
            "method": method.label,
            "setting": panel.title,
            "value": value,
            "text": f"{value:.1f}" if by_width else number(value, 2),
        }
        for panel in every
        for method in panel.methods
        if (value := getattr(method, figure)) is not None
    ]
    position = {
        "x": {
            "field": "method",
            "type": "nominal",
            "title": None,
            "sort": None,
            "axis": {"orient": "top", "labelAngle": 0, "domain": False, "ticks": False},
        },
        "y": {
            "field": "setting",
            "type": "nominal",
            "title": None,
            "sort": None,
            "axis": {"labelLimit": 260, "domain": False, "ticks": False},
        },
    }
    scale = {
        "range": ["#eef4fc", "#6aa5ea"],
        "interpolate": "rgb",
        "reverse": not by_width and not results.higher_is_better,
    }
    fill = {
        "field": "value",
        "type": "quantitative",
        "title": title,
        "scale": scale,
        "legend": {"orient": "bottom", "gradientLength": 120},
    }
    return chart(
        f"{title} for each method and setting",
        {"cells": cells},
        [
            layer("cells", {"type": "rect", "cornerRadius": 3, "stroke": "#8884"}, position | {"fill": fill}),
            layer(
                "cells", {"type": "text", "color": "#10213a", "fontSize": 12}, position | {"text": {"field": "text"}}
            ),
        ],
        28 * len(every),
    )
