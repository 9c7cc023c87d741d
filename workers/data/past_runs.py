"""Reads a table of past runs. The service calls these functions in a helper process, under a cap."""

import ast
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...sweeps.errors import InputError
from ...sweeps.importing.assembly import ImportedSweep, assemble
from ...sweeps.importing.columns import Cell, Columns
from ...sweeps.importing.request import ImportRequest, PastColumns
from .reading.files import read_table


def import_table(path: Path, request: ImportRequest, max_bytes: int, max_runs: int) -> ImportedSweep:
    columns, notes = _read(path, request.filename, max_bytes, max_runs)
    return assemble(columns, request, notes)


def describe_table(path: Path, filename: str, max_bytes: int, max_runs: int) -> PastColumns:
    return _read(path, filename, max_bytes, max_runs)[0].described()


def _read(path: Path, filename: str, max_bytes: int, max_runs: int) -> tuple[Columns, list[str]]:
    table = read_table(path, filename, max_bytes, as_written=True)
    arrow = table.arrow()
    if len(arrow) > max_runs:
        raise InputError("", f"{filename} has {len(arrow):,} rows; the limit is {max_runs:,} (STEPSWEEP_MAX_RUNS)")
    cells: dict[str, Sequence[Cell]] = {}
    for name, values in zip(arrow.column_names, arrow.columns, strict=True):
        if pa.types.is_fixed_size_list(values.type):  # Such as the widths of layers.
            cells[name] = [each and _cell(each) for each in values.to_pylist()]
        elif pa.types.is_floating(values.type) or pa.types.is_string(values.type):
            cells |= _opened(name, values.to_pylist())
    return Columns(cells), table.notes


def _opened(name: str, cells: list[Cell]) -> dict[str, Sequence[Cell]]:
    """The export in W&B's manual has each run's whole `config` and `summary` in one cell, as Python prints them."""
    if name not in ("config", "summary") or not all(cell is None or str(cell).startswith("{") for cell in cells):
        return {name: cells}
    rows = [dict(_entries(name, _mapping(name, row, str(cell or "{}")))) for row, cell in enumerate(cells, 1)]
    return {key: [row.get(key) for row in rows] for key in dict.fromkeys(key for row in rows for key in row)}


class _NamesAsText(ast.NodeTransformer):
    """Python prints `nan` and `inf` in a way that it cannot read back."""

    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant(float(node.id) if node.id.lower() in ("nan", "inf", "infinity") else node.id)


def _mapping(name: str, row: int, text: str) -> dict[Any, Any]:
    try:
        return dict(ast.literal_eval(_NamesAsText().visit(ast.parse(text, mode="eval"))))
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise InputError("", f"the {name} in row {row} cannot be read as a mapping: {text!r:.60}") from None


def _entries(prefix: str, mapping: dict[Any, Any]) -> Iterator[tuple[str, Cell]]:
    for key, value in mapping.items():
        if isinstance(value, dict):
            yield from _entries(f"{prefix}.{key}", value)
        else:
            yield f"{prefix}.{key}", _cell(value)


def _cell(value: Any) -> Cell:
    if isinstance(value, list):
        return f"[{', '.join(f'{each:g}' if isinstance(each, float) else str(each) for each in value)}]"
    return value if value is None or isinstance(value, float) else str(value)
