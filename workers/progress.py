"""Training says here that it has got further. A worker that says nothing for too long is taken to hang."""

import time
from collections.abc import Callable

SECONDS_BETWEEN_NOTES = 0.5

_listener: Callable[[], object] | None = None
_noted_at = 0.0


def note_progress() -> None:
    """Call after steps, an evaluated part or a load, and never from a timer. It is cheap enough for every step."""
    global _noted_at
    if _listener and (now := time.monotonic()) - _noted_at >= SECONDS_BETWEEN_NOTES:
        _noted_at = now
        _listener()


def listen_for_progress(listener: Callable[[], object]) -> None:
    global _listener
    _listener = listener
