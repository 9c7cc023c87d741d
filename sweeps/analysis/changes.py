"""Whether one method's best score and good range moved from one sweep to another, by more than its seeds explain.

The levels are set on real runs at three seeds; `benchmarks/quality.py` gives the error rates that follow.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from .curves import length_of
from .intervals import FEWEST_SEEDS, pooled_error
from .scores import Scores, Targets

# High, since every method is tested at every step size on every night.
ALARM_CONFIDENCE = 0.998
ALL_CLEAR_CONFIDENCE = 0.95
SMALL_GAIN, LARGE_GAIN = 0.05, 0.2
"""Changes of score, as shares of the gain over a trivial model. The first is let pass; the second must be ruled out."""
SMALL_DECADES, LARGE_DECADES = 0.5, 1.0
"""The same for step sizes that leave or join the good range."""
EVIDENCE_GAIN, EVIDENCE_DECADES = 0.075, 0.2
"""A range moved only if the two curves also lie this far apart beyond doubt, over this many step sizes."""
_STEP = 0.01


class Shift(NamedTuple):
    """If it is none of these, the seeds cannot tell."""

    worse: bool = False
    better: bool = False
    ruled_out: bool = False


class Pair:
    """One method in two sweeps. With `same_seeds`, their luck may cancel."""

    def __init__(self, old: Scores, new: Scores, targets: Targets, same_seeds: bool) -> None:
        self.old, self.new, self.same_seeds = old, new, same_seeds
        # A range at a target that the method only grazes would come and go by luck.
        self.at_own_target = targets.own > targets.shared and targets.shared < (old.best + targets.own) / 2
        self.target = targets.own if self.at_own_target else targets.shared
        self.gain = _gain(old, targets.leader or old)
        self.width = length_of(old.stretches(self.target))
        self.enough = min(SMALL_DECADES, self.width / 2)
        """How much of the good range must come or go to count."""
        self._points = np.union1d(old.decades, new.decades)
        self._x = np.arange(self._points[0] + _STEP / 2, self._points[-1], _STEP)
        self._curves = [_curve_at(self._x, each) for each in (old, new)]

    @cached_property
    def can_rule_out(self) -> bool:
        """With few seeds on both sides, only equal results show that there is no noise."""
        if max(len(self.old.initials), len(self.new.initials)) >= FEWEST_SEEDS:
            return True
        old, new = self._curves
        return bool(np.nanmax(abs(new - old), initial=abs(self.new.best - self.old.best)) <= 1e-3 * self.gain)

    @cached_property
    def range_is_covered(self) -> bool:
        old, new = self._curves
        return _length((old <= self.target) & np.isnan(new)) <= self.enough

    @cached_property
    def best(self) -> Shift:
        old, new = self.old, self.new
        rise, (alarm, all_clear) = new.best - old.best, self._noise(old.around_best, new.around_best)[:, 1]
        # A few lucky seeds at an unstable step size make a fine best. The other sweep's seeds there give them away.
        winner, loser = (old, new) if rise > 0 else (new, old)
        there = winner.decades[winner.best_index]
        lead_there = np.interp(there, loser.decades, loser.curve) - winner.best
        is_sure = abs(rise) > SMALL_GAIN * self.gain + alarm and lead_there > self._noise_at(there)[0]
        return Shift(
            worse=bool(is_sure and rise > 0),
            better=bool(is_sure and rise < 0),
            ruled_out=bool(not rise or abs(rise) + all_clear < LARGE_GAIN * self.gain),
        )

    @cached_property
    def range(self) -> Shift:
        if not self.width:
            return Shift(ruled_out=True)
        (old, new), target, enough = self._curves, self.target, self.enough
        alarm, all_clear = self._noise_at(self._x)
        is_lost, is_gained = (old <= target) & (new > target), (new <= target) & (old > target)
        lost, gained = _length(is_lost), _length(is_gained)
        # The valley's sides are far less noisy than its floor, so they count as evidence too.
        in_valley = np.minimum(old, new) <= max(target, self.old.best + self.gain / 2)
        rise = np.where(in_valley, new - old, 0.0)
        # The seeds' noise has heavy tails, so one side alone must clear it by a margin. Luck seldom tilts a valley.
        sure = alarm + np.minimum(EVIDENCE_GAIN * self.gain, 2 * alarm + self.gain / 100)
        is_tilted = min(_length(rise > alarm), _length(-rise > alarm)) >= SMALL_DECADES
        rose, fell = (is_tilted or _length(each > sure) >= min(enough, EVIDENCE_DECADES) for each in (rise, -rise))
        at_risk = _length((old <= target) & (new + all_clear > target))
        may_gain = _length((old > target) & (new - all_clear <= target))
        # When a valley moves down, its lower side shows that surely, and its upper side only through much noise.
        gained_below = _length(is_gained & (self._x < self.old.decades[self.old.best_index]))
        moved_down = fell and gained_below >= enough and at_risk >= enough / 2 and not self.best.better
        worse = (rose and lost >= enough) or moved_down
        return Shift(
            worse=worse,
            better=fell and gained >= enough and not worse,
            ruled_out=max(lost, gained) < enough and max(at_risk, may_gain) < LARGE_DECADES,
        )

    def _noise_at(self, x: np.ndarray | float) -> list[np.ndarray]:
        return [np.asarray(np.interp(x, self._points, each)) for each in self._noise_at_points]

    @cached_property
    def _noise_at_points(self) -> np.ndarray:
        return self._noise(*(_seeds_at(self._points, each) for each in (self.old, self.new)))

    def _noise(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """How far luck may move the difference of two curves: for an alarm, and for an all-clear."""
        view, seeds = self.old.view, (old.shape[1], new.shape[1])
        errors = [np.nan_to_num(pooled_error(each, view)) for each in (old, new)]
        if min(seeds) < FEWEST_SEEDS:  # The sweep with more seeds, if it has enough, speaks for both.
            return _quantiles(max(*seeds, 2) - 1) * np.maximum(*errors) * np.sqrt(1 + max(seeds) / min(seeds))
        apart = _quantiles(sum(seeds) - 2) * np.hypot(*errors)
        return np.fmin(apart, _quantiles(seeds[0] - 1) * pooled_error(new - old, view)) if self.same_seeds else apart


def _quantiles(freedom: int) -> np.ndarray:
    """Pooling with the neighbouring step sizes is taken to double the degrees of freedom."""
    return stdtrit(2 * freedom, (1 + np.array([[ALARM_CONFIDENCE], [ALL_CLEAR_CONFIDENCE]])) / 2)


def _gain(old: Scores, leader: Scores) -> float:
    """What a change of score is measured against. It has a floor, for a method that gained next to nothing."""
    gains = (old.trivial - old.best, (leader.trivial - leader.best) / 4, (leader.initial - leader.best) / 100)
    gain = float(np.fmax.reduce(gains))
    return gain if old.within is None else float(np.fmin(gain, 10 * old.within * abs(old.best)))


def _length(holds: np.ndarray) -> float:
    return _STEP * int(holds.sum())


def _curve_at(x: np.ndarray, scores: Scores) -> np.ndarray:
    return np.interp(x, scores.swept, scores.with_gaps(scores.curve), left=np.nan, right=np.nan)


def _seeds_at(x: np.ndarray, scores: Scores) -> np.ndarray:
    return np.array([np.interp(x, scores.decades, seed) for seed in scores.values.T]).T
