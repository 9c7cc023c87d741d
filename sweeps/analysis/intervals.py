"""95% intervals from whole seeds, paired across methods."""

import numpy as np
from scipy.special import stdtrit

from ..view import View
from .curves import Stretch, length_of
from .run_scores import mean
from .scores import Scores, Targets

FEWEST_SEEDS = 3
# What the neighbouring step sizes count for in an estimate of noise, in seeds.
_NEIGHBOURS_WEIGHT = 4


def penalty(view: View) -> float:
    """For normal data, the standard error of the view's aggregate over that of a mean."""
    return 1.2533 if view.aggregate == "median" else 1.0


def standard_error(values: np.ndarray, view: View) -> np.ndarray:
    """Over the last axis; NaN where there are too few seeds."""
    known = ~np.isnan(values)
    counts = known.sum(axis=-1)
    # `hypot` keeps the squares of 1e-300 and 1e300 in range.
    spread = np.hypot.reduce(np.where(known, values - mean(values)[..., None], 0.0), axis=-1)
    return penalty(view) * spread / np.sqrt(np.where(counts >= FEWEST_SEEDS, counts * (counts - 1), np.nan))


def pooled_error(values: np.ndarray, view: View) -> np.ndarray:
    """The standard error at each step size, raised towards its neighbours' where a few seeds agree by chance.

    Noise grows about exponentially with the step size, hence the geometric mean.
    """
    errors = standard_error(values, view)
    roots = np.sqrt(np.concatenate([errors[:1], errors, errors[-1:]]))
    share = _NEIGHBOURS_WEIGHT / (_NEIGHBOURS_WEIGHT + max(values.shape[1] - 1, 1))
    return errors + share * np.fmax(roots[:-2] * roots[2:] - errors, 0)


def half_width(values: np.ndarray, view: View, level: float = 0.95) -> np.ndarray:
    """Of the t-interval over the last axis; NaN where there are too few seeds."""
    freedom = np.maximum((~np.isnan(values)).sum(axis=-1) - 1, 1)
    return stdtrit(freedom, (1 + level) / 2) * standard_error(values, view)


def around(centre: float, by_seed: np.ndarray, view: View, lowest: float = -np.inf) -> Stretch | None:
    width = float(half_width(by_seed, view)) if len(by_seed) >= FEWEST_SEEDS else np.nan
    return None if np.isnan(width) else (max(lowest, centre - width), centre + width)


def distances_to_target(scores: Scores, targets: Targets) -> np.ndarray:
    """Step sizes × seeds, up to a constant. Each seed has its own target, so luck that all methods share cancels."""
    leader, view = targets.leader, scores.view
    if not leader or view.target is not None:
        return scores.values
    best = leader.values[leader.best_index]
    if leader.within is not None:
        return scores.values - (best + leader.within * np.abs(best))
    trivial = leader.initials if leader.trivial == leader.initial else leader.trivial
    return scores.values - ((1 - view.tolerance) * best + view.tolerance * trivial)


def good_decades_interval(scores: Scores, targets: Targets) -> Stretch | None:
    """Inverts a band around the distance to the target, then widens by half a grid step."""
    if len(scores.initials) < FEWEST_SEEDS:
        return None
    width, x = half_width(distances_to_target(scores, targets), scores.view), scores.decades
    if np.isnan(width).any():
        return None
    outer = scores.stretches(targets.shared, -width)
    if not outer or len(x) == 1:
        return 0.0, 0.0
    steps = x[1:] - x[:-1]
    at_ends = steps.take(np.searchsorted(x, [end for ends in outer for end in ends]) - 1, mode="clip").tolist()
    half_step = sum(at_ends) / len(at_ends) / 2
    least, most = length_of(scores.stretches(targets.shared, width)), length_of(outer)
    return max(0.0, least - half_step), min(float(x[-1] - x[0]), most + half_step)
