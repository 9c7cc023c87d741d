"""Data and plug-in code, by hash. The database holds them, so any process can train any sweep; files are a cache.

All that stems from one uploaded file has a key that starts with its hash: the file itself, and each table made of it.
"""

import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from ..db.database import DATABASE_AWAY, Database
from ..db.models import BlobRow, DatasetRow
from ..errors import Conflict
from .scratch import abandoned, scratch

PIECE_BYTES = 8 << 20
_UNSETTLED = ".unsettled"


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write to. It becomes `target` whole or, after an error, not at all."""
    with scratch(target.parent) as folder:
        yield folder / target.name
        (folder / target.name).replace(target)


def has_blob(session: Session, key: str) -> bool:
    return session.scalar(select(BlobRow.piece).where(BlobRow.hash == key).limit(1)) is not None


class Blobs:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database, self.folder = database, folder
        shutil.rmtree(folder.with_name("uploads"), ignore_errors=True)  # Where 0.1.0 left the files of killed uploads.
        with suppress(*DATABASE_AWAY):  # A full disk must not keep the service from starting.
            self.tidy()
            self._drop_deleted_from_cache()

    def store(self, key: str, source: Path) -> None:
        """A piece to a transaction, so that other writers get their turn."""
        with source.open("rb") as file:
            for piece, content in enumerate(iter(lambda: file.read(PIECE_BYTES), b"")):
                with self._database.write() as session:
                    self._database.add_if_absent(session, BlobRow, hash=key, piece=piece, content=content)

    def require_whole(self, session: Session, key: str, source: Path) -> None:
        """In the transaction that starts to rely on it, since the same file may be being deleted."""
        pieces = session.scalars(select(BlobRow.piece).where(BlobRow.hash == key).with_for_update()).all()
        if len(pieces) != math.ceil(source.stat().st_size / PIECE_BYTES):
            raise Conflict("the same file was being deleted meanwhile; upload it again")

    def store_bytes(self, key: str, content: bytes) -> None:
        with replacing(self.folder / key) as path:
            path.write_bytes(content)
            self.store(key, path)

    def path(self, key: str) -> Path:
        path = self.folder / key
        if not path.exists():
            with replacing(path) as partial:
                self.fetch(key, partial)
        return path

    def fetch(self, key: str, target: Path) -> None:
        with target.open("wb") as file:
            for piece in count():
                with self._database.read() as session:
                    row = session.get(BlobRow, (key, piece))
                if row is None:
                    break
                file.write(row.content)
        if piece == 0:
            raise Conflict(f"the data {key[:16]} has been deleted")

    @contextmanager
    def settling(self, hashes: list[str]) -> Iterator[Path]:
        """A scratch folder. Afterwards, or after a kill, nothing is left of a file that no `DatasetRow` describes."""
        self.tidy()
        with scratch(self.folder) as folder:
            for digest in hashes:
                (folder / f"{digest}{_UNSETTLED}").touch()
            try:
                yield folder
            finally:
                self._settle(folder)

    def tidy(self) -> None:
        for folder in abandoned(self.folder):
            self._settle(folder)

    def _settle(self, folder: Path) -> None:
        removed = [self._remove_if_undescribed(mark.stem) for mark in folder.glob(f"*{_UNSETTLED}")]
        if any(removed):
            self._database.give_back_space(rewrite=BlobRow)

    def _remove_if_undescribed(self, digest: str) -> bool:
        with self._database.read() as session:
            if session.get(DatasetRow, digest):
                return False
            of_file = select(BlobRow.hash, BlobRow.piece).where(BlobRow.hash.startswith(digest))
            pieces = session.execute(of_file.order_by(BlobRow.piece.desc())).all()
        for path in self.folder.glob(f"{digest}*"):
            path.unlink(missing_ok=True)
        for key, piece in pieces:
            with self._database.write() as session:
                session.execute(delete(BlobRow).where(BlobRow.hash == key, BlobRow.piece == piece))
                if session.get(DatasetRow, digest):  # It was uploaded again meanwhile.
                    session.rollback()
                    return False
        return bool(pieces)

    def _drop_deleted_from_cache(self) -> None:
        """What was deleted through a service on another machine."""
        cached = [path for path in self.folder.iterdir() if path.is_file()]
        with self._database.read() as session:
            gone = [path for path in cached if not has_blob(session, path.name)]
        for path in gone:
            path.unlink(missing_ok=True)
