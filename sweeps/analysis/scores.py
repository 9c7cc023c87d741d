"""Each method's score at each step size, and the targets that follow from them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..plan import Plan
from ..protocol import Measures, Run
from ..results import ReferenceSource
from ..view import View
from .curves import Stretch, stretches_below
from .run_scores import aggregate, capped_score, sign_of, signed, view_on, worst_score

LEAST_PROGRESS = 0.01
WITHIN_IF_NO_REFERENCE = 0.01


@dataclass(frozen=True)
class Scores:
    """One method's results. Step sizes with no result are left out."""

    view: View
    lrs: np.ndarray
    values: np.ndarray
    """Step sizes × seeds; NaN where a run is missing or failed."""
    diverged: np.ndarray
    overshot: np.ndarray
    """Whether most runs at each step size ended with a clearly worse training loss than they began with."""
    gaps: np.ndarray
    """The step sizes that have no result because their runs failed."""
    initials: np.ndarray
    sign: float
    measures: Measures
    """Of any one run, for what all have in common."""
    complete: bool

    @classmethod
    def of(cls, runs: Sequence[Run], plan: Plan, view: View, worst: float | None = None) -> "Scores":
        """`worst` is the setting's worst score; by default, the worst of these runs."""
        view = view_on(plan, view, runs)
        metric, sign = view.metric, sign_of(plan, view)
        worst = worst_score(runs, metric, sign) if worst is None else worst
        scored = [(run, score) for run in runs if not math.isnan(score := capped_score(run, metric, sign, worst))]
        lrs = sorted({run.lr for run, _ in scored})
        rows, columns = {lr: row for row, lr in enumerate(lrs)}, {seed: i for i, seed in enumerate(plan.seeds)}
        values, initials = np.full((len(lrs), len(columns)), np.nan), np.full(len(columns), np.nan)
        diverged, overshot = [0] * len(lrs), [0] * len(lrs)
        for run, score in scored:
            assert run.measures
            row, before, after = rows[run.lr], run.measures["initial"], run.measures["final"]
            values[row, columns[run.seed]] = score
            initials[columns[run.seed]] = signed(before, metric, sign)
            diverged[row] += run.status == "diverged"
            # A user's own loop may give no training loss.
            judge = ("train_loss", 1.0) if "train_loss" in before else (metric, sign)
            start = signed(before, *judge)
            overshot[row] += not signed(after, *judge) <= start + LEAST_PROGRESS * abs(start)
        return cls(
            view,
            np.array(lrs),
            values,
            np.array(diverged, int),
            2 * np.array(overshot) > np.isfinite(values).sum(axis=1),
            np.array(sorted({run.lr for run in runs if run.status == "failed"} - rows.keys())),
            initials,
            sign,
            (scored and scored[0][0].measures) or {"initial": {}, "final": {}, "constant": {}},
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
    def swept(self) -> np.ndarray:
        """`decades`, with the gaps among them."""
        return np.log10(np.union1d(self.lrs, self.gaps)) if len(self.gaps) else self.decades

    def with_gaps(self, y: np.ndarray) -> np.ndarray:
        """Values at `decades`, along the last axis, as values at `swept`."""
        return np.insert(y, np.searchsorted(self.lrs, self.gaps), np.nan, axis=-1) if len(self.gaps) else y

    def stretches(self, target: float, offset: np.ndarray | float = 0.0) -> list[Stretch]:
        """Where the curve, raised by `offset`, is at or below `target`."""
        return stretches_below(self.swept, self.with_gaps(self.curve + offset), target)

    @cached_property
    def best_index(self) -> int:
        """The lowest point; among equals, one where the fewest runs diverged."""
        return int(np.lexsort((self.diverged, self.curve))[0])

    @cached_property
    def best(self) -> float:
        return float(self.curve[self.best_index])

    @cached_property
    def around_best(self) -> np.ndarray:
        """`values` at the best step size and its two neighbours."""
        return self.values.take([self.best_index + offset for offset in (-1, 0, 1)], axis=0, mode="clip")

    @property
    def best_lr(self) -> float:
        return float(self.lrs[self.best_index])

    @cached_property
    def all_diverged(self) -> bool:
        return int(self.diverged.sum()) == int(np.isfinite(self.values).sum())

    @cached_property
    def initial(self) -> float:
        """NaN where the runs have no first point."""
        known = [each for each in self.initials.tolist() if not math.isnan(each)]
        return min(max(sum(known) / len(known), min(known)), max(known)) if known else math.nan

    @property
    def initial_loss(self) -> float:
        return self.measures["initial"].get("train_loss") or 1.0

    @cached_property
    def reference(self) -> tuple[float, ReferenceSource] | None:
        """The better of the initial score and a trivial model's: the user's baseline, or else the best constant."""
        given = signed(self.measures.get("baseline", {}), self.view.metric, self.sign)
        known: list[tuple[float, ReferenceSource]] = [
            (self.initial, "initial score"),
            (signed(self.measures["constant"], self.view.metric, self.sign), "constant prediction")
            if math.isnan(given)
            else (given, "baseline"),
        ]
        return min((each for each in known if not math.isnan(each[0])), key=lambda each: each[0], default=None)

    @property
    def trivial(self) -> float:
        return self.reference[0] if self.reference else math.nan

    @property
    def within(self) -> float | None:
        return WITHIN_IF_NO_REFERENCE if self.view.within is None and not self.reference else self.view.within

    @cached_property
    def made_progress(self) -> bool:
        """With no initial score, it is taken to have."""
        if math.isnan(self.initial):
            return not self.all_diverged
        start = self.initial if self.view.aggregate == "mean" else float(aggregate(self.initials, self.view))
        return start - self.best > LEAST_PROGRESS * abs(self.initial)

    def target(self, allowance: float | None = None) -> float:
        """What its best score sets, at the view's tolerance or `within` unless `allowance` is given.

        Minus infinity, so that nothing is good, when it does not beat a trivial model.
        """
        if not self.has_points or self.all_diverged or self.best >= self.trivial - 1e-12 * abs(self.trivial):
            return -math.inf
        if self.within is not None:
            return self.best + (self.within if allowance is None else allowance) * abs(self.best)
        return self.best + (self.view.tolerance if allowance is None else allowance) * (self.trivial - self.best)


class Targets(NamedTuple):
    shared: float
    own: float
    leader: Scores | None
    """The method with the best score in the setting."""


def runs_by_method(plan: Plan, runs: Sequence[Run]) -> list[list[Run]]:
    by_method: list[list[Run]] = [[] for _ in plan.methods]
    for run in runs:
        by_method[run.method].append(run)
    return by_method


def score_methods(plan: Plan, by_method: list[list[Run]], view: View) -> list[Scores]:
    on_curve = [[run for run in runs if run.stage == "curve"] for runs in by_method]
    by_setting: defaultdict[int, list[Run]] = defaultdict(list)
    for method, runs in zip(plan.methods, on_curve, strict=True):
        by_setting[method.setting] += runs
    views = [view.in_setting(each.view) for each in plan.settings]
    worst = {at: worst_score(runs, views[at].metric, sign_of(plan, views[at])) for at, runs in by_setting.items()}
    return [
        Scores.of(runs, plan, views[method.setting], worst[method.setting])
        for method, runs in zip(plan.methods, on_curve, strict=True)
    ]


def targets_of(plan: Plan, scores: list[Scores], view: View) -> list[Targets]:
    leaders: dict[int, Scores] = {}
    for method, each in zip(plan.methods, scores, strict=True):
        leader = leaders.get(method.setting)
        if each.has_points and (not leader or (each.all_diverged, each.best) < (leader.all_diverged, leader.best)):
            leaders[method.setting] = each

    def targets(each: Scores, leader: Scores | None) -> Targets:
        if view.target is not None:
            return Targets(each.sign * view.target, each.target(), leader)
        return Targets(leader.target() if leader else -math.inf, each.target(), leader)

    return [targets(each, leaders.get(method.setting)) for method, each in zip(plan.methods, scores, strict=True)]
