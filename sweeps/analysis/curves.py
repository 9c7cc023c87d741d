"""Geometry of a curve that is linear between its points.

`x` is in decades of step size, and lower `y` is better. A NaN in `y` is a gap: nothing is known between its neighbours.
"""

from functools import lru_cache

import numpy as np

SENSITIVITY_WINDOW = 1.5
SAFE_MARGIN = 0.5
_SAMPLES = (np.arange(1000) + 0.5) / 1000

Stretch = tuple[float, float]


def stretches_below(x: np.ndarray, y: np.ndarray, level: float) -> list[Stretch]:
    """The unbroken stretches at or below `level`."""

    def crossing(good: int, bad: int) -> float:
        if not 0 <= bad < len(x) or np.isnan(y[bad]):
            return float(x[good])
        return float(x[good] + (x[bad] - x[good]) * (level - y[good]) / (y[bad] - y[good]))

    is_good = [False, *(y <= level).tolist(), False]
    changes = [at for at in range(len(x) + 1) if is_good[at] != is_good[at + 1]]
    return [
        (crossing(first, first - 1), crossing(after - 1, after))
        for first, after in zip(changes[::2], changes[1::2], strict=True)
    ]


def length_of(stretches: list[Stretch]) -> float:
    return sum((high - low for low, high in stretches), 0.0)


def lengths_below(x: np.ndarray, y: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The length at or below each of `levels`, of one curve or of one row of `y` for each."""
    low, high = np.minimum(y[..., :-1], y[..., 1:]), np.maximum(y[..., :-1], y[..., 1:])
    levels = levels[:, None]
    shares = (high <= levels).astype(float)
    np.divide(levels - low, high - low, out=shares, where=(low < levels) & (levels < high))
    return shares @ (x[1:] - x[:-1])


def safe_point(stretches: list[Stretch], best: float) -> tuple[float, Stretch]:
    """The point nearest to `best` that lies well inside the widest stretch, and that stretch."""
    low, high = max(stretches, key=lambda ends: (ends[1] - ends[0], ends[0] <= best <= ends[1]))
    margin = min(SAFE_MARGIN, (high - low) / 4)
    return min(max(best, low + margin), high - margin), (low, high)


def weights_around(x: np.ndarray, is_known: np.ndarray, centre: float) -> np.ndarray:
    """What each point weighs in a curve's mean over the known part of the window around `centre`."""
    ends = np.minimum(np.maximum(x, centre - SENSITIVITY_WINDOW), centre + SENSITIVITY_WINDOW)
    lengths = (ends[1:] - ends[:-1]) * (is_known[1:] & is_known[:-1])
    if not lengths.any():
        return (x == centre).astype(float)
    towards_next = lengths * ((ends[1:] + ends[:-1]) / 2 - x[:-1]) / np.maximum(x[1:] - x[:-1], 1e-300)
    weights = np.zeros(len(x))
    weights[1:] = towards_next
    weights[:-1] += lengths - towards_next
    return weights / lengths.sum()


def best_of(x: np.ndarray, y: np.ndarray, span: Stretch, tries: tuple[int, ...]) -> list[float]:
    """The expected lowest of n points drawn uniformly from `span` (Dodge et al. 2019), for each n in `tries`."""
    drawn = np.interp(span[0] + (span[1] - span[0]) * _SAMPLES, x, y)
    known = drawn[~np.isnan(drawn)]
    ordered = np.sort(known if len(known) else y[~np.isnan(y)])
    return np.clip(_chances_of_lowest(len(ordered), tries) @ ordered, ordered[0], ordered[-1]).tolist()


@lru_cache(maxsize=8)
def _chances_of_lowest(count: int, tries: tuple[int, ...]) -> np.ndarray:
    """For each n, the chance that each of `count` ordered values is the lowest of n draws."""
    return -np.diff(np.linspace(1, 0, count + 1) ** np.array(tries)[:, None])
