"""Whether the seeds tell two methods apart, from their differences seed by seed."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from .curves import Stretch, length_of, lengths_below
from .intervals import FEWEST_SEEDS, distances_to_target, good_decades_interval, penalty, pooled_error
from .run_scores import mean
from .scores import Scores, Targets

# Equals meet in two contests, each at their luckiest step size, and should still part in under 5% of sweeps.
CONFIDENCE = 0.99
RESOLUTION = 0.1
"""In decades. Drawing straight lines between step sizes errs by about this much, whatever the seeds say."""


@dataclass(frozen=True)
class Width:
    """A method's good decades, with what the seeds say of them."""

    scores: Scores
    targets: Targets
    decades: float

    @classmethod
    def of(cls, scores: Scores, targets: Targets) -> "Width":
        return cls(scores, targets, length_of(scores.stretches(targets.shared)))

    @cached_property
    def swings(self) -> np.ndarray:
        """2 × seeds: how far it moves if the curve follows one seed's luck to the band's edge, or the opposite way.

        A slope at the curve itself would not do: that of a method that just misses the target is 0.
        """
        scores, seeds = self.scores, len(self.scores.initials)
        if seeds < FEWEST_SEEDS:
            return np.zeros((2, seeds))
        distances = distances_to_target(scores, self.targets)
        known = ~np.isnan(distances)
        if (runs := int(known.any(axis=0).sum())) < FEWEST_SEEDS:
            return np.full((2, seeds), np.nan)
        reach = penalty(scores.view) * stdtrit(runs - 1, (1 + CONFIDENCE) / 2) * math.sqrt(seeds / runs / (runs - 1))
        luck = reach * np.where(known, distances - mean(distances)[:, None], 0.0).T
        moved = scores.with_gaps(scores.curve + np.concatenate([luck, -luck]))
        return lengths_below(scores.swept, moved, np.array([self.targets.shared])).reshape(2, -1) - self.decades

    @cached_property
    def interval(self) -> Stretch:
        return good_decades_interval(self.scores, self.targets) or (0.0, math.inf)


def is_wider(one: Width, other: Width) -> bool:
    """Intervals that do not even meet settle it too, so that a table never shows them beside a tie."""
    if (lead := one.decades - other.decades - RESOLUTION) <= 0:
        return False
    setbacks = np.maximum((other.swings - one.swings).max(axis=0), 0)
    return lead > math.sqrt(setbacks @ setbacks / len(setbacks)) or one.interval[0] > other.interval[1]


def scores_better(one: Scores, other: Scores) -> bool:
    """A sweep with too few seeds has no measure of luck, and its verdict says so. One that lost seeds cannot tell."""
    lead = other.best - one.best
    if lead <= 1e-9 * abs(one.best) or (seeds := len(one.initials)) < FEWEST_SEEDS:
        return lead > 1e-9 * abs(one.best)
    differences = other.around_best - one.around_best
    return lead > stdtrit(seeds - 1, (1 + CONFIDENCE) / 2) * pooled_error(differences, one.view)[1]
