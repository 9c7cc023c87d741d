"""The dispatcher's end of the pool. It imports no Ray."""

import json
import os
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from ..processes import start_helper
from .environment import ray_environment

if TYPE_CHECKING:
    from ...sweeps.protocol import Order, PoolEvent, WorkerKind

STOP_SECONDS = 5


class Pool:
    def __init__(self, address: str | None, cpus: int | None, blob_folder: Path, silence_seconds: float) -> None:
        config = {
            "address": address,
            "cpus": cpus,
            "blob_folder": str(blob_folder),
            "silence_seconds": silence_seconds,
        }
        self._process, self._connection = start_helper(
            f"{__package__}.driver",
            json.dumps(config),
            env=ray_environment(address and address.rpartition(":")[0]),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self._chatter: deque[bytes] = deque(maxlen=5)
        self._commands: SimpleQueue[tuple[Any, ...] | None] = SimpleQueue()
        for job in (self._keep_last_output, self._write_commands):
            threading.Thread(target=job, daemon=True).start()

    def listen(self, on_event: Callable[["PoolEvent"], None]) -> None:
        threading.Thread(target=self._read_events, args=[on_event], daemon=True).start()

    def want(self, now: "dict[WorkerKind, int]", with_room: "dict[WorkerKind, int]") -> None:
        """How many workers of each kind to keep, and how many an autoscaler should make room for."""
        self._commands.put(("want", now, with_room))

    def send(self, worker: str, order: "Order") -> None:
        self._commands.put(("send", worker, order))

    def kill(self, worker: str) -> None:
        self._commands.put(("kill", worker))

    def close(self) -> None:
        self._commands.put(None)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(STOP_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def _keep_last_output(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in output:
                self._chatter.append(line)

    def _write_commands(self) -> None:
        """In a thread, so that a pool that is starting or stuck never blocks the dispatcher."""
        with suppress(OSError):
            while command := self._commands.get():
                self._connection.send(command)
            self._connection.send(("stop",))

    def _read_events(self, on_event: Callable[["PoolEvent"], None]) -> None:
        from ...sweeps.protocol import PoolStopped

        event = None
        with suppress(EOFError, OSError):
            while not isinstance(event := self._connection.recv(), PoolStopped):
                on_event(event)
        last_words = b"".join(self._chatter).decode(errors="replace").strip()
        on_event(event if isinstance(event, PoolStopped) else PoolStopped(last_words or "its process ended"))
