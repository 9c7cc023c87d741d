"""`lr: auto`: enclose each method's good range with coarse steps, then halve the gaps that matter most."""

import math

import numpy as np

from ..analysis.curves import SENSITIVITY_WINDOW
from ..analysis.scores import Scores, Targets
from ..models import definition_of
from ..plan import AUTO_POINTS
from ..problem import Problem
from ..spec.sweep import step_size_at

COARSE = 2.0
FINEST = 0.125
LOWEST, HIGHEST = -20.0, 8.0
"""The bounds, in decades, for an initial loss of at most 1. They widen by one for each decade above that."""
POINTS_PER_ROUND = 4
FEWEST_REFINING_POINTS = 12


def first_points(problem: Problem) -> list[float]:
    decades = (-6, -4, -2, 0) if definition_of(problem.task.model).is_linear else (-5, -3, -1)
    return [step_size_at(decade) for decade in decades]


def next_points(scores: Scores, targets: Targets) -> list[float]:
    if not scores.has_points:
        return []
    return enclosing_points(scores, max(targets.shared, targets.own)) or _refining_points(scores, targets)


def enclosing_points(scores: Scores, target: float | None) -> list[float]:
    """A step outward at each end that holds the best or a good score; at both, while nothing has helped."""
    if not scores.has_points:
        return []
    margin = math.log10(max(1.0, scores.initial_loss))
    is_open = scores.curve <= max(scores.best, -math.inf if target is None else target)
    low, high = bool(is_open[0]), bool(is_open[-1])
    if not scores.made_progress:
        # Steps that are too small leave a score near its start; steps that are too large make it worse.
        low, high = bool(scores.overshot[0]), not scores.overshot[-1]
    decades = []
    if low and scores.decades[0] - COARSE >= LOWEST - margin:
        decades.append(scores.decades[0] - COARSE)
    if high and scores.decades[-1] + COARSE <= HIGHEST + margin:
        decades.append(scores.decades[-1] + COARSE)
    return [step_size_at(_on_lattice(decade)) for decade in decades]


def _refining_points(scores: Scores, targets: Targets) -> list[float]:
    x, y = scores.decades, scores.curve
    coarse = 1 + round((x[-1] - x[0]) / COARSE)
    budget = max(AUTO_POINTS, coarse + FEWEST_REFINING_POINTS) - len(x)
    # A slope too slight to count as progress may still end in a narrow valley, so a few halvings look for one.
    budget = budget if scores.made_progress else min(budget, coarse + 3 - len(x))
    if budget <= 0 or scores.best >= scores.initial:
        return []

    def crosses(level: float) -> np.ndarray:
        return (y[:-1] <= level) != (y[1:] <= level)

    gaps = np.arange(len(x) - 1)
    near = np.minimum(y[:-1], y[1:]) <= targets.shared + 0.5 * abs(targets.shared - scores.best)
    in_window = abs((x[:-1] + x[1:]) / 2 - x[scores.best_index]) < SENSITIVITY_WINDOW
    weight = np.maximum.reduce(
        [
            1.0 * ((gaps == scores.best_index) | (gaps == scores.best_index - 1)),
            1.0 * crosses(targets.shared),
            0.5 * crosses(targets.own),
            0.3 * near,
            0.2 * in_window,
        ]
    )
    urgency = weight * np.diff(x)
    threshold = max(1.5 * FINEST, 0.5 * urgency.max(initial=0))
    chosen = [gap for gap in np.argsort(-urgency, kind="stable") if urgency[gap] >= threshold]
    return [step_size_at(_on_lattice((x[gap] + x[gap + 1]) / 2)) for gap in chosen[: min(budget, POINTS_PER_ROUND)]]


def _on_lattice(decade: float) -> float:
    return round(float(decade) / FINEST) * FINEST
