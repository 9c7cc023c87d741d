"""Reasons to read a method's figures with care."""

import math
from collections.abc import Sequence

from ..plan import Plan
from ..protocol import Run
from ..results import Flag
from .scores import Scores, Targets

# A gain below this share of the best method's counts as none.
LEAST_SHARE_OF_LEADER = 0.05
# How far engines and devices may differ in one model's loss on the same rows.
_ROUNDING = {"float64": 1e-9, "float32": 1e-4, "bfloat16": 1e-2}


def flags_of(scores: Scores, targets: Targets, is_complete: bool, has_mixed_data: bool) -> list[Flag]:
    if not scores.has_points:
        return ["incomplete"]
    best, last, has_best = scores.best_index, len(scores.lrs) - 1, not scores.all_diverged
    leaders_gain = targets.leader.initial - targets.leader.best if targets.leader else 0.0
    raised: dict[Flag, bool] = {
        "edge": has_best and (best in (0, last) or min(scores.curve[0], scores.curve[-1]) <= targets.shared),
        "cliff": has_best and any(scores.diverged[at] for at in (best - 1, best + 1) if 0 <= at <= last),
        "no_progress": not scores.made_progress or scores.initial - scores.best < LEAST_SHARE_OF_LEADER * leaders_gain,
        "incomplete": not is_complete,
        "mixed_data": has_mixed_data,
    }
    return [flag for flag, is_raised in raised.items() if is_raised]


def settings_with_mixed_data(plan: Plan, runs: Sequence[Run]) -> set[int]:
    """A seed fixes the initial model, so within a setting its first losses can differ only if the task changed."""
    first: dict[tuple[int, int], dict[str, float | None]] = {}
    mixed = set()
    for run in runs:
        if run.measures and (initial := run.measures["initial"]):
            method = plan.methods[run.method]
            seen = first.setdefault((method.setting, run.seed), initial)
            if seen != initial and not all(
                math.isclose(seen.get(loss) or 0, initial.get(loss) or 0, rel_tol=_rounding(plan, method.setting))
                for loss in ("train_loss", "val_loss")
            ):
                mixed.add(method.setting)
    return mixed


def _rounding(plan: Plan, setting: int) -> float:
    return _ROUNDING[plan.settings[setting].problem.precision]
