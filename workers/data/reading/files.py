"""Tells a file's format from its content and reads it."""

import bz2
import gzip
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ....sweeps.datasets import Dataset
from ....sweeps.errors import InputError, listing
from ..table import Table, describe_column
from .cells import merge_spellings
from .delimited import read_delimited
from .libsvm import looks_like_libsvm, read_libsvm

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


def convert(source: Path, target: Path, name: str, digest: str, max_bytes: int) -> Dataset:
    """Write the file's stored form to `target`, and say what was understood."""
    try:
        return store(_read(source, max_bytes), target, name, digest)
    except InputError as error:
        raise InputError("", f"{name}: {error}") from None
    except UnicodeDecodeError:
        raise InputError(
            "", f"{name} is not UTF-8 text, Parquet or .npz; in a spreadsheet, save as CSV UTF-8"
        ) from None
    except (pa.ArrowException, OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        if getattr(error, "errno", None):
            raise  # The machine's trouble, such as a full disk, and not the file's.
        raise InputError("", f"{name} is damaged or incomplete: {error}") from None


def store(table: Table, target: Path, name: str, digest: str) -> Dataset:
    arrow = table.arrow()
    columns = [describe_column(field, values) for field, values in zip(arrow.schema, arrow.columns, strict=True)]
    repetitive = [column.name for column in columns if column.values]
    pq.write_table(arrow, target, compression="lz4", use_dictionary=repetitive, write_statistics=False)
    return Dataset(hash=digest, name=name, format=table.format, rows=len(arrow), columns=columns, notes=table.notes)


def _read(path: Path, max_bytes: int, unpacked: bool = False) -> Table:
    with path.open("rb") as file:
        head = file.read(1 << 16)
    for magic, open_packed in _DECOMPRESSORS.items():
        if head.startswith(magic) and not unpacked:
            with open_packed(path) as packed, tempfile.NamedTemporaryFile(dir=path.parent) as plain:
                while chunk := packed.read(1 << 20):
                    plain.write(chunk)
                    _check_unpacked_size(plain.tell(), max_bytes)
                plain.flush()
                return _read(Path(plain.name), max_bytes, unpacked=True)
    if head.startswith(b"PAR1"):
        return _read_parquet(path, max_bytes)
    if head.startswith(b"PK\x03\x04"):
        return _read_npz(path, max_bytes)
    return read_libsvm(path) if looks_like_libsvm(head) else read_delimited(path)


def _check_unpacked_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise InputError("", f"unpacked, it is larger than {max_bytes / 2**20:,.0f} MB (STEPSWEEP_MAX_UPLOAD_MB)")


def _read_parquet(path: Path, max_bytes: int) -> Table:
    file, table = pq.ParquetFile(path), Table("parquet")
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    cells = sum(group.column(index).num_values for group in groups for index in range(group.num_columns))
    _check_unpacked_size(max(cells, sum(group.total_byte_size for group in groups)), max_bytes)
    arrow = file.read()
    for name, values in zip(arrow.column_names, arrow.columns, strict=True):
        if not name.startswith("__index_level_"):  # Where pandas keeps its index.
            _add_column(table, name, values)
    return table


def _add_column(table: Table, name: str, values: Any) -> None:
    kind, types = values.type, pa.types
    if types.is_dictionary(kind):
        _add_column(table, name, values.cast(kind.value_type))
    elif types.is_struct(kind) and "bytes" in kind.names:  # An image, as Hugging Face stores it.
        _add_column(table, name, pc.struct_field(values, "bytes"))
    elif types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind) or types.is_decimal(kind):
        numbers = values.cast(pa.float64(), safe=False)
        table.add(name, pc.if_else(pc.is_nan(numbers), None, numbers))
    elif types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind) or types.is_temporal(kind):
        table.add(name, merge_spellings(values.cast(pa.string())))
    elif types.is_binary(kind) or types.is_large_binary(kind):
        table.add(name, values.cast(pa.large_binary()))
    elif (array := _rectangular(values)) is not None:
        table.add_array(name, array)
    else:
        table.add(name, pa.nulls(len(values)))


def _rectangular(values: Any) -> np.ndarray | None:
    """Nested lists of numbers as one array, if every row has the same shape."""
    shape = [len(values)]
    while isinstance(values.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        lengths = pc.unique(pc.list_value_length(values)).to_pylist()
        if len(lengths) != 1 or not lengths[0]:
            return None
        shape, values = [*shape, lengths[0]], pc.list_flatten(values)
    is_numeric = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    return values.to_numpy().reshape(shape) if is_numeric else None


def _read_npz(path: Path, max_bytes: int) -> Table:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    if not members or not all(member.filename.endswith(".npy") for member in members):
        raise InputError("", "it is a spreadsheet or an archive; save the table as CSV UTF-8")
    _check_unpacked_size(sum(member.file_size for member in members), max_bytes)
    table = Table("npz")
    with np.load(path, allow_pickle=False) as file:
        used = [name for name in file if name.endswith("_train")] or list(file)
        try:
            arrays = {name.removesuffix("_train"): file[name] for name in used}
        except (ValueError, MemoryError) as error:
            raise InputError("", f"it must hold arrays of numbers or strings, never pickles ({error})") from None
        if unused := [name for name in file if name not in used]:
            table.notes.append(f"{listing(unused)} are not used; give validation data as a second file")
    if len({array.shape[:1] for array in arrays.values()} | {()}) != 2 or any(a.ndim == 0 for a in arrays.values()):
        shapes = listing(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError("", f"every array needs one entry for each row, but they are {shapes}")
    for name, array in arrays.items():
        if array.dtype.kind in "US" and array.ndim == 1:
            table.add(name, merge_spellings(pa.array(array.astype(str))))
        elif array.dtype.kind in "biuf":
            table.add_array(name, array)
        else:
            raise InputError("", f"the array {name} holds {array.dtype}, not real numbers or a list of strings")
    return table
