"""95% intervals from whole seeds, paired across methods."""

import numpy as np
from scipy.special import stdtrit

from .curves import Stretch, length_below, mean_around, stretches_below
from .scores import Scores, Targets

FEWEST_SEEDS = 3
# For normal data a median's standard error is this many times a mean's.
_MEDIAN_PENALTY = 1.2533


def half_width(values: np.ndarray, scores: Scores, level: float = 0.95) -> np.ndarray:
    """Of the t-interval over the last axis; NaN where there are too few seeds."""
    counts = np.isfinite(values).sum(axis=-1)
    enough = counts >= FEWEST_SEEDS
    # Dividing by the largest value first keeps the squares of 1e-300 and 1e300 in range.
    size = np.nanmax(np.abs(values), axis=-1, keepdims=True, initial=0)
    scaled = np.where(enough[..., None], values / np.where(size > 0, size, 1), np.arange(values.shape[-1]))
    spread = np.nanstd(scaled, axis=-1) * size[..., 0] / np.sqrt(np.maximum(counts - 1, 1))
    penalty = _MEDIAN_PENALTY if scores.view.aggregate == "median" else 1.0
    return np.where(enough, penalty * stdtrit(np.maximum(counts - 1, 1), (1 + level) / 2) * spread, np.nan)


def _around(centre: float, width: np.ndarray, lowest: float = -np.inf) -> Stretch | None:
    return None if np.isnan(width) else (max(lowest, centre - float(width)), centre + float(width))


def best_interval(scores: Scores) -> Stretch | None:
    return _around(scores.best, half_width(scores.values[scores.best_index], scores))


def sensitivity_interval(scores: Scores, sensitivity: float) -> Stretch | None:
    whole_seeds = scores.values[:, np.isfinite(scores.values).all(axis=0)].T
    centre = scores.decades[scores.best_index]
    each = [mean_around(scores.decades, seed, centre) - seed[scores.best_index] for seed in whole_seeds]
    return _around(sensitivity, half_width(np.array(each), scores), lowest=0.0) if each else None


def good_decades_interval(scores: Scores, targets: Targets) -> Stretch | None:
    """Inverts a band around the distance to the target, then widens by half a grid step.

    Each seed is measured against its own target, so luck that all methods share cancels.
    """
    distances = scores.values
    if leader := targets.leader:
        tolerance, trivial = scores.view.tolerance, np.fmin(leader.initials, leader.constant)
        distances = distances - ((1 - tolerance) * leader.values[leader.best_index] + tolerance * trivial)
    width, x = half_width(distances, scores), scores.decades
    if np.isnan(width).any():
        return None
    outer = stretches_below(x, scores.curve - width, targets.shared)
    if not outer or len(x) == 1:
        return 0.0, 0.0
    gaps = np.diff(x)
    half_step = float(gaps[np.clip(np.searchsorted(x, np.ravel(outer)) - 1, 0, len(gaps) - 1)].mean()) / 2
    least, most = length_below(x, scores.curve + width, targets.shared), sum(high - low for low, high in outer)
    return max(0.0, least - half_step), min(float(x[-1] - x[0]), most + half_step)
