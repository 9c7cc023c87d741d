"""Data and plug-in code, by hash. The database holds them, so any process can train any sweep; files are a cache."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from ..db.database import Database
from ..db.models import BlobRow

PIECE_BYTES = 8 << 20


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write to. It becomes `target` whole or, after an error, not at all."""
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as folder:
        yield Path(folder, target.name)
        Path(folder, target.name).replace(target)


class Blobs:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database, self.folder = database, folder

    def store(self, content_hash: str) -> None:
        """From the cache into the database, a piece to a transaction so that other writers get their turn."""
        with (self.folder / content_hash).open("rb") as file:
            for piece, content in enumerate(iter(lambda: file.read(PIECE_BYTES), b"")):
                with self._database.write() as session:
                    self._database.add_if_absent(session, BlobRow, hash=content_hash, piece=piece, content=content)

    def store_bytes(self, content_hash: str, content: bytes) -> None:
        with replacing(self.folder / content_hash) as path:
            path.write_bytes(content)
        self.store(content_hash)

    def path(self, content_hash: str) -> Path:
        path = self.folder / content_hash
        if not path.exists():
            with replacing(path) as partial, partial.open("wb") as file, self._database.read() as session:
                for piece in count():
                    if not (row := session.get(BlobRow, (content_hash, piece))):
                        break
                    file.write(row.content)
        return path
