"""A language model's texts as one array of tokens. A large one is written once on each machine, and mapped."""

import hashlib
import io
import json
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from ...sweeps.models.gpt import GptKeys, stretches
from ...sweeps.problem import ResolvedTask
from ..progress import note_progress
from .splits import Fetch
from .tokenizers import Texts, Tokenizer, tokenizer_named

MAPPED_FROM_BYTES = 1 << 22
KEPT_FOR_SECONDS = 7 * 86_400
_BYTES_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Corpus:
    splits: dict[str, np.ndarray]
    """`train`, and `val` and `test` if there are such."""
    vocabulary: int


def load_corpus(task: ResolvedTask, fetch: Fetch) -> Corpus:
    tokenizer = tokenizer_named(GptKeys.of(task).tokenizer)
    tables = [_Table(fetch(name), *how) for name, how in _texts_of(task).items()]
    if sum(table.bytes for table in tables) < MAPPED_FROM_BYTES:
        index = _write(tables, tokenizer, memory := io.BytesIO())
        tokens: np.ndarray = np.frombuffer(memory.getbuffer(), _type_for(index["vocabulary"]))
    else:
        key = hashlib.sha256(json.dumps([_texts_of(task), tokenizer.identity]).encode()).hexdigest()
        tokens, index = _mapped(token_folder() / key, tables, tokenizer)
    by_table = dict(zip(_texts_of(task), np.split(tokens, index["ends"][:-1]), strict=True))
    own = by_table[str(task.data)]
    splits = {split: own[each.start : each.stop] for split, each in stretches(len(own), task).items()}
    splits |= {
        split: by_table[name] for split, name in (("val", task.validation_data), ("test", task.test_data)) if name
    }
    return Corpus({split: splits[split] for split in ("train", "val", "test") if split in splits}, index["vocabulary"])


def token_folder() -> Path:
    return user_cache_path("stepsweep") / "tokens"


def _texts_of(task: ResolvedTask) -> dict[str, Any]:
    return dict(sorted((task.model_extra or {})["texts"].items()))


class _Table:
    def __init__(self, content: Any, column: str, are_whole: bool) -> None:
        self._file = pq.ParquetFile(pa.BufferReader(pa.py_buffer(content)))
        self._column, self._are_whole, about = column, are_whole, self._file.metadata
        self.bytes = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))

    def __iter__(self) -> Iterator[Texts]:
        rows = max(1, self._file.metadata.num_rows * _BYTES_AT_ONCE // self.bytes)
        for group in range(self._file.num_row_groups):
            for batch in self._file.iter_batches(rows, [group], [self._column], use_threads=False):
                if texts := batch.column(0).drop_null().to_pylist():
                    yield Texts(texts, self._are_whole)
                note_progress()


def _type_for(vocabulary: int) -> type:
    """Signed beyond one byte, since torch gathers no other."""
    return np.uint8 if vocabulary <= 1 << 8 else np.int16 if vocabulary <= 1 << 15 else np.int32


def _write(tables: list[_Table], tokenizer: Tokenizer, file: BinaryIO) -> dict[str, Any]:
    """Returns the size of the vocabulary, and where each table's tokens end."""
    vocabulary, ends, written = tokenizer.fit(texts for table in tables for texts in table), [], 0
    for table in tables:
        for texts in table:
            tokens: np.ndarray = tokenizer.encode(texts).astype(_type_for(vocabulary))
            file.write(tokens.data)
            written += len(tokens)
        ends.append(written)
    return {"vocabulary": vocabulary, "ends": ends}


def _mapped(folder: Path, tables: list[_Table], tokenizer: Tokenizer) -> tuple[np.ndarray, dict[str, Any]]:
    """The index is put in place last, so a folder without one is what a killed worker left."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _turn(folder):
        folder.mkdir(exist_ok=True)
        os.utime(folder)
        _remove_unused(folder.parent)
        if not (folder / "index").exists():
            with (folder / "tokens").open("wb") as file:
                (folder / "unfinished").write_text(json.dumps(_write(tables, tokenizer, file)))
                file.flush()
                os.fsync(file.fileno())
            (folder / "unfinished").replace(folder / "index")
        index = json.loads((folder / "index").read_text())
        # Copy-on-write, since torch takes no array that is read-only.
        return np.memmap(folder / "tokens", _type_for(index["vocabulary"]), "c"), index


def _turn(folder: Path) -> Any:
    """A worker that waits while another tokenises has not stalled."""
    lock = FileLock(folder.with_suffix(".lock"))
    while True:
        try:
            return lock.acquire(timeout=1)
        except Timeout:
            note_progress()


def _remove_unused(parent: Path) -> None:
    for folder in parent.iterdir():
        if folder.is_dir() and time.time() - folder.stat().st_mtime > KEPT_FOR_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
