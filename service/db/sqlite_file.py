"""A SQLite database as files on a disk: who has it open, which journal suits the disk, and whose log lies beside it."""

import fcntl
import logging
import re
import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO

from ...sweeps.errors import InputError

MOUNTS = Path("/proc/self/mounts")
# A write-ahead log needs memory that all users of the file share, which machines on a network cannot have.
NETWORK_FILE_SYSTEMS = (
    "nfs",
    "cifs",
    "smb",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "panfs",
    "wekafs",
    "afs",
    "9p",
    "fuse",
)
LOGS = ("-wal", "-journal")
_SCHEMA_VERSION_IN_HEADER = slice(40, 44)
# Each VACUUM or change of schema adds one to the schema version.
_SCHEMA_CHANGES_ALLOWED = 10_000
_AUTO_VACUUM_FULL = 1

log = logging.getLogger(__name__)


def is_on_network(path: Path) -> bool:
    if not MOUNTS.exists():
        return False
    kinds = {}
    for line in MOUNTS.read_text(errors="surrogateescape").splitlines():
        _, folder, kind, *_ = line.split(" ")
        kinds[Path(re.sub(r"\\(\d{3})", lambda octal: chr(int(octal[1], 8)), folder))] = kind
    nearest = next((kinds[folder] for folder in path.resolve().parents if folder in kinds), "")
    return nearest.startswith(NETWORK_FILE_SYSTEMS)


def _lock(file: IO[str], how: int) -> bool:
    try:
        fcntl.flock(file, how)
    except BlockingIOError:
        return False
    except OSError as error:
        remedy = "set STEPSWEEP_HOME to a folder on a local disk, or STEPSWEEP_DATABASE_URL to PostgreSQL"
        raise InputError("", f"{Path(file.name).parent} cannot lock files ({error.strerror}); {remedy}") from None
    return True


class SqliteFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        # Held with a shared lock by each process that has the database open, and let go by the system if it dies.
        self._users = self._beside("-users").open("a+")

    def _beside(self, ending: str) -> Path:
        return self.path.with_name(self.path.name + ending)

    @contextmanager
    def opening(self) -> Iterator[bool]:
        """Processes open the file in turn. Yields whether no other has it open."""
        with self._beside(".lock").open("a") as turn:
            _lock(turn, fcntl.LOCK_EX)
            is_alone = _lock(self._users, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _lock(self._users, fcntl.LOCK_SH)
            if is_alone:
                self._set_aside_foreign_logs()
            yield is_alone

    def close(self) -> None:
        """After this process's last connection. The last connection of all takes the log with it."""
        with self._beside(".lock").open("a") as turn, self._users:
            _lock(turn, fcntl.LOCK_EX)
            if _lock(self._users, fcntl.LOCK_EX | fcntl.LOCK_NB) and not self._logs():
                self._beside("-mark").unlink(missing_ok=True)

    def set_up(self) -> None:
        """For a process that is alone with the file."""
        with closing(sqlite3.connect(self.path, timeout=120, isolation_level=None)) as connection:
            connection.execute(f"PRAGMA journal_mode = {'DELETE' if is_on_network(self.path) else 'WAL'}")
            # On a full disk these wait for a later start, so that the database can still be read and cleared.
            with suppress(sqlite3.OperationalError, OSError):
                self._mark(connection)
                if connection.execute("PRAGMA auto_vacuum").fetchone()[0] != _AUTO_VACUUM_FULL:
                    connection.executescript("PRAGMA auto_vacuum = FULL; VACUUM")

    def _mark(self, connection: sqlite3.Connection) -> None:
        """SQLite replays a log into whatever file has the name. A random schema version tells ours from any backup."""
        self._beside("-mark").unlink(missing_ok=True)
        mark = 10**6 + secrets.randbelow(10**9)
        connection.executescript(f"PRAGMA schema_version = {mark}; PRAGMA busy_timeout = 1000")
        is_busy = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        if not is_busy and connection.execute("PRAGMA schema_version").fetchone()[0] == mark:
            self._beside("-mark").write_text(f"{mark}\n")

    def _logs(self) -> list[Path]:
        return [path for path in map(self._beside, LOGS) if path.exists() and path.stat().st_size]

    def _set_aside_foreign_logs(self) -> None:
        """Those that a killed process left, if a backup has since been put in the database's place."""
        try:
            mark = self._beside("-mark").read_text()
            with self.path.open("rb") as file:
                version = int.from_bytes(file.read(100)[_SCHEMA_VERSION_IN_HEADER])
        except FileNotFoundError:
            return
        if mark.endswith("\n") and not 0 <= version - int(mark) <= _SCHEMA_CHANGES_ALLOWED:
            for path in self._logs():
                aside = path.rename(f"{path}.replaced")
                log.warning("%s was replaced. The log of the earlier file is set aside as %s", self.path, aside.name)

    def replace_with(self, other: Path, keep_as: Path) -> None:
        """For a process that is alone with the file. The earlier one is moved with its log, so it can still be read."""
        for ending in ("", *LOGS):
            with suppress(FileNotFoundError):
                self._beside(ending).rename(f"{keep_as}{ending}")
        for ending in ("-shm", "-mark"):
            self._beside(ending).unlink(missing_ok=True)
        other.replace(self.path)

    def empty_log(self, seconds: float) -> bool:
        """Moves the log into the file, which then shrinks. False if readers were in the way all that time."""
        deadline = time.monotonic() + seconds
        # Writers wait while it waits, so it tries often and briefly.
        with closing(sqlite3.connect(self.path, timeout=0.05)) as connection:
            while True:
                with suppress(sqlite3.OperationalError):
                    if not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                        return True
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.25)
