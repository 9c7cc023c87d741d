"""Where a curve is lowest, between its points, and how well that is known. Positions are in decades of step size."""

import math
from typing import NamedTuple

import numpy as np

from .intervals import FEWEST_SEEDS
from .scores import Scores

# The parabola goes through the points this near the best score, as a share of it and of its gain over the start.
NEAR_BEST, NEAR_GAIN = 0.01, 0.1
FARTHEST_DECADES = 1.5
MOST_FOLDS = 10


class Valley(NamedTuple):
    decade: float
    blur: float
    """The standard error that the gaps between step sizes leave."""
    lean: float
    """How far more points pull it to one side. A lopsided valley misleads the parabola alike in every setting."""
    without_fold: np.ndarray | None
    """`decade` with each group of seeds left out in turn; None where the lowest points have too few seeds."""
    seeds: int


def is_at_edge(scores: Scores) -> bool:
    return bool(min(scores.curve[0], scores.curve[-1]) <= scores.curve[scores.best_index])


def valley_of(scores: Scores, gain: float | None) -> Valley:
    """For a curve that is not at an edge. `gain` is how far its best is below its start, if that is known."""
    x, y, at = scores.decades, scores.curve, scores.best_index
    margin = min(NEAR_BEST * abs(y[at]), NEAR_GAIN * gain if gain else math.inf)
    first, last = _lowest_points(x, y, margin)
    decade = _vertex(x, y, first, last)
    # On a true parabola more points change nothing. Beside a cliff, the optimum may be anywhere in one gap.
    gap = float(x[at + 1] - x[at - 1]) / 2
    wider = slice(max(0, first - 1), last + 2)
    lean = min(max(_parabolas_lowest(x[wider], y[wider]) - decade, -gap), gap)
    blur = min(abs(lean) / 2 if len(x) > 3 else gap, gap / math.sqrt(12))
    seeds = int(np.isfinite(scores.values[at - 1 : at + 2]).sum(axis=1).min())
    if seeds < FEWEST_SEEDS:
        return Valley(decade, blur, lean, None, seeds)
    without_fold = [_vertex(x, curve, *_lowest_points(x, curve, margin)) for curve in _without_each_fold(scores)]
    return Valley(decade, blur, lean, np.array(without_fold), min(seeds, MOST_FOLDS))


def _without_each_fold(scores: Scores) -> np.ndarray:
    """Folds × step sizes. It moves the curve as the mean moves, since leaving seeds out says little of a median."""
    values, known = np.nan_to_num(scores.values), np.isfinite(scores.values)
    seeds = np.arange(values.shape[1])
    kept = seeds % MOST_FOLDS != np.arange(min(len(seeds), MOST_FOLDS))[:, None]
    counts, mean = kept @ known.T.astype(float), values.sum(axis=1) / known.sum(axis=1)
    return scores.curve + np.where(counts > 0, kept @ values.T / np.maximum(counts, 1) - mean, 0)


def _lowest_points(x: np.ndarray, y: np.ndarray, margin: float) -> tuple[int, int]:
    """The first and last of the unbroken points around the lowest that are within `margin`, or else its neighbours."""
    at = int(np.argmin(y))
    is_near = (y <= y[at] + margin) & (np.abs(x - x[at]) <= FARTHEST_DECADES) | (y == y[at])
    far = np.flatnonzero(~is_near)
    first, last = far[far < at].max(initial=-1) + 1, far[far > at].min(initial=len(x)) - 1
    return max(0, min(first, at - 1)), min(len(x) - 1, max(last, at + 1))


def _vertex(x: np.ndarray, y: np.ndarray, first: int, last: int) -> float:
    x, y = x[first : last + 1], y[first : last + 1]
    lowest = np.flatnonzero(y == y.min())
    at, middle = lowest[0], float(x[lowest[0]] + x[lowest[-1]]) / 2
    if len(lowest) > 2 or len(x) < 3:
        return middle
    if x[0] <= (vertex := _parabolas_lowest(x, y)) <= x[-1]:
        return vertex
    # The points are no bowl, as on a long slope that ends at a cliff.
    return _vertex(x, y, at - 1, at + 1) if len(x) > 3 and 0 < at < len(x) - 1 else middle


def _parabolas_lowest(x: np.ndarray, y: np.ndarray) -> float:
    """By least squares on orthogonal polynomials. Infinitely far downhill if the parabola has no lowest point."""
    centre, rise = x.sum() / len(x), (y - y.min()) / (y.max() - y.min() or 1)
    line = x - centre
    if not (length := line @ line):
        return float(centre)
    skew = line @ line**2 / length
    bowl = line**2 - skew * line - length / len(x)
    slope, bend = line @ rise / length, bowl @ rise
    return float(centre + (skew - slope * (bowl @ bowl) / bend) / 2) if bend > 0 else math.copysign(math.inf, -slope)
