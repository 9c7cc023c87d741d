"""Knows a file's format from its content. The first that fits decides, and a file that none fits is refused."""

import codecs
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ....sweeps.datasets import NO_TABLE
from ....sweeps.errors import InputError
from ..table import Table
from .arff import is_arff, read_arff
from .arrays import read_npz, read_parquet, unpacked_parquet_size
from .corpus import is_corpus, read_corpus
from .delimited import is_delimited, read_delimited
from .excel import read_excel
from .libsvm import has_several_labels, is_libsvm, read_libsvm
from .records import is_json, read_records

HEAD_BYTES = 1 << 16
_READ = "CSV, TSV, aligned text, Excel, JSON records, ARFF, LIBSVM, Parquet, .npz and plain text"

Sign = Callable[[Path, bytes], bool]
"""Whether a file, which starts with these bytes, is of some format."""


class Format(NamedTuple):
    name: str
    fits: Sign
    read: Callable[[Path, Table], None]
    unpacked_size: Callable[[Path], int] = lambda path: 0


def _starts(pattern: bytes) -> Sign:
    return lambda path, head: bool(re.match(pattern, head, re.DOTALL))


def _zip_with(are_its_members: Callable[[list[str]], bool]) -> Sign:
    return lambda path, head: head.startswith(b"PK\x03\x04") and are_its_members([m.filename for m in _members(path)])


def _members(path: Path) -> list[zipfile.ZipInfo]:
    with zipfile.ZipFile(path) as archive:
        return archive.infolist()


def _unzipped_size(path: Path) -> int:
    return sum(member.file_size for member in _members(path))


def _refused(what: str, fits: Sign, advice: str = f"stepsweep reads {_READ}") -> Format:
    def refuse(path: Path, table: Table) -> None:
        raise InputError("", f"it is {what}; {advice}")

    return Format(what, fits, refuse)


FORMATS = [
    _refused("a zip archive with a password", _starts(b"PK\x03\x04..[\x01\x09]")),
    Format("parquet", _starts(b"PAR1[\x00-\x1f]"), read_parquet, unpacked_parquet_size),
    Format("npz", _zip_with(lambda names: all(each.endswith(".npy") for each in names)), read_npz, _unzipped_size),
    Format("xlsx", _zip_with(lambda names: "xl/workbook.xml" in names), read_excel, _unzipped_size),
    _refused("a zip archive, or a document other than .xlsx", _starts(b"PK\x03\x04")),
    _refused("a tar archive", _starts(b".{257}ustar[\x00 ]"), "unpack it first"),
    _refused("an .xls workbook, or one with a password", _starts(b"\xd0\xcf\x11\xe0"), "save it as plain .xlsx"),
    _refused("one NumPy array", _starts(b"\x93NUMPY"), "save the features and the target with np.savez"),
    _refused("a pickle, which could run code", _starts(b"\x80[\x02-\x05]"), "save the table as Parquet"),
    _refused("Feather or Arrow", _starts(b"ARROW1\x00|\xff\xff\xff\xff"), "save the table as Parquet"),
    _refused("HDF5", _starts(b"\x89HDF")),
    _refused("an SQLite database", _starts(b"SQLite format 3\x00")),
    _refused("PDF", _starts(b"%PDF-")),
    _refused("a Git LFS pointer", _starts(b"version https://git-lfs"), "fetch the file itself with `git lfs pull`"),
    _refused("HTML or XML, which has no table of data", _starts(rb"(?i)\s*<(!doctype|\?xml|html|table)\b")),
    Format("json", is_json, read_records),
    Format("arff", is_arff, read_arff),
    _refused("multilabel LIBSVM", has_several_labels, "a task has one target, so keep one label on each line"),
    Format("libsvm", is_libsvm, read_libsvm),
    Format("csv", is_delimited, read_delimited),
    Format("text", is_corpus, read_corpus),
]


def format_of(path: Path) -> Format:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
    if found := next((each for each in FORMATS if each.fits(path, head)), None):
        return found
    raise InputError("", NO_TABLE if head.strip() else "it has no table: it is empty")
