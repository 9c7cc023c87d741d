"""Rows of text cells, from CSV, a sheet or aligned text: which are the title, the header, the data and the total."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, reduce
from itertools import dropwhile, islice
from statistics import median_high
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ....sweeps.datasets import TARGET_NAMES
from ....sweeps.errors import InputError
from ..table import Table, check_width
from .cells import is_missing, is_number, read_columns

_SAMPLE_ROWS, _FEWEST_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 200, 20, 1 << 20
_CELLS_AT_ONCE = 1 << 20
_TOTALS = ("total", "totals", "grand total", "sum")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]

    @property
    def is_empty(self) -> bool:
        return not any(map(str.strip, self.cells))


class Grid(ABC):
    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """All of them, each with the line on which it starts."""

    @cached_property
    def sample(self) -> list[Row]:
        """The first rows that are not empty."""
        sample, characters = [], 0
        for row in islice((row for row in self.rows() if not row.is_empty), _SAMPLE_ROWS):
            sample.append(row)
            characters += sum(map(len, row.cells)) + len(row.cells)
            if characters > _SAMPLE_CHARACTERS and len(sample) >= _FEWEST_SAMPLE_ROWS:
                break
        return sample

    @cached_property
    def width(self) -> int:
        """The commonest above 1, or else 0."""
        widths = Counter(len(row.cells) for row in self.sample if len(row.cells) > 1)
        return max(widths, key=widths.__getitem__, default=0)

    def columns(self, first_line: int, table: Table) -> list[pa.ChunkedArray]:
        """Every cell from `first_line` on. An empty row is either among them or counted in `table`."""
        rows, batches = self.whole_rows(first_line), []
        while batch := list(islice(rows, 1 + _CELLS_AT_ONCE // self.width)):
            batches.append([pa.array(column, pa.string()) for column in zip(*batch, strict=True)])
        return [pa.chunked_array(chunks) for chunks in zip(*batches, strict=True)]

    def whole_rows(self, first_line: int) -> Iterator[list[str]]:
        for row in dropwhile(lambda row: row.line < first_line, self.rows()):
            if len(row.cells) != self.width and not row.is_empty:
                cells = f"{len(row.cells)} cells" if len(row.cells) > 1 else f"only {row.cells[0]!r:.40}"
                raise InputError("", f"line {row.line} has {cells}, and the other lines have {self.width} cells")
            yield row.cells if len(row.cells) == self.width else [""] * self.width


def read_grid(grid: Grid, table: Table) -> None:
    check_width(grid.width)
    start = _first_row_of_table(grid)
    first, has_header = grid.sample[start], table.as_written or _is_header(grid, start)
    if start:
        table.left_out[f"a title ({' '.join(grid.sample[0].filled)!r:.40})"] = start
    table.left_out["empty"] = first.line - 1 - start
    if not has_header:
        table.remark(f"there is no header, so the columns are called column1 to column{grid.width}")
    names = [cell.strip().strip('"') if has_header else f"column{at}" for at, cell in enumerate(first.cells, 1)]
    cells = [column[has_header:] for column in _filled_rows(grid, first.line, table)]
    if _ends_in_a_total(cells, table):
        table.left_out["a total"] = 1
        cells = [column[:-1] for column in cells]
    columns = read_columns(cells, table.as_written)
    for position, (name, column) in enumerate(zip(names, columns, strict=True)):

        def place_of(cell: str, position: int = position) -> str:
            rows = (row for row in grid.rows() if row.line >= first.line + has_header)
            return next((f"line {row.line}" for row in rows if cell in "".join(row.cells[position:][:1])), "a line")

        if (name and has_header) or column.values.null_count < len(column.values):
            column.add_to(table, name or f"unnamed{position + 1}", place_of)


def _filled_rows(grid: Grid, first_line: int, table: Table) -> list[pa.ChunkedArray]:
    columns = grid.columns(first_line, table)
    for position, column in enumerate(columns):
        columns[position] = pc.ascii_trim_whitespace(column)
    is_filled = reduce(pc.or_, (pc.not_equal(column, "") for column in columns))
    if empty := len(is_filled) - pc.sum(is_filled).as_py():
        table.left_out["empty"] += empty
        for position, column in enumerate(columns):
            columns[position] = column.filter(is_filled)
    return columns


def _first_row_of_table(grid: Grid) -> int:
    """A row that has a cell for every column may be data, however empty, unless a header follows it."""
    sample, width = grid.sample, grid.width
    usually_filled = median_high(len(row.filled) for row in sample if len(row.cells) == width)
    fewest_filled = min(usually_filled, max(2, usually_filled - 1))
    start = next(at for at, row in enumerate(sample) if len(row.cells) == width and len(row.filled) >= fewest_filled)
    above = sample[:start]

    def belongs_to_table(row: Row) -> bool:
        is_header = len(row.cells) == width and any(cell.lower() in TARGET_NAMES for cell in row.filled)
        return is_header or 2 * sum(map(is_number, row.filled)) > len(row.filled)

    def is_prose(row: Row) -> bool:
        is_short = len(row.cells) <= max(1, width / 2) and not any(map(is_number, row.filled))
        return len(row.cells) != width and (is_short or row.filled[0].startswith("#"))

    if not any(map(belongs_to_table, above)) and _is_header(grid, start):
        return start
    return next(at for at, row in enumerate(sample) if not is_prose(row))


def _is_header(grid: Grid, index: int) -> bool:
    first = grid.sample[index]
    body = [row for row in grid.sample[index + 1 :] if len(row.cells) == len(first.cells)]
    names = [cell.strip() for cell in first.cells]
    if len(first.filled) > 2 and names[not names[0] :] == [str(position) for position in range(len(first.filled))]:
        return True  # As pandas writes a frame made from an array.

    def below(at: int) -> list[str]:
        return [row.cells[at].strip() for row in body if not is_missing(row.cells[at])]

    def is_numeric(cells: list[str]) -> bool:
        return 2 * sum(map(is_number, cells)) > len(cells)

    if not names[0] and body and below(0) == [str(position) for position in range(len(body))]:
        return True  # As pandas writes its index.
    if any(name.lower() in TARGET_NAMES and name not in below(at) for at, name in enumerate(names)):
        return True
    texts = [at for at, name in enumerate(names) if not is_number(name) and not is_missing(name)]
    if any(is_numeric(below(at)) and names[at].lower() not in ("inf", "infinity") for at in texts):
        return True
    return bool(texts) and not any(name in below(at) or is_numeric(below(at)) for at, name in enumerate(names))


def _ends_in_a_total(columns: list[Any], table: Table) -> bool:
    """A row that is called so, and either leaves a cell empty that the others fill or adds a column up."""
    if len(columns[0]) < 2:
        return False
    last = [column[-1].as_py() for column in columns]
    ends = list(zip(last, columns, strict=True))
    if not any(
        cell.lower().rstrip(":") in _TOTALS and pc.sum(pc.equal(column, cell)).as_py() == 1 for cell, column in ends
    ):
        return False
    if any(not cell and pc.all(pc.not_equal(column[:-1], "")).as_py() for cell, column in ends):
        return True
    for cells in read_columns(list(columns), as_written=True):
        total = pa.types.is_floating(cells.values.type) and cells.values[-1].as_py()
        if total and math.isclose(total, pc.sum(cells.values[:-1], min_count=0).as_py(), rel_tol=0.001):
            return True
    table.remark("the last row is called a total but adds no column up, so it is used as data")
    return False
