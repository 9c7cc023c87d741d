"""Charts over steps, trials and nights."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime

from ..comparisons import Comparison
from ..protocol import Curve
from ..results import MethodResult, Results
from ..wording import number
from .sensitivity import lines, series_of
from .style import Chart, Look, Series, chart, decade_axis, layer, looks, score_axis, tooltip

NIGHTLY_FIGURES = {"best": "best score", "best_lr": "best step size", "good_decades": "good decades"}


def training(curves: Iterable[tuple[str, int, Curve]], metric: str, look: dict[str, Look], log: bool) -> Chart:
    """One line for each (name, seed, curve)."""
    points = [
        {"method": name, "seed": seed, "step": step, "score": value, "score ": number(value)}
        for name, seed, curve in curves
        for step, value in zip(curve["step"], curve.get(metric, ()), strict=False)
        if value is not None and (value > 0 or not log)
    ]
    x = {"field": "step", "type": "quantitative", "scale": {"nice": False}, "axis": {"format": ",d", "tickCount": 6}}
    position = {"x": x, "y": score_axis("score", metric, log), "detail": {"field": "seed"}}
    return lines(f"{metric} during training, one line for each seed", points, position, Series(look), "seed")


def search(results: Results, methods: Sequence[MethodResult], log: bool) -> Chart:
    points = [
        {
            "method": method.label,
            "trials": trial.number + 1,
            "score": trial.best_so_far,
            "score ": number(trial.best_so_far),
        }
        for method in methods
        for trial in (method.search.trials if method.search else ())
    ]
    log = log and all((point["score"] or 0) > 0 for point in points)  # type: ignore[operator]
    x = {
        "field": "trials",
        "type": "quantitative",
        "scale": {"nice": False, "zero": False, "padding": 10},
        "axis": {"tickMinStep": 1},
    }
    position = {"x": x, "y": score_axis("score", f"best {results.metric} so far", log)}
    return lines(
        "The best score so far in each method's search",
        points,
        position,
        series_of(results, methods),
        "trials",
        interpolate="step-after",
    )


def nightly(firings: Sequence[tuple[datetime, Comparison]], figure: str) -> Chart:
    """One of `NIGHTLY_FIGURES` over a schedule's firings, with a ring around each alarm."""
    points = [
        {
            "method": change.title,
            "time": when.isoformat(),
            "score": math.log10(value) if figure == "best_lr" else value,
            "score ": number(value),
            "sweep": comparison.candidate,
            "alarm": "; ".join(change.alarms),
        }
        for when, comparison in firings
        for change in comparison.methods
        if (value := getattr(change.after, figure)) is not None
    ]
    labels = {change.title: change.label for _, comparison in firings for change in comparison.methods}
    by_label, title = looks(labels.values()), NIGHTLY_FIGURES[figure]
    position = {
        "x": {
            "field": "time",
            "type": "temporal",
            "title": None,
            "scale": {"padding": 12},
            "axis": {"tickCount": 5, "format": "%b %-d, %H:%M"},
        },
        "y": decade_axis(title, "score") if figure == "best_lr" else score_axis("score", title),
    }
    series = Series({name: by_label[label] for name, label in labels.items()})
    plain = lines(f"Each method's {title} over time", points, position, series, "sweep")
    ring = {"type": "point", "size": 220, "color": "#e03e3e", "strokeWidth": 2, "opacity": 1}
    alarms = layer(
        "points", ring, position | {"tooltip": tooltip("method", "alarm")}, transform=[{"filter": "datum.alarm"}]
    )
    return chart(plain["description"], plain["datasets"], [*plain["layer"], alarms], 200)
