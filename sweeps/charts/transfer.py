"""Charts along one axis of a grid: the curves overlaid, their trends, and score as a heat map."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..analysis.sizes import size_in_words
from ..errors import InputError
from ..results import MethodResult, Results
from ..transfers import short_name
from ..wording import number
from .slices import Slice, slices
from .style import Chart, chart, decade_axis, layer, score_axis, tooltip
from .trends import Optima, trend_charts

TRANSFER_CHARTS = ("overlay", "transfer", "landscape")
MOST_LINES = 12
MOST_REPORTED_SLICES = 3
# Scores are drawn up to this many times as far from the best as the target is, so that the valleys fill the chart.
SHOWN_TOLERANCES = 4
MARGIN_DECADES = 0.5
LANDSCAPE_ROW = 36
# Viridis, without the ends that vanish on a dark or a light page.
_SIZE_COLORS = {"name": "viridis", "extent": [0.12, 0.92]}
_STAR = "M0,-1L.225,-.309L.951,-.309L.363,.118L.588,.809L0,.382L-.588,.809L-.363,.118L-.951,-.309L-.225,-.309Z"

Titled = list[tuple[str, Chart]]


class Section(NamedTuple):
    """All the charts of one slice. Without a numeric axis there are no trends."""

    cut: Slice
    trends: Titled
    overlays: Titled
    landscapes: Titled
    left_out: int
    """How many methods have no overlay or landscape here."""


def transfer_section(results: Results, cut: Slice, log: bool) -> Section:
    optima = {each.method: (each, transfer) for transfer in results.transfer for each in transfer.optima}
    lines = [(name, line) for name, line in cut.lines.items() if any(method.curve for method in line)]
    drawn = [method for _, line in lines[:MOST_LINES] for method in line]
    results = results.as_for(drawn)
    scores = _score_range(results, drawn) if drawn else []
    return Section(
        cut,
        trend_charts(cut, optima) if cut.is_numeric else [],
        [(name, _overlay(results, cut, line, optima, scores, log)) for name, line in lines[:MOST_LINES]],
        [(name, _landscape(results, cut, line, optima, scores)) for name, line in lines[:MOST_LINES]],
        len(lines[MOST_LINES:]),
    )


def transfer_sections(results: Results, log: bool) -> tuple[list[Section], int]:
    """For a report: the longest slice of each axis and then others, with the number of those left out."""
    every = slices(results)
    longest = {cut.axis: cut for cut in reversed(every)}
    shown = sorted(every, key=lambda cut: cut is not longest[cut.axis])[:MOST_REPORTED_SLICES]
    return [transfer_section(results, cut, log) for cut in shown], len(every) - len(shown)


def transfer_charts(results: Results, name: str, log: bool, panel: int | None) -> Titled:
    """The parts of the figure `name`, one of `TRANSFER_CHARTS`. `panel` chooses the slice."""
    if not (every := slices(results)):
        raise InputError("chart", f"{name} needs several step sizes along an axis of a grid")
    if not 0 <= (panel or 0) < len(every):
        raise InputError("panel", f"must be from 0 to {len(every) - 1}")
    section = transfer_section(results, cut := every[panel or 0], log)
    charts = {"overlay": section.overlays, "transfer": section.trends, "landscape": section.landscapes}[name]
    if not charts:
        raise InputError("chart", f"{name} needs optima along a numeric axis, and {cut.axis} has none")
    return [(f"{title}, along {cut.title}" if cut.held else title, each) for title, each in charts]


def _score_range(results: Results, line: Sequence[MethodResult]) -> list[float]:
    sign = -1 if results.higher_is_better else 1
    scores = [sign * point.score for method in line for point in method.curve if point.score is not None]
    limits = [
        sign * method.best + SHOWN_TOLERANCES * abs(method.target - method.best)
        for method in line
        if method.best is not None and method.target is not None
    ]
    worst = min(max(limits, default=math.inf), max(scores))
    return sorted([sign * min(scores), sign * (worst if worst > min(scores) else max(scores))])


def _step_size_axis(line: Sequence[MethodResult], scores: list[float]) -> Chart:
    """Around the scores that are shown: `lr: auto` also tries step sizes many decades from any that work."""
    points = [(math.log10(each.lr), each.score) for method in line for each in method.curve if each.score is not None]
    swept = [decade for decade, _ in points]
    shown = [decade for decade, score in points if scores[0] <= score <= scores[1]] or swept
    low, high = max(min(swept), min(shown) - MARGIN_DECADES), min(max(swept), max(shown) + MARGIN_DECADES)
    axis = decade_axis("step size")
    axis["scale"]["domain"] = [low, high]
    return axis


def _points(axis: str, line: Sequence[MethodResult]) -> list[Chart]:
    return [
        {
            "at": size_in_words(method.axes[axis]),
            "decade": math.log10(point.lr),
            "score": point.score,
            "step size": number(point.lr, 3),
            "score ": number(point.score),
        }
        for method in line
        for point in method.curve
    ]


def _marked(axis: str, line: Sequence[MethodResult], optima: Optima) -> list[Chart]:
    found = [(method, optima[method.index][0].lr if method.index in optima else method.best_lr) for method in line]
    return [
        {
            "at": size_in_words(method.axes[axis]),
            "decade": math.log10(lr),
            "score": float(np.interp(math.log10(lr), *_known_curve(method))),
            "best step size": number(lr, 3),
        }
        for method, lr in found
        if lr
    ]


def _known_curve(method: MethodResult) -> tuple[list[float], list[float]]:
    known = {math.log10(point.lr): point.score for point in method.curve if point.score is not None}
    return list(known), list(known.values())


def _values(axis: str, line: Sequence[MethodResult]) -> list[str]:
    return list(dict.fromkeys(size_in_words(method.axes[axis]) for method in line))


def _overlay(
    results: Results, cut: Slice, line: Sequence[MethodResult], optima: Optima, scores: list[float], log: bool
) -> Chart:
    name = short_name(cut.axis)
    scale = {"domain": _values(cut.axis, line), "scheme": _SIZE_COLORS if cut.is_numeric else "tableau10"}
    position = {
        "x": _step_size_axis(line, scores),
        "y": score_axis("score", results.metric, log and scores[0] > 0, domain=scores),
        "color": {"field": "at", "type": "ordinal", "title": name, "scale": scale, "legend": {"titleOrient": "left"}},
    }
    dot = {"type": "point", "filled": True, "size": 22, "opacity": 1}
    star = {"type": "point", "filled": True, "shape": _STAR, "size": 260, "opacity": 1, "stroke": "#8888"}
    return chart(
        f"{results.metric} against step size for each {name}, with the optima marked",
        {"points": _points(cut.axis, line), "optima": _marked(cut.axis, line, optima)},
        [
            layer("points", "line", position),
            layer("points", dot, position | {"tooltip": tooltip("at", "step size", "score ")}),
            layer("optima", star | {"strokeWidth": 0.6}, position | {"tooltip": tooltip("at", "best step size")}),
        ],
    )


def _cells(axis: str, method: MethodResult) -> list[Chart]:
    """Each reaches halfway to its neighbours, so uneven step sizes leave no holes."""
    points = _points(axis, [method])
    x = [point["decade"] for point in points]
    gaps = np.diff(x) if len(x) > 1 else np.array([0.25])
    edges = [x[0] - gaps[0] / 2, *(x[:-1] + gaps[: len(x) - 1] / 2), x[-1] + gaps[-1] / 2]
    return [point | {"decade": float(edges[at]), "end": float(edges[at + 1])} for at, point in enumerate(points)]


def _landscape(
    results: Results, cut: Slice, line: Sequence[MethodResult], optima: Optima, scores: list[float]
) -> Chart:
    values, name = _values(cut.axis, line), short_name(cut.axis)
    x = _step_size_axis(line, scores)
    x["axis"]["grid"] = False
    y = {"field": "at", "type": "ordinal", "title": name, "scale": {"domain": values[::-1]}, "axis": {"ticks": False}}
    color = {
        "field": "score",
        "type": "quantitative",
        "title": results.metric,
        "scale": {
            "domain": scores,
            "scheme": "viridis",
            "reverse": not results.higher_is_better,
            "clamp": True,
        },
        "legend": {"gradientLength": 160, "gradientThickness": 10, "titleOrient": "left", "format": ".3~g"},
    }
    cell = {"x": x, "x2": {"field": "end"}, "y": y, "color": color, "tooltip": tooltip("at", "step size", "score ")}
    star = {"type": "point", "shape": _STAR, "size": 200, "fill": "#fff", "stroke": "#10213a", "strokeWidth": 1}
    return chart(
        f"{results.metric} at each step size and {name}",
        {
            "cells": [cell for method in line if method.curve for cell in _cells(cut.axis, method)],
            "optima": _marked(cut.axis, line, optima),
        },
        [
            layer("cells", "rect", cell),
            layer("optima", star | {"opacity": 1}, {"x": x, "y": y, "tooltip": tooltip("at", "best step size")}),
        ],
        min(max(LANDSCAPE_ROW * len(values), 90), 600),
    )
