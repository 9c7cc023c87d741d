"""Keeps a pool running: starts it, collects its events, and starts it again, ever more slowly, when it stops."""

import logging
import time
from collections import deque
from collections.abc import Callable

from ...sweeps.protocol import PoolEvent
from ...workers.pool.handle import Pool
from ..config import Config
from ..startup import start_pool

LONGEST_RESTART_PAUSE = 30

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, config: Config, early_pool: Pool | None, on_event: Callable[[], None]) -> None:
        """`early_pool` is one that was started before, to overlap Ray's start with this process's own."""
        self._config, self._pool, self._on_event = config, early_pool, on_event
        self.events: deque[PoolEvent] = deque()
        self.failed_starts, self.last_failure = 0, ""
        self._restart_at = 0.0

    def start(self) -> Pool | None:
        """None while it is too soon to try again."""
        if time.monotonic() < self._restart_at:
            return None
        try:
            self._pool = self._pool or start_pool(self._config)
        except OSError as error:
            self.pool_stopped(f"{self._config.ray_address or 'its process'}: {error.strerror}")
            return None
        events = self.events

        def collect(event: PoolEvent) -> None:
            events.append(event)
            self._on_event()

        self._pool.listen(collect)
        return self._pool

    def close(self) -> None:
        if self._pool:
            self._pool.close()
            self._pool, self.events = None, deque()  # What the closed pool still says goes to the old queue.

    def pool_stopped(self, cause: str) -> None:
        log.warning("Ray stopped, and will be started again: %s", cause)
        self.close()
        self._restart_at = time.monotonic() + min(LONGEST_RESTART_PAUSE, 2**self.failed_starts - 1)
        self.failed_starts, self.last_failure = self.failed_starts + 1, cause

    def worker_started(self) -> None:
        self.failed_starts, self.last_failure = 0, ""

    def worker_failed_to_start(self, cause: str) -> None:
        log.warning("A worker failed to start: %s", cause)
        self.failed_starts, self.last_failure = self.failed_starts + 1, cause.splitlines()[-1]
