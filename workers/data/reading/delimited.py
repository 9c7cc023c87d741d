"""CSV, TSV and tables lined up with spaces. Libraries split the lines; this chooses among them."""

import csv
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ....sweeps.datasets import TARGET_NAMES
from ....sweeps.errors import InputError
from ..table import Table
from .cells import is_number
from .grid import Grid, Row, read_grid

# In order of preference: where both fit, as in `1,5;2,5`, the comma is a decimal mark.
SEPARATORS = "\t;|,"
# Words in a sentence line up by chance, so spaces are the last resort.
_WEIGHT_OF_SPACES = 0.3
_WORDS_IN_A_PARAGRAPH = 50
_LONGEST_LINE = 1 << 24

csv.field_size_limit(_LONGEST_LINE)


def is_delimited(path: Path, head: bytes) -> bool:
    with path.open(encoding="utf-8-sig") as file:
        return len(file.readline(_LONGEST_LINE)) < _LONGEST_LINE and _best_grid(path) is not None


def read_delimited(path: Path, table: Table) -> None:
    grid = _best_grid(path)
    assert grid
    if not isinstance(grid, _Separated):
        table.format = "aligned"
    read_grid(grid, table)


def _best_grid(path: Path) -> Grid | None:
    """The way of splitting that gives most of the first rows the same number of cells."""
    separated: list[Grid] = [_Separated(path, each) for each in SEPARATORS]
    best = max(separated, key=_fit)
    if _fit(best) < _WEIGHT_OF_SPACES:
        spaced = _best_by_spaces(path)
        best = spaced if _WEIGHT_OF_SPACES * _fit(spaced) > _fit(best) else best
    elif best is separated[0] and all(_has_gaps(row) for row in best.sample) and _fit(runs := _Spaced(path)) == 1:
        best = runs  # Lined up with both spaces and tabs.
    return best if _fit(best) else None


def _best_by_spaces(path: Path) -> Grid:
    single, runs, fixed = _Separated(path, " "), _Spaced(path), _FixedWidth(path)
    # Two spaces in a row are an empty cell only if the table is ragged otherwise.
    best = runs if _fit(runs) and _fit(runs) >= _fit(single) and runs.sample != single.sample else single
    return fixed if _fit(best) < 1 and fixed.is_evident else best


def _has_gaps(row: Row) -> bool:
    return any("  " in cell for cell in row.filled)


def _fit(grid: Grid) -> float:
    """The share of the first rows that have the usual width; 0 unless below a title they look like a table."""
    try:
        sample = grid.sample
    except InputError:
        return 0
    even = [row for row in sample if len(row.cells) == grid.width and row.cells[0] != "#"]
    if all(len(row.filled) < 2 for row in even):
        return 0
    title = sample.index(even[0])
    has_target = any(cell.lower() in TARGET_NAMES for cell in even[0].filled)
    has_numbers = 2 * sum(any(map(is_number, row.filled)) for row in even) >= len(even)
    # Half the lines of verse or code may have one comma, so a table of words alone must be more even.
    is_even = len(even) >= (0.5 if has_numbers or has_target else 0.9) * (len(sample) - title)
    is_long_enough = len(even) >= max(2, title / 2) or (has_target and grid.width < _WORDS_IN_A_PARAGRAPH)
    return len(even) / len(sample) if is_even and is_long_enough else 0


def _split(lines: Iterable[str], **dialect: Any) -> Iterator[Row]:
    reader, line = csv.reader(lines, **dialect), 1
    try:
        for cells in reader:
            yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError("", f"line {line} has a stray or unclosed quote ({error})") from None


def _lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        yield from file


class _Separated(Grid):
    def __init__(self, path: Path, separator: str) -> None:
        self._path, self._separator, self._is_strict = path, separator, False

    def rows(self) -> Iterator[Row]:
        return _split(_lines(self._path), delimiter=self._separator, strict=self._is_strict)

    def columns(self, first_line: int, table: Table) -> list[pa.ChunkedArray]:
        """By Arrow, which is many times faster but names no line."""
        names, blank = [str(position) for position in range(self.width)], []

        def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
            blank.append(not row.text.replace(self._separator, "").strip())
            return "skip" if blank[-1] else "error"

        try:
            columns = pyarrow.csv.read_csv(
                self._path,
                pyarrow.csv.ReadOptions(skip_rows=first_line - 1, column_names=names, block_size=1 << 24),
                pyarrow.csv.ParseOptions(
                    delimiter=self._separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=skip_if_blank,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            ).columns
        except pa.ArrowInvalid:
            self._name_the_bad_line(first_line)
            raise
        table.left_out["empty"] += len(blank)
        # An unclosed quote swallows the following rows without any error.
        if breaks := self._has_quotes() and sum(pc.sum(pc.count_substring(each, "\n")).as_py() for each in columns):
            self._name_the_bad_line(first_line)
            table.remark(f"line breaks between quotes are read as part of their cells ({breaks:,})")
        return columns

    def _has_quotes(self) -> bool:
        with self._path.open("rb") as file:
            return any(b'"' in block for block in iter(lambda: file.read(1 << 20), b""))

    def _name_the_bad_line(self, first_line: int) -> None:
        self._is_strict = True
        for _ in self.whole_rows(first_line):
            pass


class _Spaced(Grid):
    """Any run of spaces and tabs parts two cells."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def rows(self) -> Iterator[Row]:
        lines = (line.replace("\t", " ").strip() for line in _lines(self._path))
        return _split(lines, delimiter=" ", skipinitialspace=True, strict=True)


class _FixedWidth(Grid):
    """Each column has its own positions in the line, so a cell may be empty or hold spaces."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @property
    def is_evident(self) -> bool:
        """Whether the gaps that run through every line leave each column with a name and a value."""
        first = [line.rstrip("\r\n") for line in islice(_lines(self._path), 20) if line.strip()]
        are_equally_long = len(first) > 2 and len(set(map(len, first))) == 1
        if not (are_equally_long and self.width):
            return False
        names, *body = (row.cells for row in self.sample)
        return all(names[1:]) and all(map(any, zip(*body, strict=True))) and not any(map(_has_gaps, self.sample))

    def rows(self) -> Iterator[Row]:
        import pandas as pd  # Slow to import.

        options = {"dtype": str, "na_filter": False, "skip_blank_lines": False, "encoding": "utf-8-sig"}
        frame = pd.read_fwf(self._path, header=None, infer_nrows=2**62, **options)
        return (Row(line, list(cells)) for line, cells in enumerate(frame.itertuples(index=False), 1))
