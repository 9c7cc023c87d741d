"""Reads a user's file, whatever its format, and writes its stored form."""

import bz2
import errno
import gzip
import hashlib
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ....sweeps.datasets import Dataset
from ....sweeps.errors import InputError
from ..description import describe_column, with_fewer_values
from ..table import Table
from . import READER
from .cells import on_every_core
from .formats import format_of

MAX_DESCRIPTION_MB = 32
_CELLS_IN_A_GROUP, _FEWEST_ROWS_IN_A_GROUP = 1 << 24, 1 << 14
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
# zipfile meets a damaged index with NotImplementedError, or by seeking to before the start.
_DAMAGE = (pa.ArrowException, OSError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def convert(source: Path, target: Path, name: str, digest: str, max_bytes: int) -> Dataset:
    """Write the file's stored form to `target`, and say what was understood."""
    with _naming(name):
        return store(_read(source, target.parent, max_bytes, as_written=False), target, name, digest)


def read_table(source: Path, name: str, max_bytes: int, as_written: bool = False) -> Table:
    """A packed file is unpacked beside itself."""
    with _naming(name):
        table = _read(source, source.parent, max_bytes, as_written)
        table.schema()
        return table


def store(table: Table, target: Path, name: str, digest: str) -> Dataset:
    """A column or a group of rows at a time, since flags take 64 times their memory as numbers."""
    schema = table.schema()
    columns = on_every_core(lambda at: describe_column(schema.field(at), table.column(at)), range(len(schema)))
    repetitive = [column.name for column in columns if column.values]
    group = table.rows_in_a_group or max(_FEWEST_ROWS_IN_A_GROUP, _CELLS_IN_A_GROUP // len(columns))
    with pq.ParquetWriter(target, schema, compression="lz4", use_dictionary=repetitive, write_statistics=False) as file:
        for start in range(0, table.rows, group):
            file.write_table(table.arrow(slice(start, start + group)))
    with target.open("rb") as written:
        parse = hashlib.file_digest(written, "sha256").hexdigest()[:16]
    dataset = Dataset(
        hash=digest,
        name=name,
        format=table.format,
        rows=table.rows,
        columns=with_fewer_values(columns),
        notes=table.notes,
        reader=READER,
        parse=parse,
    )
    if len(dataset.model_dump_json()) > MAX_DESCRIPTION_MB << 20:
        raise InputError("", f"the names of its columns and categories take more than {MAX_DESCRIPTION_MB} MB")
    return dataset


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError("", f"{name}: {error}") from None
    except UnicodeError:
        advice = "in a spreadsheet, save as CSV UTF-8 or .xlsx"
        raise InputError("", f"{name} is not UTF-8 text, Excel, Parquet or .npz; {advice}") from None
    except _DAMAGE as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL) or isinstance(error, MemoryError):
            raise  # The machine's trouble, such as a full disk, and not the file's.
        raise InputError("", f"{name} is damaged or incomplete: {error}") from None


def _read(source: Path, scratch: Path, max_bytes: int, as_written: bool) -> Table:
    with _unpacked(source, scratch, max_bytes) as path:
        found = format_of(path)
        _check_unpacked_size(found.unpacked_size(path), max_bytes)
        table = Table(found.name, as_written)
        found.read(path, table)
        return table


@contextmanager
def _unpacked(path: Path, scratch: Path, max_bytes: int) -> Iterator[Path]:
    with path.open("rb") as file:
        head = file.read(8)
    open_packed = next((each for magic, each in _DECOMPRESSORS.items() if head.startswith(magic)), None)
    if not open_packed:
        yield path
        return
    with open_packed(path) as packed, tempfile.NamedTemporaryFile(dir=scratch) as plain:
        while chunk := packed.read(1 << 20):
            plain.write(chunk)
            _check_unpacked_size(plain.tell(), max_bytes)
        plain.flush()
        yield Path(plain.name)


def _check_unpacked_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise InputError("", f"unpacked, it is larger than {max_bytes / 2**20:,.0f} MB (STEPSWEEP_MAX_UPLOAD_MB)")
