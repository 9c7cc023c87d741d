"""Charts of score against step size."""

import math
from collections.abc import Sequence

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


def series_of(results: Results, methods: Sequence[MethodResult]) -> Series:
    by_label = looks(each.label for each in results.methods)
    return Series({each.label: by_label[each.label] for each in methods})


def can_be_log(methods: Sequence[MethodResult]) -> bool:
    return all((point.low or 0) > 0 for method in methods for point in method.curve)


def _points(methods: Sequence[MethodResult]) -> list[Chart]:
    """A point with no score breaks a line."""
    points = [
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
    return points + [gap | dict.fromkeys(("score", "low", "high")) for gap in _gaps(methods)]


def _gaps(methods: Sequence[MethodResult]) -> list[Chart]:
    return [
        {"method": method.label, "index": method.index, "decade": math.log10(lr), "every run failed at": number(lr, 3)}
        for method in methods
        if method.curve
        for lr in method.gaps
    ]


def _ranges(methods: Sequence[MethodResult]) -> tuple[list[Chart], list[Chart]]:
    """A bar for each good stretch, and a row for each method that has any."""
    swept = [math.log10(point.lr) for method in methods for point in method.curve]
    bars: list[Chart] = []
    rows: list[Chart] = []
    for method in (each for each in methods if each.good_ranges):
        place = {"method": method.label, "row": HEIGHT + 8 + RANGE_ROW * len(rows)}
        bars += [
            place | {"decade": math.log10(low), "end": math.log10(high), "good step sizes": interval((low, high), 2)}
            for low, high in method.good_ranges
        ]
        # The name goes where there is most room: before the first bar, or after any.
        ends = [min(swept), *(math.log10(end) for each in method.good_ranges for end in each), max(swept)]
        start = max(range(0, len(ends), 2), key=lambda at: ends[at + 1] - ends[at])
        named = {"side": 1, "named_at": ends[start]} if start else {"side": -1, "named_at": ends[1]}
        lr = method.recommended_lr or 1.0
        rows.append(place | named | {"decade": math.log10(lr), "recommended": number(lr, 3)})
    return bars, rows


def sensitivity(results: Results, methods: Sequence[MethodResult], log: bool) -> Chart:
    series, points, (bars, rows) = series_of(results, methods), _points(methods), _ranges(methods)
    x, y = decade_axis("step size"), score_axis("score", results.metric, log and can_be_log(methods), range=[HEIGHT, 0])
    x["axis"]["grid"] = False
    target = next((each.target for each in methods if each.target is not None and (each.target > 0 or not log)), None)
    marks = {"ranges": bars, "rows": rows, "gaps": _gaps(methods)}
    return chart(
        f"{results.metric} against step size for each method, with the target and each good range",
        {"points": points, **marks, "target": [] if target is None else [{"score": target}]},
        [
            *_curve_layers(x, y, series, len(points)),
            *_target_layers(y),
            *_gap_layers(x, series),
            *_range_layers(x, series),
        ],
        HEIGHT + RANGE_ROW * len(rows) + 6,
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


def _gap_layers(x: Chart, series: Series) -> list[Chart]:
    rule = {"type": "rule", "strokeDash": [1, 3], "strokeWidth": 2, "y": 0, "y2": HEIGHT}
    word = {"type": "text", "text": "failed", "y": 4, "dy": -4, "angle": 90, "align": "left", "baseline": "bottom"}
    return [
        layer("gaps", rule, {"x": x, "color": series.color, "tooltip": tooltip("method", "every run failed at")}),
        layer("gaps", word, {"x": x}),
    ]


def _range_layers(x: Chart, series: Series) -> list[Chart]:
    row = {"field": "row", "type": "quantitative", "scale": None, "axis": None}
    bar = {"x": x, "x2": {"field": "end"}, "y": row, "color": series.color, **chosen(1, 0.12)}
    bar["tooltip"] = tooltip("method", "good step sizes")
    beside = {"align": {"expr": "datum.side > 0 ? 'left' : 'right'"}, "dx": {"expr": "7 * datum.side"}}
    name = {"x": x | {"field": "named_at"}, "y": row, "text": {"field": "method"}}
    ring = {"type": "point", "fill": "white", "size": 44, "strokeWidth": 2}
    recommended = {"x": x, "y": row, "color": series.color, "tooltip": tooltip("method", "recommended")}
    return [
        layer("ranges", {"type": "rule", "strokeWidth": 5, "strokeCap": "round"}, bar),
        layer("rows", ring, recommended | chosen(1, 0.12)),
        layer("rows", {"type": "text", "fontSize": 10, **beside}, name),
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


def profile(results: Results, methods: Sequence[MethodResult], log: bool) -> Chart:
    name, now = results.allowance
    points = [
        {"method": method.label, name: allowance, "score": width, "score ": f"{width:.2f} good decades"}
        for method in methods
        for allowance, width in method.tolerance_profile.items()
    ]
    axis = {"format": "~g", "values": [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 10, 100]}
    x = {"field": name, "type": "quantitative", "scale": {"type": "log", "nice": False, "padding": 10}, "axis": axis}
    position = {"x": x, "y": score_axis("score", "good decades")}
    plain = lines(f"Good decades against the {name}", points, position, series_of(results, methods), name)
    in_force = [{name: now}] if now and results.given_target is None else []
    rule = layer("now", {"type": "rule", "strokeDash": [3, 3]}, {"x": x})
    return chart(plain["description"], plain["datasets"] | {"now": in_force}, [*plain["layer"], rule])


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
