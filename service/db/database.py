"""Connections and transactions, for SQLite and PostgreSQL."""

import math
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import URL, Connection, Engine, create_engine, event, func, inspect, make_url, select, text
from sqlalchemy.exc import ArgumentError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.orm import Session

from ...sweeps.errors import InputError
from ..config import Config
from .models import Base
from .sqlite_file import SqliteFile

MIGRATIONS = Path(__file__).parent / "migrations"
FORMATS = sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))
APPLICATION = "stepsweep"
# PostgreSQL locks a table while it rewrites it.
LARGEST_REWRITTEN = 1 << 30
DATABASE_AWAY = (OperationalError, InterfaceError, PoolTimeoutError)
_MIGRATION_LOCK = 0x5773


def cause_of(error: Exception) -> str:
    """One line on why storage failed, without the statement."""
    return str(getattr(error, "strerror", None) or getattr(error, "orig", error)).partition("\n")[0]


def url_of(config: Config) -> URL:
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


def connect(url: URL) -> Engine:
    is_sqlite = url.get_backend_name() == "sqlite"
    engine = create_engine(
        url,
        json_serializer=lambda value: to_json(value, inf_nan_mode="null").decode(),
        json_deserializer=from_json,
        hide_parameters=True,
        pool_pre_ping=not is_sqlite,
        pool_size=8,
        max_overflow=-1 if is_sqlite else 16,
        connect_args={"timeout": 120, "isolation_level": None}
        if is_sqlite
        else {"connect_timeout": 10, "application_name": APPLICATION},
    )
    if is_sqlite:
        event.listen(engine, "connect", _prepare_sqlite)
        event.listen(engine, "begin", _begin_sqlite)
    return engine


class Database:
    def __init__(self, config: Config) -> None:
        url = url_of(config)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self._file = SqliteFile(Path(str(url.database))) if self.is_sqlite else None
        self.engine = connect(url)
        self._writer = self.engine.execution_options(writes=True)
        # SQLite's own lock is polled, with sleeps; threads of one process queue here instead.
        self._write_turn: AbstractContextManager[Any] = threading.Lock() if self.is_sqlite else nullcontext()
        with self._file.opening() if self._file else nullcontext(False) as is_alone:
            self._migrate()
            if self._file and is_alone:
                self.engine.dispose()
                self._file.set_up()

    def close(self) -> None:
        """Leaves a SQLite database as one whole file, with no log beside it."""
        self.engine.dispose()
        if file := self._file:
            self._file = None
            file.close()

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

    def give_back_space(self, rewrite: type[Base] | None = None) -> None:
        """After a deletion. `rewrite` is a table whose deleted bytes should not linger in PostgreSQL's pages."""
        if self._file:
            if not self._file.empty_log(seconds=2):
                threading.Thread(target=self._file.empty_log, args=[math.inf], daemon=True).start()
            return
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.execute(text(f"VACUUM (SKIP_LOCKED) {', '.join(Base.metadata.tables)}"))
            table = rewrite and rewrite.__tablename__
            if table and connection.scalar(select(func.pg_total_relation_size(table))) < LARGEST_REWRITTEN:
                connection.execute(text(f"VACUUM (FULL, SKIP_LOCKED) {table}"))

    def _migrate(self) -> None:
        with self._writer.begin() as connection:
            if not self.is_sqlite:
                lock_tables(connection)
            if format_of(connection) != FORMATS[-1]:
                migrate(connection, FORMATS[-1])


def lock_tables(connection: Connection) -> None:
    """On PostgreSQL, keeps any process from opening the database until the transaction ends."""
    connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))


def format_of(connection: Connection) -> str | None:
    """None for an empty database."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    current = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if current not in (None, *FORMATS):
        raise InputError("", f"the database is from a newer stepsweep (format {current}); upgrade to open it")
    return current


def migrate(connection: Connection, to_format: str) -> None:
    from alembic import command, config  # Slow to import, and seldom needed.

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(settings, to_format)


def _prepare_sqlite(connection: Any, record: Any) -> None:
    connection.execute("PRAGMA page_size = 16384")  # For a new file: data sets are written a third faster.
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")
    # The log is reused at 4 MB. By default it would grow to 16, and could itself fill a disk that still had room.
    connection.execute("PRAGMA wal_autocheckpoint = 256")
    connection.execute(f"PRAGMA journal_size_limit = {64 << 20}")


def _begin_sqlite(connection: Connection) -> None:
    # A transaction that reads first and writes later fails at once on a lock, so writers take theirs at the start.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")
