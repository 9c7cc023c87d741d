"""What one run scores. Inside the analysis lower is better: other metrics are negated."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from ..plan import Plan
from ..protocol import Metrics, Run
from ..view import View


def view_on(plan: Plan, view: View, runs: Sequence[Run]) -> View:
    """As it is in the setting of these runs."""
    return view.in_setting(plan.settings[plan.methods[runs[0].method].setting].view) if runs else view


def sign_of(plan: Plan, view: View) -> float:
    return -1.0 if plan.metrics[view.metric] else 1.0


def choosable_metrics(plan: Plan) -> list[str]:
    """The test split is never used to choose anything. An import may call its one metric what it likes."""
    return [name for name in plan.metrics if not name.startswith("test_") or name == plan.view.metric]


def metric_on_test(plan: Plan, view: View) -> str | None:
    name = f"test_{view.metric.partition('_')[2]}"
    return name if name in plan.metrics and name != view.metric else None


def signed(metrics: Metrics, name: str, sign: float) -> float:
    value = metrics.get(name)
    return math.nan if value is None else sign * value


def worst_score(runs: Iterable[Run], metric: str, sign: float) -> float:
    finals = (signed(run.measures["final"], metric, sign) for run in runs if run.measures and run.status == "finished")
    return max((final for final in finals if not math.isnan(final)), default=math.nan)


def capped_score(run: Run, metric: str, sign: float, worst: float) -> float:
    """The final metric, no worse than the initial one, which is also what a diverged run scores. NaN if unknown.

    Where there is no initial score, nothing is capped and a diverged run scores `worst`.
    """
    if run.measures is None or run.status not in ("finished", "diverged"):
        return math.nan
    initial = signed(run.measures["initial"], metric, sign)
    final = signed(run.measures["final"], metric, sign) if run.status == "finished" else math.nan
    if math.isnan(initial):
        return worst if math.isnan(final) else final
    return final if final < initial else initial


def mean(values: np.ndarray) -> np.ndarray:
    """Over the last axis, leaving out NaN; NaN where nothing is left. Several times quicker than `np.nanmean`."""
    known = ~np.isnan(values)
    counts = known.sum(axis=-1)
    return np.where(known, values, 0.0).sum(axis=-1) / np.where(counts, counts, np.nan)


def aggregate(values: np.ndarray, view: View) -> np.ndarray:
    """Over the last axis, leaving out NaN. Equal values give that very value, which rounding in a mean would not."""
    if view.aggregate == "median":
        return np.nanmedian(values, axis=-1)
    return np.minimum(np.maximum(mean(values), np.fmin.reduce(values, axis=-1)), np.fmax.reduce(values, axis=-1))
