"""The ranked table as text, the same in the terminal, on pages and in LaTeX."""

from collections.abc import Sequence
from typing import NamedTuple

from .errors import listing
from .results import Interval, MethodResult, Results
from .wording import NOTHING, counted, interval, number, ranges


class Cell(NamedTuple):
    text: str
    interval: str = ""
    leads: bool = False


def headings(results: Results) -> list[str]:
    """Of a method's `cells`."""
    return [
        *("Good decades", "Own good decades", "Good step sizes", "Step size to use"),
        *("Best score", "Best step size", "Sensitivity"),
        *["Test score"] * bool(results.test_metric),
    ]


def width_cell(method: MethodResult) -> Cell:
    ends = method.intervals.good_decades
    return Cell(
        "≥ " * method.may_be_wider + decades(method.good_decades),
        f"{ends[0]:.1f} to {ends[1]:.1f}" if ends and ends[1] else "",
        "good_decades" in method.leads,
    )


def best_cell(method: MethodResult) -> Cell:
    return Cell(number(method.best), _spread(method.intervals.best, 3), "best" in method.leads)


def cells(results: Results, method: MethodResult) -> list[Cell]:
    return [
        width_cell(method),
        Cell(decades(method.own_good_decades)),
        Cell(ranges(method.good_ranges) if method.curve else NOTHING),
        Cell(number(method.recommended_lr, 3)),
        best_cell(method),
        Cell(number(method.best_lr, 3)),
        Cell(number(method.sensitivity, 2), _spread(method.intervals.sensitivity, 2)),
        *[Cell(number(method.test))] * bool(results.test_metric),
    ]


def _spread(ends: Interval, digits: int) -> str:
    """Empty where the seeds agree to these digits."""
    text = interval(ends, digits)
    return text * (" to " in text)


def decades(width: float | None) -> str:
    return NOTHING if width is None else f"{width:.2f}"


def target_line(results: Results, setting: int) -> str:
    """What counts as good in a setting, and why."""
    results = results.as_for(results.rankings[setting])
    target = next((each.target for each in results.rankings[setting] if each.target is not None), None)
    if target is None:
        return "There is no target."
    reference = results.settings[setting].reference
    if results.given_target is not None:
        origin = "as given"
    elif results.within is not None or not reference:
        origin = f"within {100 * (results.within or 0):.3g}% of the best score"
    else:
        origin = (
            f"{100 * results.tolerance:.3g}% of the way from the best score "
            f"to the {reference.source}, {number(reference.score)}"
        )
    return f"Target: {results.metric} {'≥' if results.higher_is_better else '≤'} {number(target)}, {origin}."


def legend(results: Results) -> str:
    seeds = counted(results.seeds, "seed")
    return (
        "Good decades: how many powers of ten of step size reach the target; "
        "own good decades: the same, had the method no rivals. "
        + f"Test score: {results.test_metric} at the best step size. " * bool(results.test_metric)
        + (
            f"Intervals are 95%, from {seeds}. Bold is first, or not separable from the first."
            if results.seeds >= 3
            else "Bold is first. Intervals need at least three seeds."
        )
    )


def share_notes(methods: Sequence[MethodResult]) -> list[str]:
    """For optimizers made of parts, what each part trained."""
    notes = (
        f"In {method.label}, "
        + listing(f"{part} trained {100 * share:.3g}%" for part, share in method.shares.items())
        + " of the weights."
        for method in methods
        if method.shares
    )
    return list(dict.fromkeys(notes))
