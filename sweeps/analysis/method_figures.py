"""The figures that one method's curve gives."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..protocol import Run
from ..results import Intervals, LrRange
from . import curves, intervals
from .run_scores import aggregate, signed
from .scores import Scores, Targets

TRIES = (1, 2, 3, 5, 8, 12, 20, 30, 50)
PROFILE_FACTOR = 3
"""The verdict looks this far to either side of the tolerance."""
_PROFILE = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)


def step_sizes(stretch: curves.Stretch) -> LrRange:
    return 10 ** stretch[0], 10 ** stretch[1]


def figures_of(scores: Scores, targets: Targets, span: curves.Stretch | None) -> dict[str, Any]:
    """Fields of `MethodResult`. Random tries are drawn from `span`, or else from what the method swept."""
    sign = scores.sign
    figures = {
        "initial": sign * scores.initial,
        "target": sign * targets.shared,
        "good_decades": 0.0,
        "own_good_decades": 0.0,
        "curve": _points(scores),
    }
    if scores.all_diverged:
        return figures
    x, y = scores.swept, scores.with_gaps(scores.curve)
    weights = curves.weights_around(x, ~np.isnan(y), scores.decades[scores.best_index])[~np.isnan(y)]
    sensitivity = max(0.0, float(weights @ (scores.curve - scores.best)))
    at_best = scores.values[scores.best_index]
    best = intervals.around(sign * scores.best, at_best, scores.view)
    tried = curves.best_of(x, y, span or (x[0], x[-1]), TRIES)
    return figures | {
        "best": sign * scores.best,
        "best_lr": scores.best_lr,
        **ranges_of(scores, targets.shared, targets.own),
        "sensitivity": sensitivity,
        "best_of": {n: sign * score for n, score in zip(TRIES, tried, strict=True)},
        "tolerance_profile": _profile(scores, targets.leader or scores),
        "intervals": Intervals(
            good_decades=intervals.good_decades_interval(scores, targets),
            best=best,
            sensitivity=intervals.around(sensitivity, weights @ (scores.values - at_best), scores.view, lowest=0.0),
        ),
    }


def ranges_of(scores: Scores, target: float, own_target: float) -> dict[str, Any]:
    good, own, best = scores.stretches(target), scores.stretches(own_target), scores.decades[scores.best_index]
    figures = {
        "good_decades": curves.length_of(good),
        "own_good_decades": curves.length_of(own),
        "good_ranges": list(map(step_sizes, good)),
        "good_range": next((step_sizes(ends) for ends in good if ends[0] <= best <= ends[1]), None),
    }
    if not (good or own):
        return figures
    point, stretch = curves.safe_point(good or own, best)
    return figures | {
        "recommended_lr": scores.best_lr if point == best else 10**point,
        "recommended_range": step_sizes(stretch),
    }


def _points(scores: Scores) -> list[dict[str, float]]:
    values = scores.sign * scores.values
    columns = (
        scores.lrs,
        scores.sign * scores.curve,
        np.fmin.reduce(values, axis=1),
        np.fmax.reduce(values, axis=1),
        np.isfinite(values).sum(axis=1),
        scores.diverged,
    )
    return [
        {"lr": lr, "score": score, "low": low, "high": high, "runs": runs, "diverged": diverged}
        for lr, score, low, high, runs, diverged in zip(*(column.tolist() for column in columns), strict=True)
    ]


def _profile(scores: Scores, leader: Scores) -> dict[float, float]:
    now = scores.view.tolerance if leader.within is None else leader.within
    nearby = [float(f"{each:.12g}") for each in (now / PROFILE_FACTOR, now * PROFILE_FACTOR)]
    # At a tolerance of 1, runs that did not train at all would be good.
    allowances = sorted({*_PROFILE, *(each for each in nearby if 0 < each < 1), *[now] * (now > 0)})
    levels = np.array([leader.target(each) for each in allowances])
    lengths = curves.lengths_below(scores.swept, scores.with_gaps(scores.curve), levels)
    return dict(zip(allowances, lengths.tolist(), strict=True))


def score_on_test(scores: Scores, runs: Sequence[Run], metric: str) -> float | None:
    """At the best step size. It is not capped, and a diverged run counts as its initial value."""
    values = [
        signed(run.measures["final" if run.status == "finished" else "initial"], metric, 1)
        for run in runs
        if run.stage == "curve" and run.lr == scores.best_lr and run.measures and run.status in ("finished", "diverged")
    ]
    return None if all(map(math.isnan, values)) else float(aggregate(np.array(values), scores.view))
