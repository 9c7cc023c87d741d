"""Which workers exist, and which should."""

import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from ...sweeps.protocol import WorkerKind

LONGEST_BACK_OFF_SECONDS = 30


class WantedWorkers:
    def __init__(self, on_gone: Callable[[str, str | None], None]) -> None:
        self._on_gone, self._changed = on_gone, threading.Condition()
        self._wanted: dict[WorkerKind, int] = {}
        self._kinds: dict[str, WorkerKind] = {}
        self._ready: set[str] = set()
        self._failed_starts: Counter[WorkerKind] = Counter()
        self._not_before: dict[WorkerKind, float] = {}
        self.actors: dict[str, Any] = {}

    def want(self, wanted: dict[WorkerKind, int]) -> None:
        with self._changed:
            self._wanted = wanted
            self._changed.notify()

    def wait_until_wanted(self) -> None:
        with self._changed:
            while self._lacking() is None:
                self._changed.wait(0.5)

    def is_empty(self) -> bool:
        return not self._kinds

    def hire(self) -> tuple[str, WorkerKind] | None:
        with self._changed:
            if (kind := self._lacking()) is None:
                return None
            name = secrets.token_hex(4)
            self._kinds[name] = kind
            return name, kind

    def heard_from(self, name: str) -> bool:
        """Whether the worker still counts."""
        with self._changed:
            if name in self._kinds and name not in self._ready:
                self._ready.add(name)
                self._failed_starts.pop(self._kinds[name], None)
            return name in self._kinds

    def remove(self, name: str, cause: str | None) -> None:
        with self._changed:
            if (kind := self._kinds.pop(name, None)) is None:
                return
            if name not in self._ready:
                self._failed_starts[kind] += 1
                pause = min(LONGEST_BACK_OFF_SECONDS, 2 ** (self._failed_starts[kind] - 2))
                self._not_before[kind] = time.monotonic() + pause
            self._ready.discard(name)
            self.actors.pop(name, None)
        self._on_gone(name, cause)

    def _lacking(self) -> WorkerKind | None:
        present, now = Counter(self._kinds.values()), time.monotonic()
        lacking = (kind for kind, count in self._wanted.items() if present[kind] < count)
        return next((kind for kind in lacking if self._not_before.get(kind, 0) <= now), None)
