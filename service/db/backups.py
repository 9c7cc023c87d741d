"""Backups. Each is one SQLite file, whichever database it was made from, and can be restored into either kind."""

import os
import secrets
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import JSON, URL, Connection, MetaData, Table, column, func, select, table, text

from ...sweeps.errors import InputError, listing
from ..config import Config
from ..startup import running_server
from .database import APPLICATION, connect, format_of, lock_tables, migrate, url_of
from .models import Base
from .sqlite_file import SqliteFile

_IN_USE = "the database is in use; stop every `stepsweep serve` and `stepsweep run` on it, and try again"


class Contents(NamedTuple):
    sweeps: int
    schedules: int
    datasets: int

    def __str__(self) -> str:
        nouns = zip(self, ("sweep", "schedule", "data set"), strict=True)
        return listing(f"{count:,} {noun}{'s' * (count != 1)}" for count, noun in nouns)


def back_up(config: Config, file: Path) -> Contents:
    """Of one moment, while others go on writing. The database is not migrated, so an older one stays as it is."""
    url = url_of(config)
    if source := _file_of(url):
        if not source.exists():
            raise InputError("", f"there is no database at {source}; set STEPSWEEP_HOME or STEPSWEEP_DATABASE_URL")
        _refuse_the_database_itself(file, source)
    if file.exists():
        _refuse_to_overwrite_other_files(file)
    with _draft_of(file) as draft:
        if source:
            with closing(SqliteFile(source)) as users:
                with users.opening():
                    pass
                _copy_file(source, draft)
        else:
            with _transaction(url, isolation_level="REPEATABLE READ") as connection:
                _copy_to_file(connection, draft)
        contents = _checked(draft, url.database)
        draft.replace(file)
    return contents


def restore(config: Config, file: Path) -> tuple[Contents, Path | None]:
    """Returns what the backup holds, and where the database that it replaces is kept."""
    url = url_of(config)
    if not file.is_file():
        raise InputError("", f"there is no file {file}")
    if running_server(config):
        raise InputError("", _IN_USE)
    if target := _file_of(url):
        _refuse_the_database_itself(file, target)
    folder = target.parent if target else config.folder("")
    kept = folder / f"replaced-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}.db"
    with _draft_of(kept) as draft:
        _copy_file(file, draft)
        contents = _checked(draft, file)
        if target:
            _restore_file(draft, target, kept)
        else:
            _restore_tables(draft, url, kept)
    shutil.rmtree(config.home / "checkpoints", ignore_errors=True)  # They are named by ids that will be used again.
    return contents, kept if kept.exists() else None


def _restore_file(draft: Path, target: Path, kept: Path) -> None:
    with closing(SqliteFile(target)) as database, database.opening() as is_alone:
        if not is_alone:
            raise InputError("", _IN_USE)
        database.replace_with(draft, kept)


def _restore_tables(file: Path, url: URL, kept: Path) -> None:
    others = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = :name"
    with _transaction(url) as target, _transaction(_url_of_file(file)) as source:
        lock_tables(target)
        if target.scalar(text(f"{others} AND pid != pg_backend_pid()"), {"name": APPLICATION}):
            raise InputError("", _IN_USE)
        if format_of(target):
            with _draft_of(kept) as draft:
                _copy_to_file(target, draft)
                draft.replace(kept)
        target.execute(text(f"DROP TABLE IF EXISTS alembic_version, {', '.join(Base.metadata.tables)}"))
        for copied in _copy_tables(source, target):
            if (serial := copied.autoincrement_column) is not None:
                sequence = func.pg_get_serial_sequence(copied.name, serial.name)
                target.execute(select(func.setval(sequence, func.coalesce(func.max(serial), 1))))


def _copy_file(source: Path, draft: Path) -> None:
    # Otherwise SQLite wants to make files beside one that has had a write-ahead log, even to read it.
    is_fixed = not os.access(source.parent, os.W_OK) and not Path(f"{source}-wal").exists()
    address = f"{source.absolute().as_uri()}?immutable={is_fixed:d}"
    try:
        with closing(sqlite3.connect(address, 120, uri=True)) as reader, closing(sqlite3.connect(draft)) as writer:
            reader.backup(writer)
            writer.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.DatabaseError as error:
        raise InputError("", f"{source} could not be copied: {error}") from None


def _copy_to_file(source: Connection, draft: Path) -> None:
    with _transaction(_url_of_file(draft)) as target:
        _copy_tables(source, target)


def _copy_tables(source: Connection, target: Connection) -> list[Table]:
    """Into a database that has none, in the source's own format."""
    if not (version := format_of(source)):
        raise InputError("", "the database is empty")
    migrate(target, version)
    made = MetaData()
    made.reflect(target, only=lambda name, _: name in Base.metadata.tables)
    for each in made.sorted_tables:
        # Typed without either dialect, and so that an empty cell does not become JSON's `null`.
        kinds = {cell.name: cell.type.as_generic() for cell in each.columns}
        columns = [
            column(name, JSON(none_as_null=True) if isinstance(kind, JSON) else kind) for name, kind in kinds.items()
        ]
        plain, at_once = table(each.name, *columns), 1000 if each.name in ("runs", "packs", "events") else 4
        for rows in source.execute(select(plain).execution_options(yield_per=at_once)).mappings().partitions(at_once):
            target.execute(plain.insert(), [dict(row) for row in rows])
    return made.sorted_tables


def _checked(file: Path, name: object) -> Contents:
    try:
        with closing(sqlite3.connect(file)) as connection:
            if (finding := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise InputError("", f"{name} is damaged: {finding.splitlines()[-1]}")
            counts = [connection.execute(f"SELECT count(*) FROM {each}").fetchone()[0] for each in Contents._fields]
    except sqlite3.DatabaseError as error:
        raise InputError("", f"{name} is not a whole stepsweep database: {error}") from None
    with _transaction(_url_of_file(file)) as opened:
        format_of(opened)
    return Contents(*counts)


def _refuse_the_database_itself(file: Path, database: Path) -> None:
    if file.exists() and database.exists() and file.samefile(database):
        raise InputError("", f"{file} is the database itself")


def _refuse_to_overwrite_other_files(file: Path) -> None:
    try:
        with closing(sqlite3.connect(file)) as connection:
            if file.stat().st_size:
                connection.execute("SELECT 1 FROM sweeps, alembic_version")
    except sqlite3.DatabaseError:
        raise InputError("", f"{file} exists, and is not an earlier backup; choose another name") from None


def _file_of(url: URL) -> Path | None:
    return Path(str(url.database)) if url.get_backend_name() == "sqlite" else None


def _url_of_file(file: Path) -> URL:
    return URL.create("sqlite", database=str(file))


@contextmanager
def _draft_of(file: Path) -> Iterator[Path]:
    """An empty file that only its owner can read, on the same disk, so that it can take the other's place at once."""
    if not file.parent.is_dir():
        raise InputError("", f"there is no folder {file.parent}")
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".partial-") as folder:
        Path(folder, "draft.db").touch(mode=0o600)
        yield Path(folder, "draft.db")


@contextmanager
def _transaction(url: URL, **options: str) -> Iterator[Connection]:
    engine = connect(url)
    try:
        with engine.execution_options(**options).begin() as connection:
            yield connection
    finally:
        engine.dispose()
