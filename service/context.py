"""What every part of a running service shares."""

from collections.abc import Callable

from .config import Config
from .db.database import Database
from .db.models import new_id
from .storage.blobs import Blobs


class Context:
    def __init__(self, config: Config, is_private: bool = False) -> None:
        """A private service is hosted by a command for its own use, so its caller is the machine's operator."""
        self.config, self.is_private = config, is_private
        self.id = new_id()
        self.database = Database(config)
        self.blobs = Blobs(self.database, config.folder("data"))
        # Spares this process's dispatcher the wait for its next look at the database.
        self.wake_dispatcher: Callable[[], None] = lambda: None
        # Rises whenever this process ends a sweep, so that waiting requests need not poll the database.
        self.sweeps_ended = 0

    @property
    def holder(self) -> str | None:
        """What marks a sweep as this process's to train."""
        return self.id if self.is_private else None
