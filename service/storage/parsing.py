"""Turns a file into a stored table, in a helper process, and does so again when the readers have changed."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from ...sweeps.datasets import Dataset
from ...workers.bounded import Cap, run_bounded
from ...workers.data import reading
from ..config import Config
from ..context import Context
from ..db.models import DatasetRow
from .blobs import has_blob
from .scratch import scratch

Record = Callable[[Session, Dataset], None]
"""Writes what must be written in the transaction that adds a data set."""


def reading_cap(config: Config, filename: str) -> Cap:
    advice = "STEPSWEEP_MAX_READING_MB and STEPSWEEP_MAX_READING_SECONDS set the limits"
    return Cap(f"reading {filename}", config.max_reading_mb, config.max_reading_seconds, advice)


def described(context: Context, prefix: str) -> Dataset | None:
    """By the start of its file's hash."""
    with context.database.read() as session:
        row = session.scalar(select(DatasetRow).where(DatasetRow.hash.between(prefix, prefix.ljust(64, "f"))))
        return Dataset.model_validate(row.description) if row else None


def store_file(context: Context, path: Path, name: str, digest: str | None, upload: Record | None) -> Dataset:
    """An upload's file is kept too, for later readers. Known data can be had again."""
    if digest is None:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()

    def make(target: Path) -> Dataset:
        arguments = path.absolute(), target, name, digest, context.config.max_upload_mb << 20
        return run_bounded(reading_cap(context.config, name), reading.convert, *arguments)

    return store_table(context, digest, make, {_original(digest): path} if upload else {}, upload)


def store_table(
    context: Context, digest: str, make: Callable[[Path], Dataset], files: dict[str, Path], record: Record | None
) -> Dataset:
    """`make` writes the table to a path, unless today's readers have made it already. `files` are stored with it."""
    dataset = described(context, digest)
    is_current = dataset is not None and dataset.reader >= reading.READER
    if dataset and is_current and not record:
        return dataset
    with context.blobs.settling([digest]) as folder:
        if not (dataset and is_current):
            dataset = make(folder / "table")
            files = files | {dataset.table: folder / "table"}
        for key, path in files.items():
            context.blobs.store(key, path)
        with context.database.write() as session:
            for key, path in files.items():
                context.blobs.require_whole(session, key, path)
            description = dataset.model_dump(mode="json")
            context.database.add_if_absent(session, DatasetRow, hash=digest, description=description)
            session.get_one(DatasetRow, digest, with_for_update=True).description = description
            if record:
                record(session, dataset)
        if not is_current:
            (folder / "table").replace(context.blobs.folder / dataset.table)
    return dataset


def up_to_date(context: Context, dataset: Dataset) -> Dataset:
    """As today's readers read it, if its file was kept. Its earlier table stays, for the sweeps that trained on it."""
    if dataset.reader >= reading.READER:
        return dataset
    with context.database.read() as session:
        if not has_blob(session, _original(dataset.hash)):
            return dataset
    with scratch(context.blobs.folder) as folder:
        context.blobs.fetch(_original(dataset.hash), folder / "file")
        return store_file(context, folder / "file", dataset.name, dataset.hash, upload=None)


def _original(digest: str) -> str:
    return f"{digest}-file"
