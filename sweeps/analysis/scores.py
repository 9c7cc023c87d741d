"""Each method's score at each step size. Inside the analysis lower is better: other metrics are negated."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..plan import Plan
from ..protocol import Metrics, Run
from ..view import View

LEAST_PROGRESS = 0.01


def sign_of(plan: Plan, view: View) -> float:
    return -1.0 if plan.metrics[view.metric] else 1.0


def _signed(metrics: Metrics, name: str, sign: float) -> float:
    value = metrics.get(name)
    return math.nan if value is None else sign * value


def capped_score(run: Run, metric: str, sign: float) -> float:
    """The final metric, no worse than the initial one, which is also what a diverged run scores. NaN if unknown."""
    if run.measures is None:
        return math.nan
    initial, final = (_signed(run.measures[when], metric, sign) for when in ("initial", "final"))
    return final if run.status == "finished" and final < initial else initial


def aggregate(values: np.ndarray, view: View) -> np.ndarray:
    """Over the last axis, leaving out NaN. Equal values give that very value, which rounding in a mean would not."""
    middle = np.nanmedian(values, axis=-1) if view.aggregate == "median" else np.nanmean(values, axis=-1)
    return np.clip(middle, np.nanmin(values, axis=-1), np.nanmax(values, axis=-1))


@dataclass(frozen=True)
class Scores:
    """One method's results. Step sizes with no result yet are left out."""

    view: View
    lrs: np.ndarray
    values: np.ndarray
    """Step sizes × seeds; NaN where a run is missing or failed."""
    diverged: np.ndarray
    overshot: np.ndarray
    """Whether most runs at each step size ended with a clearly worse training loss than they began with."""
    initials: np.ndarray
    constant: float
    initial_loss: float
    scale_spread: float | None
    complete: bool

    @classmethod
    def of(cls, runs: Sequence[Run], plan: Plan, view: View) -> "Scores":
        sign = sign_of(plan, view)
        scored = [(run, score) for run in runs if not math.isnan(score := capped_score(run, view.metric, sign))]
        lrs = sorted({run.lr for run, _ in scored})
        rows, columns = {lr: row for row, lr in enumerate(lrs)}, {seed: i for i, seed in enumerate(plan.seeds)}
        values, initials = np.full((len(lrs), len(columns)), np.nan), np.full(len(columns), np.nan)
        diverged, overshot = np.zeros(len(lrs), int), np.zeros(len(lrs), int)
        for run, score in scored:
            assert run.measures
            row, before, after = rows[run.lr], run.measures["initial"], run.measures["final"]
            values[row, columns[run.seed]] = score
            initials[columns[run.seed]] = _signed(before, view.metric, sign)
            diverged[row] += run.status == "diverged"
            start = _signed(before, "train_loss", 1)
            overshot[row] += not _signed(after, "train_loss", 1) <= start + LEAST_PROGRESS * abs(start)
        first = scored[0][0].measures if scored else None
        return cls(
            view,
            np.array(lrs),
            values,
            diverged,
            2 * overshot > np.isfinite(values).sum(axis=1),
            initials,
            _signed(first["constant"], view.metric, sign) if first else math.nan,
            (first["initial"].get("train_loss") or 1.0) if first else 1.0,
            first.get("scale_spread") if first else None,
            complete=bool(scored) and len(scored) == len(runs) == values.size,
        )

    @property
    def has_points(self) -> bool:
        return len(self.lrs) > 0

    @cached_property
    def decades(self) -> np.ndarray:
        return np.log10(self.lrs)

    @cached_property
    def curve(self) -> np.ndarray:
        return aggregate(self.values, self.view)

    @cached_property
    def best_index(self) -> int:
        """The lowest point; among equals, one where the fewest runs diverged."""
        return int(np.lexsort((self.diverged, self.curve))[0])

    @property
    def best(self) -> float:
        return float(self.curve[self.best_index])

    @property
    def best_lr(self) -> float:
        return float(self.lrs[self.best_index])

    @property
    def all_diverged(self) -> bool:
        return int(self.diverged.sum()) == int(np.isfinite(self.values).sum())

    @cached_property
    def initial(self) -> float:
        return float(aggregate(self.initials, self.view.model_copy(update={"aggregate": "mean"})))

    @property
    def trivial(self) -> float:
        """The better of the initial score and a constant prediction's."""
        return float(np.fmin(self.initial, self.constant))

    @property
    def made_progress(self) -> bool:
        return float(aggregate(self.initials, self.view)) - self.best > LEAST_PROGRESS * abs(self.initial)

    def target_from(self, best: float) -> float:
        """Minus infinity, so that nothing is good, when `best` does not beat a trivial model."""
        if best >= self.trivial - 1e-12 * abs(self.trivial):
            return -math.inf
        return best + self.view.tolerance * (self.trivial - best)


class Targets(NamedTuple):
    shared: float
    own: float
    leader: Scores | None
    """The method whose best score set the shared target; None if the spec gave it."""


def runs_by_method(plan: Plan, runs: Sequence[Run]) -> list[list[Run]]:
    by_method: list[list[Run]] = [[] for _ in plan.methods]
    for run in runs:
        by_method[run.method].append(run)
    return by_method


def score_methods(plan: Plan, by_method: list[list[Run]], view: View) -> list[Scores]:
    return [Scores.of([run for run in runs if run.stage == "curve"], plan, view) for runs in by_method]


def targets_of(plan: Plan, scores: list[Scores], view: View) -> list[Targets]:
    leaders: dict[int, Scores] = {}
    for method, each in zip(plan.methods, scores, strict=True):
        if each.has_points and (method.setting not in leaders or each.best < leaders[method.setting].best):
            leaders[method.setting] = each

    def targets(setting: int, each: Scores) -> Targets:
        own = each.target_from(each.best) if each.has_points else -math.inf
        if view.target is not None:
            return Targets(sign_of(plan, view) * view.target, own, None)
        leader = leaders.get(setting)
        return Targets(leader.target_from(leader.best) if leader else -math.inf, own, leader)

    return [targets(method.setting, each) for method, each in zip(plan.methods, scores, strict=True)]
