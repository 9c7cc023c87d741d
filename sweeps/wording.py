"""Figures as text, the same in the terminal, on pages and in LaTeX."""

import re
from typing import Any

from .datasets import Dataset
from .plan import Method, Plan, describe_axes
from .planning.widths import is_own_loop
from .results import Interval, LrRange

NOTHING = "–"


def number(value: float | None, digits: int = 4) -> str:
    if value is None:
        return NOTHING
    rounded = float(f"{value:.{digits}g}")
    return re.sub(r"e\+?(-?)0*(?=\d)", r"e\1", f"{rounded:.{max(5, digits)}g}")


def interval(ends: Interval, digits: int = 4) -> str:
    return " to ".join(dict.fromkeys(number(end, digits) for end in ends or ()))


def ranges(stretches: list[LrRange]) -> str:
    return ", ".join(interval(each, 2) for each in stretches) or "none"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"


def _step_sizes(method: Method) -> str:
    sizes = method.step_sizes
    listed = (
        f"{len(sizes)} from {number(sizes[0], 3)} to {number(sizes[-1], 3)}"
        if len(sizes) > 3
        else ", ".join(map(number, sizes))
    )
    return " and ".join(filter(None, ["auto" * method.auto, listed]))


PLAN_HEADINGS = ("Method", "Step sizes", "Steps × batch", "Options")


def plan_summary(plan: Plan) -> list[str]:
    return list(dict.fromkeys(line for setting in plan.settings for line in (setting.summary, *setting.notes)))


def plan_rows(plan: Plan) -> list[tuple[str, ...]]:
    return [
        (each.title, _step_sizes(each), "its own" if is_own_loop(problem) else budget, describe_axes(each.options))
        for each in plan.methods
        for problem in [plan.problem_of(each)]
        for budget in [f"{problem.steps:,} × {problem.batch_size:,}"]
    ]


COLUMN_HEADINGS = ("Column", "Kind", "Missing", "Distinct or shape", "Values")
MOST_COLUMNS_SHOWN = 100


def column_rows(dataset: Dataset) -> list[tuple[str, ...]]:
    return [
        (
            each.name,
            "ids" if each.identifier else each.kind,
            f"{each.missing:,}" * bool(each.missing),
            "×".join(map(str, each.shape)) or f"{each.distinct or 'many'}",
            each.doubt or ", ".join(each.values[:5]) + ", …" * (len(each.values) > 5),
        )
        for each in dataset.columns[:MOST_COLUMNS_SHOWN]
    ]


def dataset_notes(dataset: Dataset) -> list[str]:
    target, unshown = dataset.evident_target, len(dataset.columns) - MOST_COLUMNS_SHOWN
    return [
        *[f"{unshown:,} more columns are not shown."] * (unshown > 0),
        *(f"{note[0].upper()}{note[1:]}." for note in dataset.notes),
        f"The target is {target.name!r}." if target else "Name the column to predict with task.target_column.",
    ]


def state_in_words(name: str, failed: int) -> str:
    """A sweep that finished with failed runs must not pass for a clean one."""
    return name + f" with {counted(failed, 'failed run')}" * bool(failed and name != "failed")


def state(sweep: Any) -> str:
    """Of a sweep as the API describes it."""
    return state_in_words(sweep.state, sweep.progress.failed)


def progress(sweep: Any) -> str:
    """Of a sweep as the API describes it."""
    counts = sweep.progress
    runs = f"{counts.ended:,} of " * (counts.ended < counts.runs) + f"{counts.runs:,} run" + "s" * (counts.runs != 1)
    extras = [f"{count:,} {name}" for name in ("diverged", "failed", "reused") if (count := getattr(counts, name))]
    left = counts.seconds_left and f"about {duration(counts.seconds_left)} left"
    return ", ".join(filter(None, [runs, *extras, left, sweep.waiting and f"waiting: {sweep.waiting}"]))
