"""Gathers past runs into the points of curves: near step sizes are one, and random ones are pooled."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import geometric_mean

import numpy as np

from ..wording import counted
from .past_runs import PastRun, by_curve

SAME_WITHIN = 1.01
FEWEST_RANDOM = 10
BIN_DECADES = (0.125, 0.25, 0.5)
STEP_SIZES_PER_BIN = 3
# No one lays out a grid this fine.
_FINEST_GRID_DECADES = 0.01


def gather(runs: list[PastRun], notes: list[str]) -> bool:
    """Sets each run's `lr` to that of its point, and says whether any were pooled."""
    on_grid: list[PastRun] = []
    widths = set()
    for curve in by_curve(runs):
        if _is_random(curve):
            widths.add(_pool(curve))
        else:
            on_grid += curve
    points = _points(run.exact_lr for run in on_grid)
    for run in on_grid:
        run.lr = points[run.exact_lr]
    if moved := sum(not math.isclose(run.lr, run.exact_lr) for run in on_grid):
        notes.append(f"Step sizes within 1% are taken as one, which moves {counted(moved, 'run')}.")
    if widths:
        notes.append(
            f"The step sizes of {counted(len(runs) - len(on_grid), 'run')} lie on no grid, so the curve is smoothed: "
            f"they are pooled in bins of {' or '.join(f'{each:g}' for each in sorted(widths))} decades."
        )
    return bool(widths)


def _points(lrs: Iterable[float]) -> dict[float, float]:
    """Each step size's point: the most used of a group that spans at most 1%."""
    uses = Counter(lrs)
    groups: list[list[float]] = []
    for lr in sorted(uses):
        if not groups or lr > groups[-1][0] * SAME_WITHIN:
            groups.append([])
        groups[-1].append(lr)
    return {lr: point for group in groups for point in [max(group, key=uses.__getitem__)] for lr in group}


def _is_random(curve: list[PastRun]) -> bool:
    """A grid is evenly spaced, at least in parts or but for holes, or is made of round numbers."""
    lrs = sorted(set(_points(run.exact_lr for run in curve).values()))
    if len(lrs) < FEWEST_RANDOM or 2 * sum(math.isclose(lr, float(f"{lr:.2g}"), rel_tol=1e-6) for lr in lrs) > len(lrs):
        return False
    gaps = np.diff(np.log10(lrs))
    if np.median(gaps) < _FINEST_GRID_DECADES:
        return True
    multiples = gaps / gaps.min()
    has_holes = np.abs(multiples - multiples.round()).max() < 0.1
    return not has_holes and np.isclose(gaps[1:], gaps[:-1], rtol=0.1).mean() < 0.5


def _pool(curve: list[PastRun]) -> float:
    """Into the narrowest bins that are filled well enough, whose width it returns."""
    distinct = len({run.exact_lr for run in curve})
    for width in BIN_DECADES:
        bins: defaultdict[int, list[PastRun]] = defaultdict(list)
        for run in curve:
            bins[math.floor(math.log10(run.exact_lr) / width)].append(run)
        if distinct >= STEP_SIZES_PER_BIN * len(bins):
            break
    for members in bins.values():
        with_result = [run for run in members if run.status != "failed"] or members
        point = float(f"{geometric_mean(run.exact_lr for run in with_result):.4g}")
        for run in members:
            run.lr = point
    return width
