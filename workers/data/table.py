"""The stored form of a data set.

A column holds float64 numbers, strings, encoded images (binary), arrays (lists, with a `shape` in the field's
metadata) or sparse vectors (maps from index to value, also with a `shape`). Numbers whose metadata says `dates` are
days since 1970. Missing cells are null.
"""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...sweeps.errors import InputError, listing

MAX_COLUMNS = 50_000
MOST_REMARKS = 20


@dataclass
class Table:
    """A file's columns as they are being collected. Numbers keep their own type, often far smaller, until asked for."""

    format: str
    as_written: bool = False
    """For a table of runs: it has a header, NaN differs from an empty cell, and spellings and dates stay."""
    fields: list[pa.Field] = field(default_factory=list)
    columns: list[Any] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    """How many of the file's lines are not used, by the reason."""
    rows_in_a_group: int | None = None
    """For a table that is read a few rows at a time."""
    _remarks: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, name: str, values: Any, **facts: Any) -> None:
        if pa.types.is_floating(values.type) and not self.as_written and pc.any(pc.is_nan(values)).as_py():
            values = pc.if_else(pc.is_nan(values), None, values)
        metadata = {key: json.dumps(fact) for key, fact in facts.items() if fact is not None}
        kind = pa.float64() if is_numeric(values.type) else values.type
        self.fields.append(pa.field(name.replace("\0", ""), kind, metadata=metadata))
        self.columns.append(values)

    def add_array(self, name: str, array: np.ndarray) -> None:
        """A column with one slice of `array` in each row."""
        if array.ndim == 4 and array.shape[1] in (1, 3) and array.shape[3] > 4:
            array = array.transpose(0, 2, 3, 1)
        size = int(np.prod(array.shape[1:]))
        if size == 0:
            raise InputError("", f"{name} is empty")
        if size == 1:
            self.add(name, pa.array(array.reshape(-1).astype(np.float64)))
        else:
            flat = array.reshape(-1).astype(array.dtype if array.dtype in (np.uint8, np.float32) else np.float64)
            self.add(name, pa.FixedSizeListArray.from_arrays(flat, size), shape=array.shape[1:])

    def remark(self, text: str, column: str | None = None) -> None:
        """Tell the user how something was read. Columns with the same remark share one note."""
        self._remarks[text].extend([] if column is None else [column])

    @property
    def notes(self) -> list[str]:
        lines = [
            f"{count:,} {'line is' if count == 1 else 'lines are'} left out as {reason}"
            for reason, count in (+self.left_out).items()
        ]
        of_file = [text for text, names in self._remarks.items() if not names]
        of_columns = [(text, [f"{name!r:.60}" for name in names]) for text, names in self._remarks.items() if names]
        shown = [f"in {listing(names)}, {text}" for text, names in of_columns[:MOST_REMARKS]]
        others = [name for _, names in of_columns[MOST_REMARKS:] for name in names]
        return lines + of_file + shown + [f"cells are read likewise in {listing(others)}"] * bool(others)

    @property
    def rows(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def schema(self) -> pa.Schema:
        names = Counter(each.name for each in self.fields)
        if not self.rows:
            raise InputError("", "it has no rows of data")
        check_width(len(self.fields))
        if len(names) < len(self.fields):
            raise InputError("", f"two columns are called {names.most_common(1)[0][0]!r:.80}")
        return pa.schema(self.fields)

    def column(self, position: int, rows: slice = slice(None)) -> pa.ChunkedArray:
        """In its stored form."""
        values = self.columns[position][rows].cast(self.fields[position].type, safe=False)
        return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])

    def arrow(self, rows: slice = slice(None)) -> pa.Table:
        schema = self.schema()
        return pa.Table.from_arrays([self.column(at, rows) for at in range(len(schema))], schema=schema)


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError("", f"it has more than {MAX_COLUMNS:,} columns; save data this wide as .npz or LIBSVM")


def is_numeric(kind: pa.DataType) -> bool:
    types = pa.types
    return types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind) or types.is_decimal(kind)


def fact(column: pa.Field, name: str) -> Any:
    return json.loads((column.metadata or {}).get(name.encode(), "null"))


def label_text(value: float | str) -> str:
    return value if isinstance(value, str) else str(int(value)) if value.is_integer() else repr(value)


def in_label_order(values: list[Any]) -> list[Any]:
    return sorted(values, key=lambda value: value.casefold() if isinstance(value, str) else value)
