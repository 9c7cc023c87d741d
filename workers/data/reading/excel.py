"""Excel workbooks. A sheet's cells are then understood as those of a CSV file are."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from ....sweeps.errors import InputError, listing
from ..table import Table
from .cells import number_text
from .grid import Grid, Row, read_grid


def read_excel(path: Path, table: Table) -> None:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except CalamineError as error:
        raise InputError("", f"the workbook is damaged or locked: {error}") from None
    filled = sorted((each for each in sheets if each.height), key=_cells, reverse=True)
    if not filled or filled[0].width < 2:
        raise InputError("", "it has no table: a target and at least one more column are needed")
    largest, *others = filled
    # Notes are small, and a second table of the same kind is as wide.
    if rivals := [each for each in others if each.width == largest.width or 2 * _cells(each) > _cells(largest)]:
        tables = listing(repr(each.name) for each in (largest, *rivals))
        raise InputError("", f"the sheets {tables} each hold a table; save the one that you mean as a file of its own")
    for each in others:
        table.left_out[f"another sheet ({each.name!r}); {largest.name!r} is read"] = each.height
    read_grid(_Sheet(largest), table)


def _cells(sheet: CalamineSheet) -> int:
    return sheet.height * sheet.width


class _Sheet(Grid):
    def __init__(self, sheet: CalamineSheet) -> None:
        self._values: list[list[Any]] = sheet.to_python(preserve_errors=True)
        self._first_line = 1 + (sheet.start or (0, 0))[0]

    def rows(self) -> Iterator[Row]:
        return (Row(line, list(map(_text, values))) for line, values in enumerate(self._values, self._first_line))


def _text(value: Any) -> str:
    if isinstance(value, float):
        return number_text(value)
    return value.value if isinstance(value, CellError) else str(value)
