"""Each row as a run: its method, its place in the grid, and its score."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import InputError
from ..protocol import RunStatus
from ..wording import counted
from .columns import Cell, Columns, text_of
from .request import ImportRequest

Value = int | float | str

UNNAMED_METHOD, NO_VALUE = "the optimizer", "none"


class Roles(NamedTuple):
    """The columns that the request names."""

    lr: str
    metric: str
    method: str | None
    seed: str | None
    axes: list[str]
    best_over: list[str]

    @classmethod
    def of(cls, request: ImportRequest, columns: Columns) -> "Roles":
        roles = cls(
            columns.find(request.lr, "lr"),
            columns.find(request.metric, "metric"),
            request.method and columns.find(request.method, "method"),
            request.seed and columns.find(request.seed, "seed"),
            columns.find_all(request.axes, "axes"),
            columns.find_all(request.best_over, "best_over"),
        )
        for column, count in Counter(roles.named).most_common(1):
            if count > 1:
                raise InputError("", f"the column {column!r} is named twice")
        return roles

    @property
    def named(self) -> list[str]:
        return list(filter(None, [self.lr, self.metric, self.method, self.seed, *self.axes, *self.best_over]))


@dataclass(slots=True)
class PastRun:
    row: int
    """From 0, without the header."""
    label: str
    axes: tuple[Value, ...]
    choices: tuple[Value, ...]
    """Its values in the `best_over` columns."""
    seed: Value | None
    exact_lr: float
    lr: float
    score: float | None
    """As the table has it, which counts only if the run finished."""
    status: RunStatus = "finished"
    why_failed: str | None = None


def past_runs(columns: Columns, roles: Roles, notes: list[str]) -> list[PastRun]:
    lrs, scores = columns.numbers(roles.lr, "lr"), columns.numbers(roles.metric, "metric")
    rows = [row for row, lr in enumerate(lrs) if lr is not None and 1e-300 <= lr <= 1e300]
    if not rows:
        raise InputError("lr", f"{roles.lr!r} has no step size above 0")
    if len(rows) < len(lrs):
        notes.append(f"Left out: {counted(len(lrs) - len(rows), 'row')} with no step size above 0.")
    values = {name: list(map(_value, columns.values(name))) for name in roles.named[2:]}
    for name in filter(None, [roles.method, *roles.axes]):
        if empty := sum(values[name][row] == NO_VALUE for row in rows):
            notes.append(f"{name!r} is empty in {counted(empty, 'run')}, which are grouped as {NO_VALUE!r}.")
    return [
        PastRun(
            row,
            label=text_of(str(values[roles.method][row])) if roles.method else UNNAMED_METHOD,
            axes=tuple(values[name][row] for name in roles.axes),
            choices=tuple(values[name][row] for name in roles.best_over),
            seed=values[roles.seed][row] if roles.seed else None,
            exact_lr=lrs[row] or 0,
            lr=lrs[row] or 0,
            score=scores[row],
        )
        for row in rows
    ]


def _value(cell: Cell) -> Value:
    if isinstance(cell, float) and math.isfinite(cell):
        return int(cell) if cell.is_integer() and abs(cell) < 2**63 else cell
    return NO_VALUE if cell is None or cell != cell else text_of(cell) or NO_VALUE


def grouped_by(runs: list[PastRun], key: Callable[[PastRun], Hashable]) -> list[list[PastRun]]:
    groups: defaultdict[Hashable, list[PastRun]] = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return list(groups.values())


def by_curve(runs: list[PastRun]) -> list[list[PastRun]]:
    return grouped_by(runs, lambda run: (run.label, run.axes))
