"""What changed from a baseline sweep to another. Both are measured at the baseline's targets."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..comparisons import Comparison, MethodChange, Standing
from ..errors import InputError, listing
from ..plan import Method, Plan, describe_axes
from ..protocol import Run
from ..wording import interval, number
from .curves import length_below, stretches_below
from .figures import good_stretch
from .intervals import half_width
from .scores import Scores, Targets, runs_by_method, score_methods, sign_of, targets_of

SHIFT_THAT_MATTERS = 0.5
"""In decades, for an end of the good range."""
WORSENING_THAT_MATTERS = 0.05
"""For the best score, as a share of the baseline's way from a trivial model to its best."""
# Stricter than 95%, because every method is tested in three ways on every night.
CONFIDENCE = 0.99
MOST_ALARMS_SPELLED_OUT = 2


class SweepRuns(NamedTuple):
    id: str
    plan: Plan
    runs: Sequence[Run]
    software: dict[str, str]


def compare(baseline: SweepRuns, candidate: SweepRuns) -> Comparison:
    view = baseline.plan.view
    if view.metric not in candidate.plan.metrics:
        raise InputError("", f"the baseline is scored by {view.metric}, which the other sweep does not record")
    before, after = (
        score_methods(each.plan, runs_by_method(each.plan, each.runs), view) for each in (baseline, candidate)
    )
    newer = {method.title: scores for method, scores in zip(candidate.plan.methods, after, strict=True)}
    changes = [
        _change(method, old, new, targets, sign_of(baseline.plan, view))
        for method, old, targets in zip(
            baseline.plan.methods, before, targets_of(baseline.plan, before, view), strict=True
        )
        if old.has_points and (new := newer.get(method.title)) and new.has_points
    ]
    if not changes:
        raise InputError("", "the two sweeps have no method with results in common; methods are matched by label")
    flagged = [change for change in changes if change.alarms]
    alarms = [f"{change.title}: {'; '.join(change.alarms)}." for change in flagged[:MOST_ALARMS_SPELLED_OUT]]
    if others := flagged[MOST_ALARMS_SPELLED_OUT:]:
        alarms.append(f"Also flagged: {listing(change.title for change in others)}.")
    return Comparison(
        baseline=baseline.id,
        candidate=candidate.id,
        metric=view.metric,
        regressed=bool(alarms),
        summary=" ".join(alarms) or "Nothing changed by more than seeds explain and enough to matter.",
        methods=changes,
        differences=_differences(baseline, candidate),
    )


def _change(method: Method, old: Scores, new: Scores, targets: Targets, sign: float) -> MethodChange:
    alarms = []
    noise = math.hypot(*(_band(each)[each.best_index] for each in (old, new)))
    if new.best - old.best > max(noise, WORSENING_THAT_MATTERS * abs(old.trivial - old.best)):
        alarms.append(f"the best score worsened from {number(sign * old.best)} to {number(sign * new.best)}")
    # A method that never reached the shared target is followed at its own.
    target = targets.shared if good_stretch(old, targets.shared) else targets.own
    if _range_moved(old, new, target):
        was, now = (interval(_standing(each, target, sign).good_range, 2) or "nothing" for each in (old, new))
        alarms.append(f"the good range was {was} and is now {now}")
    before, after = (_standing(each, targets.shared, sign) for each in (old, new))
    return MethodChange(title=method.title, label=method.label, before=before, after=after, alarms=alarms)


def _band(scores: Scores) -> np.ndarray:
    return np.nan_to_num(half_width(scores.values, scores, CONFIDENCE))


def _range_moved(old: Scores, new: Scores, target: float) -> bool:
    """Whether an end moved far, to beyond where either sweep's band of seeds could have put it."""
    was, now = good_stretch(old, target), good_stretch(new, target)
    if was is None:
        return False
    shift = max(abs(now[0] - was[0]), abs(now[1] - was[1])) if now else was[1] - was[0]
    return shift >= SHIFT_THAT_MATTERS and (
        _surely_good_outside(old, new, target) or _surely_good_outside(new, old, target)
    )


def _surely_good_outside(one: Scores, other: Scores, target: float) -> bool:
    """Whether `one` is good beyond doubt at a step size where `other` is bad beyond doubt."""
    surely = stretches_below(one.decades, one.curve + _band(one), target)
    possibly = stretches_below(other.decades, other.curve - _band(other), target)
    if not surely or not possibly:
        return bool(surely)
    # Where a sweep stopped, nothing is known of what lies beyond.
    low = -math.inf if possibly[0][0] <= other.decades[0] else possibly[0][0]
    high = math.inf if possibly[-1][1] >= other.decades[-1] else possibly[-1][1]
    return surely[0][0] < low or surely[-1][1] > high


def _standing(scores: Scores, target: float, sign: float) -> Standing:
    stretch = good_stretch(scores, target)
    return Standing(
        best=None if scores.all_diverged else sign * scores.best,
        best_lr=None if scores.all_diverged else scores.best_lr,
        good_decades=length_below(scores.decades, scores.curve, target),
        good_range=stretch and (10 ** stretch[0], 10 ** stretch[1]),
    )


def _differences(baseline: SweepRuns, candidate: SweepRuns) -> list[str]:
    def facts(each: SweepRuns) -> dict[str, str]:
        plan, setting = each.plan, each.plan.settings[0]
        problem = setting.problem
        task = problem.task.model_dump(exclude={"data", "validation_data", "features", "categorical", "classes"})
        return {
            "data": listing(dict.fromkeys(name for setting in plan.settings for name in setting.data))
            or str(problem.task.data),
            "plug-in code": (plan.plugins or "none")[:12],
            "seeds": listing(map(str, plan.seeds)),
            **{f"task.{name}": str(value) for name, value in task.items()},
            **{name: str(getattr(problem, name)) for name in ("steps", "batch_size", "precision", "lr_schedule")},
            **{method.title: describe_axes(method.options) or "defaults" for method in plan.methods},
            **each.software,
        }

    old, new = facts(baseline), facts(candidate)
    return [
        f"{name}: {old.get(name, 'absent')} → {new.get(name, 'absent')}"
        for name in old | new
        if old.get(name) != new.get(name)
    ]
