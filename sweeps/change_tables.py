"""Comparisons as text, the same in the terminal and on pages."""

from typing import Any

from .comparisons import Comparison, MethodChange, Standing
from .result_tables import decades
from .results import ACTIVE_STATES
from .wording import NOTHING, number, ranges, state

CHANGE_HEADINGS = ("Best score", "Best step size", "Good decades", "Good step sizes", "Target")


def change_cells(change: MethodChange) -> list[str]:
    """`before → after`, under `CHANGE_HEADINGS`."""
    pairs = zip(_cells(change.before), _cells(change.after), strict=True)
    target = number(change.target) + " (own)" * change.at_own_target
    return [*(old if old == new else f"{old} → {new}" for old, new in pairs), target]


def _cells(standing: Standing) -> tuple[str, ...]:
    good = NOTHING if standing.good_decades is None else ranges(standing.good_ranges)
    return number(standing.best), number(standing.best_lr, 3), decades(standing.good_decades), good


def firing_summary(sweep: Any, comparison: Comparison | None) -> str:
    """Of a schedule's sweep, as the API describes it."""
    if comparison:
        return comparison.summary
    if sweep.state in (*ACTIVE_STATES, "paused"):
        return f"It is {state(sweep)}, and will be compared with the baseline when it ends."
    if sweep.state == "finished":
        return "It was not compared with a baseline."
    return f"It {'was cancelled' if sweep.state == 'cancelled' else 'failed'}, so it could not be compared."
