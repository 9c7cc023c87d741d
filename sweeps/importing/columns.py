"""The columns of a table of past runs, under the names that trackers give them."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from ..errors import InputError, listing, unknown
from ..plan import describe_value
from .request import PastColumn, PastColumns

Cell = float | str | None

# As Optuna, MLflow, Ray Tune and W&B mark what a run was given, and what it reported.
_GIVEN = r"params[_.]|config[/.]"
_PREFIX = re.compile(rf"^({_GIVEN}|metrics\.|summary\.|values_|user_attrs_|tags\.)(?=.)")
_USUAL_NAMES = {
    "lr": r"(.*[./])?(lr|learning.?rate|step.?size)",
    "metric": r"value|(.*[^a-z])?(val|valid|validation|eval)[^a-z]loss|loss",
    "method": r"(optimi[sz]er|optim|opt|method|algorithm)([._]name)?",
    "seed": r"(.*[^a-z])?seed",
}
_NO_SETTING = re.compile(
    r"(^|[^a-z])(seed|rep|repeat|replicate|fold|run|trial|id|name|dir|path|user|host|hostname|pid|node|ip|gpu|device)$"
)
_RECORDED = re.compile(
    r"^_|^unnamed|loss|acc|err|score|ppl|perplexity|time|date|duration|created|state|status|notes|tags|sweep|done|iteration"
)
MOST_COLUMNS_LISTED = 1000


def bare(column: str) -> str:
    return _PREFIX.sub("", column)


def text_of(cell: Cell) -> str:
    text = str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", text).strip()[:200]


class Columns:
    def __init__(self, cells: dict[str, Sequence[Cell]]) -> None:
        self.cells, self.rows = cells, len(next(iter(cells.values()), ()))

    def find(self, name: str, field: str) -> str:
        for matches in (
            [each for each in self.cells if each == name],
            [each for each in self.cells if bare(each) == name],
            [each for each in self.cells if name.lower() in (each.lower(), bare(each).lower())],
        ):
            if len(matches) > 1:
                raise InputError(field, f"{name!r} may mean {listing(map(repr, matches))}; write it in full")
            if matches:
                return matches[0]
        raise InputError(field, unknown("column", name, self.cells))

    def find_all(self, names: Iterable[str], field: str) -> list[str]:
        """A name with commas is a list, unless a column is called so."""
        parts = (part.strip() for name in names for part in ([name] if name in self.cells else name.split(",")))
        return [self.find(part, field) for part in parts if part]

    def numbers(self, column: str, field: str) -> list[float | None]:
        numbers = []
        for row, cell in enumerate(self.cells[column], 1):
            try:
                numbers.append(_number(cell))
            except ValueError:
                raise InputError(field, f"{column!r} must hold numbers, but row {row} has {cell!r:.40}") from None
        return numbers

    def values(self, column: str) -> Sequence[Cell]:
        """Numbers if all are: MLflow keeps every parameter as text."""
        with suppress(ValueError):
            return [_number(cell) for cell in self.cells[column]]
        return self.cells[column]

    def likely_settings(self) -> list[str]:
        """Columns that seem to have been chosen before a run, not recorded during it."""
        given = [each for each in self.cells if re.match(_GIVEN, each)] or [
            name
            for name, cells in self.cells.items()
            if not _RECORDED.search(name.lower()) and 2 * len(set(cells)) <= self.rows
        ]
        return [each for each in given if not _NO_SETTING.search(each.lower())]

    def described(self) -> PastColumns:
        filled = [name for name, cells in self.cells.items() if any(cell is not None for cell in cells)]
        if len(filled) > MOST_COLUMNS_LISTED:
            raise InputError(
                "", f"it has more than {MOST_COLUMNS_LISTED:,} columns to choose from; use `stepsweep import`"
            )
        suggested = {
            role: name
            for role, pattern in _USUAL_NAMES.items()
            for name in reversed(filled)
            if re.fullmatch(pattern, bare(name).lower())
        }
        return PastColumns(rows=self.rows, columns=list(map(self._column, filled)), suggested=suggested)

    def _column(self, name: str) -> PastColumn:
        distinct = list(dict.fromkeys(cell for cell in self.values(name) if cell is not None and cell == cell))
        return PastColumn(
            name=name,
            numeric=all(isinstance(cell, float) for cell in distinct),
            distinct=len(distinct),
            examples=[describe_value(cell)[:24] for cell in distinct[:3]],
        )


def _number(cell: Cell) -> float | None:
    return None if cell is None or cell in ("", "None") else float(cell)
