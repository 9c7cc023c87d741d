"""Connections and transactions, for SQLite and PostgreSQL."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic_core import from_json, to_json
from sqlalchemy import URL, Connection, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.orm import Session

from ...sweeps.errors import InputError
from ..config import Config
from .models import Base

MIGRATIONS = Path(__file__).parent / "migrations"
DATABASE_AWAY = (OperationalError, InterfaceError, PoolTimeoutError)
_MIGRATION_LOCK = 0x5773


def cause_of(error: Exception) -> str:
    """One line on why storage failed, without the statement."""
    return str(getattr(error, "strerror", None) or getattr(error, "orig", error)).partition("\n")[0]


def _url(config: Config) -> URL:
    if not config.database_url:
        return URL.create("sqlite", database=str(config.folder("") / "stepsweep.db"))
    try:
        url = make_url(config.database_url)
    except (ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError("STEPSWEEP_DATABASE_URL", "must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE")
    return url


class Database:
    def __init__(self, config: Config) -> None:
        url = _url(config)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.engine = create_engine(
            url,
            json_serializer=lambda value: to_json(value, inf_nan_mode="null").decode(),
            json_deserializer=from_json,
            hide_parameters=True,
            pool_pre_ping=not self.is_sqlite,
            pool_size=8,
            max_overflow=-1 if self.is_sqlite else 16,
            connect_args={"timeout": 120, "isolation_level": None} if self.is_sqlite else {"connect_timeout": 10},
        )
        self._writer = self.engine.execution_options(writes=True)
        # SQLite's own lock is polled, with sleeps; threads of one process queue here instead.
        self._write_turn: AbstractContextManager[Any] = threading.Lock() if self.is_sqlite else nullcontext()
        if self.is_sqlite:
            event.listen(self.engine, "connect", _prepare_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
        with FileLock(f"{url.database}.lock") if self.is_sqlite else nullcontext():
            self._migrate()

    def read(self) -> Session:
        return Session(self.engine)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction. Rows that it will change are read `with_for_update`, for PostgreSQL's sake."""
        with self._write_turn, Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session

    def add_if_absent(self, session: Session, model: type[Base], **values: Any) -> None:
        from sqlalchemy.dialects import postgresql, sqlite

        insert: Any = sqlite.insert if self.is_sqlite else postgresql.insert
        session.execute(insert(model).values(**values).on_conflict_do_nothing())

    def _migrate(self) -> None:
        revisions = sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))
        with self._writer.begin() as connection:
            if not self.is_sqlite:
                connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
            is_new = not inspect(connection).has_table("alembic_version")
            current = None if is_new else connection.scalar(text("SELECT version_num FROM alembic_version"))
            if current not in (None, *revisions):
                raise InputError("", f"the database is from a newer stepsweep (format {current}); upgrade to open it")
            if current != revisions[-1]:
                from alembic import command  # Slow to import, and seldom needed.

                command.upgrade(alembic_config(connection), "head")
        if self.is_sqlite:
            with self.engine.connect() as connection:
                connection.connection.cursor().execute("PRAGMA journal_mode = WAL")


def alembic_config(connection: Connection) -> Any:
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def _prepare_sqlite(connection: Any, record: Any) -> None:
    connection.execute("PRAGMA page_size = 16384")  # For a new file: data sets are written a third faster.
    connection.execute("PRAGMA foreign_keys = ON")
    # The log is reused at 4 MB. By default it would grow to 16, and could itself fill a disk that still had room.
    connection.execute("PRAGMA wal_autocheckpoint = 256")
    connection.execute(f"PRAGMA journal_size_limit = {64 << 20}")


def _begin_sqlite(connection: Connection) -> None:
    # A transaction that reads first and writes later fails at once on a lock, so writers take theirs at the start.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")
