"""Figures as text, the same in the terminal, on pages and in LaTeX."""

import re
from typing import NamedTuple

from .results import Interval, MethodResult

NOTHING = "–"


def number(value: float | None, digits: int = 4) -> str:
    return NOTHING if value is None else re.sub(r"e\+?(-?)0*(?=\d)", r"e\1", f"{value:.{digits}g}")


def interval(ends: Interval, digits: int = 4) -> str:
    return f"{number(ends[0], digits)} to {number(ends[1], digits)}" if ends else ""


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"


class Cell(NamedTuple):
    text: str
    interval: str = ""


HEADINGS = ("Good decades", "Good step sizes", "Best score", "Best step size", "Sensitivity")


def cells(method: MethodResult) -> tuple[Cell, ...]:
    """A method's row of the ranked table, under `HEADINGS`."""
    width, ends = method.good_decades, method.intervals.good_decades
    at_least = "≥ " * bool(width and "edge" in method.flags)
    return (
        Cell(
            NOTHING if width is None else f"{at_least}{width:.2f}",
            f"{ends[0]:.1f} to {ends[1]:.1f}" if ends and ends[1] else "",
        ),
        Cell(interval(method.good_range, 2) or ("none" if method.curve else NOTHING)),
        Cell(number(method.best), interval(method.intervals.best, 3)),
        Cell(number(method.best_lr, 3)),
        Cell(number(method.sensitivity, 2), interval(method.intervals.sensitivity, 2)),
    )
