"""Every figure of the results document."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from ..plan import Method, Plan
from ..protocol import Run
from ..results import (
    ACTIVE_STATES,
    Flag,
    Intervals,
    MethodResult,
    Point,
    Results,
    SearchResult,
    SettingResult,
    State,
    TrialResult,
)
from ..view import View
from . import curves, intervals
from .scores import Scores, Targets, runs_by_method, score_methods, sign_of, targets_of
from .trials import importance_of, trials_of
from .verdict import overall_verdict, verdict

TRIES = (1, 2, 3, 5, 8, 12, 20, 30, 50)
# A gain below this share of the best method's counts as none.
LEAST_SHARE_OF_LEADER = 0.05


def analyse(sweep_id: str, state: State, plan: Plan, runs: Sequence[Run], view: View) -> Results:
    by_method, sign = runs_by_method(plan, runs), sign_of(plan, view)
    scores = score_methods(plan, by_method, view)
    # Where `auto` happened to stop says nothing of a method, so its random tries cover what any method swept.
    swept = [decade for each in scores if each.has_points for decade in each.decades[[0, -1]]]
    methods = []
    for index, (method, each, targets) in enumerate(
        zip(plan.methods, scores, targets_of(plan, scores, view), strict=True)
    ):
        tuned = next((run.tuned for run in by_method[index] if run.stage == "curve"), None) or {}
        result = MethodResult(
            index=index,
            **method.model_dump(include={"label", "optimizer", "axes", "setting"}),
            options=method.options | tuned,
            **(_figures(each, targets, sign, swept if method.auto else None) if each.has_points else {}),
            flags=_flags(each, targets),
            search=_search(plan, method, by_method[index], view, state) if plan.tuning else None,
        )
        methods.append(result)
    methods.sort(key=lambda each: (-(each.good_decades or 0), math.inf if each.best is None else sign * each.best))
    spreads = {
        method.setting: each.scale_spread for method, each in zip(plan.methods, scores, strict=True) if each.has_points
    }
    settings = [
        SettingResult(
            axes=setting.axes,
            verdict=verdict([each for each in methods if each.setting == index], view, sign, spreads.get(index)),
            scale_spread=spreads.get(index),
        )
        for index, setting in enumerate(plan.settings)
    ]
    return Results(
        id=sweep_id,
        name=plan.name,
        state=state,
        higher_is_better=sign < 0,
        metrics=list(plan.metrics),
        seeds=len(plan.seeds),
        verdict=overall_verdict(settings, methods, view),
        settings=settings,
        methods=methods,
        **view.model_dump(exclude={"target"}),
    )


def good_stretch(scores: Scores, target: float) -> curves.Stretch | None:
    return curves.stretch_around(scores.decades, scores.curve, target, scores.decades[scores.best_index])


def _figures(scores: Scores, targets: Targets, sign: float, swept: list[float] | None) -> dict:
    x, y = scores.decades, scores.curve
    low, high = np.nanmin(sign * scores.values, axis=1), np.nanmax(sign * scores.values, axis=1)
    counts = np.isfinite(scores.values).sum(axis=1)
    figures = {
        "initial": sign * scores.initial,
        "target": sign * targets.shared,
        "good_decades": 0.0,
        "own_good_decades": 0.0,
        "curve": [
            Point(lr=lr, score=sign * y[at], low=low[at], high=high[at], runs=counts[at], diverged=scores.diverged[at])
            for at, lr in enumerate(scores.lrs)
        ],
    }
    if scores.all_diverged:
        return figures
    stretch, best = good_stretch(scores, targets.shared), intervals.best_interval(scores)
    sensitivity = max(0.0, curves.mean_around(x, y, x[scores.best_index]) - scores.best)
    span = (min(swept), max(swept)) if swept else (x[0], x[-1])
    return figures | {
        "best": sign * scores.best,
        "best_lr": scores.best_lr,
        "good_decades": curves.length_below(x, y, targets.shared),
        "own_good_decades": curves.length_below(x, y, targets.own),
        "good_range": stretch and (10 ** stretch[0], 10 ** stretch[1]),
        "sensitivity": sensitivity,
        "best_of": {n: sign * score for n, score in zip(TRIES, curves.best_of(x, y, span, TRIES), strict=True)},
        "intervals": Intervals(
            good_decades=intervals.good_decades_interval(scores, targets),
            best=best and (best if sign > 0 else (-best[1], -best[0])),
            sensitivity=intervals.sensitivity_interval(scores, sensitivity),
        ),
    }


def _flags(scores: Scores, targets: Targets) -> list[Flag]:
    if not scores.has_points:
        return ["incomplete"]
    x, best, stretch = scores.decades, scores.best_index, good_stretch(scores, targets.shared)
    leaders_gain = targets.leader.initial - targets.leader.best if targets.leader else 0.0
    has_best = not scores.all_diverged
    raised: dict[Flag, bool] = {
        "edge": has_best and (best in (0, len(x) - 1) or bool(stretch and (stretch[0] <= x[0] or stretch[1] >= x[-1]))),
        "cliff": has_best and any(scores.diverged[at] for at in (best - 1, best + 1) if 0 <= at < len(x)),
        "no_progress": not scores.made_progress or scores.initial - scores.best < LEAST_SHARE_OF_LEADER * leaders_gain,
        "incomplete": not scores.complete,
    }
    return [flag for flag, is_raised in raised.items() if is_raised]


def _search(plan: Plan, method: Method, runs: Sequence[Run], view: View, state: State) -> SearchResult:
    trials, sign = trials_of(plan, runs, view), sign_of(plan, view)
    best = min(trials, key=lambda trial: trial.score, default=None)
    return SearchResult(
        trials=[
            TrialResult(**trial._replace(score=sign * trial.score)._asdict(), best_so_far=sign * so_far)
            for trial, so_far in zip(trials, accumulate((trial.score for trial in trials), min), strict=True)
        ],
        best_options={"lr": best.lr, **best.options} if best else {},
        importance={} if state in ACTIVE_STATES else importance_of(method.space, trials),
    )
