"""Parquet and NumPy's .npz."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ....sweeps.errors import InputError, listing
from ..table import Table, check_width
from .typed import add_typed


def unpacked_parquet_size(path: Path) -> int:
    """At least a byte for each cell, since a long run of one value takes almost no room."""
    metadata = pq.read_metadata(path)
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    cells = sum(group.column(index).num_values for group in groups for index in range(group.num_columns))
    return max(cells, sum(group.total_byte_size for group in groups))


def read_parquet(path: Path, table: Table) -> None:
    with pq.ParquetFile(path) as file:
        check_width(len(file.schema_arrow))
        arrow = file.read()
    index = [] if table.as_written else (arrow.schema.pandas_metadata or {}).get("index_columns", [])
    for name, values in zip(arrow.column_names, arrow.columns, strict=True):
        if name.startswith("__index_level_"):
            continue
        if name in index:
            table.remark(f"{name!r} is the frame's index, and is left out; to use it, save after reset_index()")
        else:
            add_typed(table, name, values)


def read_npz(path: Path, table: Table) -> None:
    with np.load(path, allow_pickle=False) as file:
        used = [name for name in file if name.endswith("_train")] or list(file)
        try:
            arrays = {name.removesuffix("_train"): file[name] for name in used}
        except (ValueError, MemoryError) as error:
            raise InputError("", f"it must hold arrays of numbers or strings, never pickles ({error})") from None
        if unused := [name for name in file if name not in used]:
            table.remark(f"{listing(unused)} are not used; give validation data as a second file")
    if len({array.shape[:1] for array in arrays.values()} | {()}) != 2 or any(a.ndim == 0 for a in arrays.values()):
        shapes = listing(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError("", f"every array needs one entry for each row, but they are {shapes}")
    for name, array in arrays.items():
        if array.dtype.kind in "USM" and array.ndim == 1:
            add_typed(table, name, pa.array(array.astype("datetime64[us]" if array.dtype.kind == "M" else str)))
        elif array.dtype.kind in "biuf":
            table.add_array(name, array)
        else:
            raise InputError("", f"the array {name} holds {array.dtype}, not real numbers or a list of strings")
