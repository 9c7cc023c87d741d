"""Running text, for a language model: one column whose rows, joined, are the file."""

from itertools import islice
from pathlib import Path

import pyarrow as pa

from ....sweeps.datasets import NO_TABLE
from ....sweeps.errors import InputError
from ..table import Table

_PIECE_CHARACTERS = 1 << 16
_PIECES_IN_A_GROUP = 256


def is_corpus(path: Path, head: bytes) -> bool:
    return bool(head.strip()) and b"\0" not in head


def read_corpus(path: Path, table: Table) -> None:
    if table.as_written:
        raise InputError("", NO_TABLE)
    chunks = []
    with path.open(encoding="utf-8-sig") as file:
        pieces = iter(lambda: file.read(_PIECE_CHARACTERS) + file.readline(_PIECE_CHARACTERS), "")
        while group := list(islice(pieces, _PIECES_IN_A_GROUP)):
            chunks.append(pa.array(group, pa.string()))
    table.add("text", pa.chunked_array(chunks), corpus=True)
    table.rows_in_a_group = _PIECES_IN_A_GROUP
    table.remark(f"{NO_TABLE}, so it is read as running text")
