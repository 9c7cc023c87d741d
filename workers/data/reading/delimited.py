"""CSV and TSV. Arrow parses; this finds where the table starts, and the line of anything wrong in it."""

import csv
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ....sweeps.datasets import TARGET_NAMES
from ....sweeps.errors import InputError
from ..table import Table
from .cells import is_missing, is_number, read_columns

# In order of preference: where both fit, as in `1,5;2,5`, the comma is a decimal mark.
SEPARATORS = "\t;|, "
_SAMPLE_ROWS = 200
_TOTALS = ("total", "totals", "grand total", "sum")

csv.field_size_limit(1 << 24)


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


def read_delimited(path: Path) -> Table:
    separator, sample, width = _choose_separator(path)
    table = Table("csv")
    start = _first_row_of_table(sample, width)
    if start:
        table.notes.append(f"the text above line {sample[start].line} is taken as a title")
    first, body = sample[start], [row for row in sample[start + 1 :] if len(row.cells) == width]
    has_header = _is_header(first, body)
    if not has_header:
        table.notes.append(f"there is no header, so the columns are called column1 to column{width}")
    names = [cell.strip().strip('"') if has_header else f"column{at}" for at, cell in enumerate(first.cells, 1)]
    cells = _read_cells(path, separator, first.line, width)
    last = [column[-1].as_py() for column in cells]
    has_total = any(
        cell.lower().rstrip(":") in _TOTALS and pc.sum(pc.equal(column, cell)).as_py() == 1
        for cell, column in zip(last, cells, strict=True)
    )
    if has_total:
        table.notes.append("the last row is taken as a total, and left out")
    cells = [column[has_header : len(column) - has_total] for column in cells]
    for position, (name, column) in enumerate(zip(names, read_columns(cells), strict=True)):
        doubt = column.doubt
        if column.odd_cell is not None:
            rows = (row for row in _rows(path, separator) if row.line >= first.line + has_header)
            line = next((row.line for row in rows if column.odd_cell in "".join(row.cells[position:][:1])), "?")
            doubt = f"{doubt}: line {line} has {column.odd_cell!r:.40}"
        if (name and has_header) or column.values.null_count < len(column.values):
            table.add(name or f"unnamed{position + 1}", column.values, doubt=doubt)
    return table


def _rows(path: Path, separator: str, strict: bool = False) -> Iterator[Row]:
    """The rows that are not empty, each with the line on which it starts."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader, line = csv.reader(file, delimiter=separator, strict=strict), 1
        try:
            for cells in reader:
                if any(cell.strip() for cell in cells):
                    yield Row(line, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError("", f"line {line} has a stray or unclosed quote ({error})") from None


def _choose_separator(path: Path) -> tuple[str, list[Row], int]:
    """The separator that splits most of the first rows into the same number of cells."""
    candidates = []
    for separator in SEPARATORS:
        with suppress(InputError):
            sample = list(islice(_rows(path, separator), _SAMPLE_ROWS))
            widths = Counter(len(row.cells) for row in sample if len(row.cells) > 1)
            for width, count in widths.most_common(1):
                # Words in a sentence line up by chance, so spaces are the last resort.
                candidates.append((count / len(sample) * (0.3 if separator == " " else 1), separator, sample, width))
    if not candidates:
        raise InputError("", "it has no table: a target and at least one more column are needed")
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _first_row_of_table(sample: list[Row], width: int) -> int:
    for index, row in enumerate(sample):
        looks_like_data = 2 * sum(map(is_number, row.filled)) > len(row.filled)
        is_mostly_filled = len(row.filled) > max(1, width / 2)
        if (looks_like_data or is_mostly_filled) and not (row.filled[0].startswith("#") and len(row.cells) != width):
            return index
    return 0


def _is_header(first: Row, body: list[Row]) -> bool:
    names = [cell.strip() for cell in first.cells]
    if len(names) > 2 and names == [str(position) for position in range(len(names))]:
        return True  # As pandas writes a frame made from an array.

    def below(at: int) -> list[str]:
        return [row.cells[at].strip() for row in body if not is_missing(row.cells[at])]

    def is_numeric(cells: list[str]) -> bool:
        return 2 * sum(map(is_number, cells)) > len(cells)

    if any(name.lower() in TARGET_NAMES and name not in below(at) for at, name in enumerate(names)):
        return True
    if any(not is_number(name) and not is_missing(name) and is_numeric(below(at)) for at, name in enumerate(names)):
        return True
    return not any(name in below(at) or is_numeric(below(at)) for at, name in enumerate(names))


def _read_cells(path: Path, separator: str, first_line: int, width: int) -> list[pa.ChunkedArray]:
    """Every cell from `first_line` on as trimmed text, without the rows that are wholly empty."""
    names = [str(position) for position in range(width)]
    try:
        arrow = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(skip_rows=first_line - 1, column_names=names, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.replace(separator, "").strip() else "skip",
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        _name_the_bad_line(path, separator, first_line, width)
        raise
    columns = arrow.columns
    del arrow
    # An unclosed quote in the last column swallows the following rows without any error.
    if pc.any(pc.match_substring(columns[-1], "\n")).as_py():
        _name_the_bad_line(path, separator, first_line, width)
    for position, column in enumerate(columns):
        columns[position] = pc.ascii_trim_whitespace(column)
    has_content = reduce(pc.or_, (pc.not_equal(column, "") for column in columns))
    return columns if pc.all(has_content).as_py() else [column.filter(has_content) for column in columns]


def _name_the_bad_line(path: Path, separator: str, first_line: int, width: int) -> None:
    for row in _rows(path, separator, strict=True):
        if row.line >= first_line and len(row.cells) != width:
            raise InputError("", f"line {row.line} has {len(row.cells)} cells, and the other lines have {width}")
