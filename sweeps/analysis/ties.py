"""Whether the seeds tell two methods apart, from their differences seed by seed."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from .curves import length_of, lengths_below
from .intervals import FEWEST_SEEDS, distances_to_target, penalty, pooled_error
from .run_scores import mean
from .scores import Scores, Targets

# Equals meet in two contests, each at their luckiest step size, and should still part in under 5% of sweeps.
CONFIDENCE = 0.99
RESOLUTION = 0.1
"""In decades. Drawing straight lines between step sizes errs by about this much, whatever the seeds say."""


class Width(NamedTuple):
    decades: float
    swings: np.ndarray
    """2 × seeds: how far it moves if the curve follows one seed's luck to the band's edge, or the opposite way.

    A slope at the curve itself would not do: that of a method that just misses the target is 0.
    """

    @classmethod
    def of(cls, scores: Scores, targets: Targets) -> "Width":
        decades, seeds = length_of(scores.stretches(targets.shared)), len(scores.initials)
        if seeds < FEWEST_SEEDS:
            return cls(decades, np.zeros((2, seeds)))
        distances = distances_to_target(scores, targets)
        known = ~np.isnan(distances)
        if (runs := int(known.any(axis=0).sum())) < FEWEST_SEEDS:
            return cls(decades, np.full((2, seeds), np.nan))
        reach = penalty(scores.view) * stdtrit(runs - 1, (1 + CONFIDENCE) / 2) * math.sqrt(seeds / runs / (runs - 1))
        luck = reach * np.where(known, distances - mean(distances)[:, None], 0.0).T
        moved = scores.with_gaps(scores.curve + np.concatenate([luck, -luck]))
        return cls(decades, lengths_below(scores.swept, moved, np.array([targets.shared])).reshape(2, -1) - decades)


def is_wider(one: Width, other: Width) -> bool:
    lead, setbacks = one.decades - other.decades, np.maximum((other.swings - one.swings).max(axis=0), 0)
    return lead > RESOLUTION + math.sqrt(setbacks @ setbacks / len(setbacks))


def scores_better(one: Scores, other: Scores) -> bool:
    """A sweep with too few seeds has no measure of luck, and its verdict says so. One that lost seeds cannot tell."""
    lead = other.best - one.best
    if lead <= 1e-9 * abs(one.best) or (seeds := len(one.initials)) < FEWEST_SEEDS:
        return lead > 1e-9 * abs(one.best)
    differences = other.around_best - one.around_best
    return lead > stdtrit(seeds - 1, (1 + CONFIDENCE) / 2) * pooled_error(differences, one.view)[1]
