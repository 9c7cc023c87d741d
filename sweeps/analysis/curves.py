"""Geometry of a curve that is linear between its points. `x` is in decades of step size, and lower `y` is better."""

import numpy as np

SENSITIVITY_WINDOW = 1.5

Stretch = tuple[float, float]


def stretches_below(x: np.ndarray, y: np.ndarray, level: float) -> list[Stretch]:
    """The unbroken stretches at or below `level`."""

    def crossing(good: int, bad: int) -> float:
        if not 0 <= bad < len(x):
            return float(x[good])
        return float(x[good] + (x[bad] - x[good]) * (level - y[good]) / (y[bad] - y[good]))

    changes = np.flatnonzero(np.diff(y <= level, prepend=False, append=False)).reshape(-1, 2)
    return [(crossing(first, first - 1), crossing(after - 1, after)) for first, after in changes]


def length_below(x: np.ndarray, y: np.ndarray, level: float) -> float:
    return sum((high - low for low, high in stretches_below(x, y, level)), 0.0)


def stretch_around(x: np.ndarray, y: np.ndarray, level: float, point: float) -> Stretch | None:
    return next(((low, high) for low, high in stretches_below(x, y, level) if low <= point <= high), None)


def mean_around(x: np.ndarray, y: np.ndarray, centre: float) -> float:
    """The curve's mean over the swept part of the window around `centre`."""
    low, high = max(x[0], centre - SENSITIVITY_WINDOW), min(x[-1], centre + SENSITIVITY_WINDOW)
    if high <= low:
        return float(np.interp(centre, x, y))
    knots = np.concatenate([[low], x[(x > low) & (x < high)], [high]])
    return float(np.trapezoid(np.interp(knots, x, y), knots) / (high - low))


def best_of(x: np.ndarray, y: np.ndarray, span: Stretch, tries: tuple[int, ...]) -> list[float]:
    """The expected lowest of n points drawn uniformly from `span` (Dodge et al. 2019), for each n in `tries`."""
    samples = 1000
    ordered = np.sort(np.interp(span[0] + (span[1] - span[0]) * (np.arange(samples) + 0.5) / samples, x, y))
    all_later = np.linspace(1, 0, samples + 1) ** np.array(tries)[:, None]
    return np.clip(-np.diff(all_later) @ ordered, ordered[0], ordered[-1]).tolist()
