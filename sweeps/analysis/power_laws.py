"""A least-squares fit of the log of the best step size on the logs of the sizes, with 95% intervals."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import ndtri, stdtrit

from ..transfers import Exponent, PowerLaw, Range
from .optima import Valley

UPPER = 0.975
# Over the swept sizes, a best step size is steady if it surely moves by less than the first factor,
# unless it surely moves by more than the second.
STEADY_DECADES, MOVING_DECADES = math.log10(2), math.log10(1.25)
# Sizes that follow other axes to within this many decades add nothing of their own.
_LEAST_OWN_SPREAD = 0.01


def separable_axes(sizes: Sequence[Mapping[str, float]]) -> list[str]:
    """The axes that vary, and not merely in step with earlier ones."""
    axes: list[str] = []
    for axis in sizes[0] if sizes else ():
        earlier = np.array([[1, *(math.log10(each[name]) for name in axes)] for each in sizes])
        logs = np.log10([each[axis] for each in sizes])
        own_spread = np.ptp(logs - earlier @ np.linalg.lstsq(earlier, logs)[0])
        if own_spread > (_LEAST_OWN_SPREAD if axes else 1e-9):
            axes.append(axis)
    return axes


def fit(
    axes: Sequence[str], sizes: Sequence[Mapping[str, float]], valleys: Sequence[Valley]
) -> tuple[PowerLaw, dict[str, Exponent]]:
    table = np.array([[each[axis] for axis in axes] for each in sizes])
    logs = np.log10(table)
    design = np.column_stack([np.ones(len(logs)), logs - logs.mean(axis=0)])
    decades, solver = np.array([each.decade for each in valleys]), np.linalg.pinv(design)
    coefficients = solver @ decades
    spare = len(decades) - len(coefficients)
    residual_variance = float(np.sum((decades - design @ coefficients) ** 2)) / max(spare, 1)
    has_seeds = all(each.without_fold is not None for each in valleys)
    spread = _spread(solver, valleys, residual_variance, spare, has_seeds) if has_seeds or spare else None
    law = PowerLaw(
        centre=dict(zip(axes, 10 ** logs.mean(axis=0), strict=True)),
        coefficients=coefficients.tolist(),
        spread=None if spread is None else spread.tolist(),
        intervals_from=None if spread is None else "seeds" if has_seeds else "residuals",
    )
    return law, {
        axis: _exponent(coefficients[at], None if spread is None else math.sqrt(spread[at, at]), table[:, at - 1])
        for at, axis in enumerate(axes, 1)
    }


def _spread(
    solver: np.ndarray, valleys: Sequence[Valley], residual_variance: float, spare: int, has_seeds: bool
) -> np.ndarray:
    """Squared half-widths. Each cause adds what the one before does not explain: seeds, gaps, straying from the law."""
    spread, by_seeds, freedom = np.zeros((len(solver), len(solver))), np.zeros(len(valleys)), 0
    if has_seeds:
        # A jackknife over whole seeds, so that luck which all sizes share leaves the exponents alone.
        moved = np.array([each.without_fold for each in valleys])
        folds, freedom = moved.shape[1], min(each.seeds for each in valleys) - 1
        moved = (moved - moved.mean(axis=1, keepdims=True)) * math.sqrt((folds - 1) / folds)
        spread += stdtrit(freedom, UPPER) ** 2 * (solver @ moved) @ (solver @ moved).T
        by_seeds = np.sum(moved**2, axis=1)
    by_gaps = np.maximum(0, np.array([each.blur for each in valleys]) ** 2 - by_seeds)
    spread += ndtri(UPPER) ** 2 * (solver * by_gaps) @ solver.T
    straying = max(0.0, residual_variance - float(np.mean(by_seeds + by_gaps)))
    straying *= stdtrit(spare + freedom, UPPER) ** 2
    spread += straying * solver @ solver.T
    # These move a prediction but no exponent: a new setting strays too, and all valleys may lean one way.
    spread[0, 0] += straying + (ndtri(UPPER) * np.mean([each.lean for each in valleys])) ** 2
    return spread


def _exponent(value: float, half_width: float | None, sizes: np.ndarray) -> Exponent:
    swept = (float(sizes.min()), float(sizes.max()))
    if half_width is None:
        return Exponent(value=value, interval=None, trend="unclear", swept=swept)
    span = math.log10(swept[1]) - math.log10(swept[0])
    least, most = (abs(value) - half_width) * span, (abs(value) + half_width) * span
    moves = least > MOVING_DECADES or (least > 0 and most > STEADY_DECADES)
    return Exponent(
        value=value,
        interval=(value - half_width, value + half_width),
        trend="moves" if moves else "steady" if most <= STEADY_DECADES else "unclear",
        swept=swept,
    )


def step_size_at(law: PowerLaw, sizes: Mapping[str, float]) -> tuple[float, Range | None]:
    x = np.array([1, *(math.log10(sizes[axis]) - math.log10(centre) for axis, centre in law.centre.items())])
    decade = float(x @ law.coefficients)
    if law.spread is None:
        return _power(decade), None
    half_width = math.sqrt(max(0.0, x @ np.array(law.spread) @ x))
    return _power(decade), (_power(decade - half_width), _power(decade + half_width))


def _power(decade: float) -> float:
    return 10 ** min(max(decade, -300), 300)
