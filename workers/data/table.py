"""The stored form of a data set, and its description.

A column holds float64 numbers, strings, encoded images (binary), arrays (lists, with a `shape` in the field's
metadata) or sparse vectors (maps from index to value, also with a `shape`). Missing cells are null.
"""

import io
import json
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...sweeps.datasets import MAX_CLASSES, Column
from ...sweeps.errors import InputError

MAX_COLUMNS = 50_000
_ID_NAME = re.compile(r"(?i:(.*[_ .-])?(id|index|idx|uuid)|unnamed.*)|.*[a-z]I[dD]")
_FEWEST_ROWS_TO_JUDGE = 20


@dataclass
class Table:
    """A file's columns as they are being collected."""

    format: str
    fields: list[pa.Field] = field(default_factory=list)
    columns: list[Any] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, name: str, values: Any, **facts: Any) -> None:
        metadata = {key: json.dumps(fact) for key, fact in facts.items() if fact is not None}
        self.fields.append(pa.field(name.replace("\0", ""), values.type, metadata=metadata))
        self.columns.append(values)

    def add_array(self, name: str, array: np.ndarray) -> None:
        """A column with one slice of `array` in each row."""
        if array.ndim == 4 and array.shape[1] in (1, 3) and array.shape[3] > 4:
            array = array.transpose(0, 2, 3, 1)
        size = int(np.prod(array.shape[1:]))
        if size == 0:
            raise InputError("", f"{name} is empty")
        if size == 1:
            self.add(name, pa.array(array.reshape(-1).astype(np.float64), from_pandas=True))
        else:
            flat = array.reshape(-1).astype(array.dtype if array.dtype in (np.uint8, np.float32) else np.float64)
            self.add(name, pa.FixedSizeListArray.from_arrays(flat, size), shape=array.shape[1:])

    def arrow(self) -> pa.Table:
        names = [each.name for each in self.fields]
        if not names or len(self.columns[0]) == 0:
            raise InputError("", "it has no rows of data")
        if len(names) > MAX_COLUMNS:
            raise InputError("", f"it has more than {MAX_COLUMNS:,} columns; save data this wide as .npz or LIBSVM")
        if len(set(names)) < len(names):
            raise InputError("", f"two columns are called {next(n for n in names if names.count(n) > 1)!r}")
        return pa.Table.from_arrays(self.columns, schema=pa.schema(self.fields))


def fact(column: pa.Field, name: str) -> Any:
    return json.loads((column.metadata or {}).get(name.encode(), "null"))


def label_text(value: float | str) -> str:
    return value if isinstance(value, str) else str(int(value)) if value.is_integer() else repr(value)


def in_label_order(values: list[Any]) -> list[Any]:
    return sorted(values, key=lambda value: value.casefold() if isinstance(value, str) else value)


def describe_column(column: pa.Field, values: pa.ChunkedArray) -> Column:
    common = {"name": column.name, "missing": values.null_count, "doubt": fact(column, "doubt")}
    if pa.types.is_floating(column.type):
        return Column(kind="number", **common, **_describe_numbers(column.name, values.drop_null()))
    if pa.types.is_string(column.type):
        return Column(**common, **_describe_strings(values.drop_null()))
    if pa.types.is_map(column.type):
        nonzeros = sum(len(chunk.keys) for chunk in values.chunks)
        return Column(kind="sparse", shape=fact(column, "shape"), nonzeros=nonzeros, **common)
    if pa.types.is_fixed_size_list(column.type):
        _refuse_infinity(column.name, pc.list_flatten(values))
        return Column(kind="array", shape=fact(column, "shape"), **common)
    if pa.types.is_large_binary(column.type) and (shape := _image_shape(values)):
        return Column(kind="image", shape=shape, **common)
    return Column(kind="other", **common)


def _refuse_infinity(name: str, numbers: pa.ChunkedArray) -> None:
    if pc.any(pc.is_inf(numbers)).as_py():
        raise InputError("", f"column {name!r} holds an infinite number; replace it, or leave the cell empty")


def _describe_numbers(name: str, values: pa.ChunkedArray) -> dict[str, Any]:
    _refuse_infinity(name, values)
    numbers = values.to_numpy()
    whole = bool((numbers == np.rint(numbers)).all())
    distinct = np.unique(numbers[: 5 * MAX_CLASSES])
    mostly_distinct = len(distinct) > 0.5 * min(len(numbers), 5 * MAX_CLASSES)
    if len(distinct) <= MAX_CLASSES:
        distinct = np.unique(numbers)
    few = len(distinct) <= MAX_CLASSES
    counts_rows = len(numbers) >= _FEWEST_ROWS_TO_JUDGE and whole and bool((np.diff(numbers) == 1).all())
    return {
        "whole": whole,
        "distinct": len(distinct) if few else None,
        "values": [label_text(each) for each in distinct.tolist()] if few and (whole or len(distinct) <= 2) else [],
        "identifier": counts_rows or (whole and mostly_distinct and bool(_ID_NAME.fullmatch(name))),
    }


def _describe_strings(values: pa.ChunkedArray) -> dict[str, Any]:
    distinct = pc.unique(values)
    if len(distinct) > MAX_CLASSES or len(distinct) > max(_FEWEST_ROWS_TO_JUDGE / 2, len(values) / 2):
        has_words = pc.any(pc.match_substring(distinct, " ")).as_py()
        return {"kind": "text", "distinct": len(distinct), "identifier": len(distinct) == len(values) and not has_words}
    return {"kind": "category", "distinct": len(distinct), "values": in_label_order(distinct.to_pylist())}


def _image_shape(values: pa.ChunkedArray) -> list[int] | None:
    """From the first image, to whose size the rest are brought. One coloured image among the first makes all so."""
    from PIL import Image

    try:
        images = [Image.open(io.BytesIO(each or b"")) for each in values[:100].to_pylist()]
    except (OSError, Image.DecompressionBombError):
        return None
    is_grey = all(image.mode in ("1", "L", "LA") for image in images)
    return [images[0].height, images[0].width, 1 if is_grey else 3]
