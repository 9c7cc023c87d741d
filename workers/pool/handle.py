"""The dispatcher's end of the pool. It imports no Ray."""

import json
import math
import os
import signal
import socket
import struct
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from ..processes import start_helper
from .environment import ray_environment
from .folders import ray_folder
from .mailbox import Pulse

if TYPE_CHECKING:
    from ...sweeps.protocol import Order, PoolEvent, WorkerKind, WorkerReady

SHORTEST_START_SECONDS = 60
STOP_SECONDS = 5


class Pool:
    def __init__(self, address: str | None, cpus: int | None, blob_folder: Path, silence_seconds: float) -> None:
        """A pool that sends no pulse for `silence_seconds` counts as stopped. It has three times that to start."""
        self._silence_seconds = silence_seconds
        with ExitStack() as cleanup:
            folder = cleanup.enter_context(ray_folder())
            self._process, self._connection = start_helper(
                f"{__package__}.driver",
                json.dumps({"address": address, "cpus": cpus, "blob_folder": str(blob_folder), "folder": folder}),
                env=ray_environment(address and address.rpartition(":")[0]),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            self._cleanup = cleanup.pop_all()
        self.pulse, self._pulse_at = Pulse({}), math.inf
        self._chatter: deque[bytes] = deque(maxlen=5)
        self._commands: SimpleQueue[tuple[Any, ...] | None] = SimpleQueue()
        for job in (self._keep_last_output, self._write_commands):
            threading.Thread(target=job, daemon=True).start()

    @property
    def silent_seconds(self) -> float:
        return max(0.0, time.monotonic() - self._pulse_at)

    def listen(self, on_event: Callable[["PoolEvent"], None]) -> None:
        threading.Thread(target=self._read_events, args=[on_event], daemon=True).start()

    def want(self, now: "dict[WorkerKind, int]", with_room: "dict[WorkerKind, int]") -> None:
        """How many workers of each kind to keep, and how many an autoscaler should make room for."""
        self._commands.put(("want", now, with_room))

    def send(self, worker: str, order: "Order") -> None:
        self._commands.put(("send", worker, order))

    def kill(self, worker: str) -> None:
        self._commands.put(("kill", worker))

    def kill_if_stopped(self, worker: "WorkerReady") -> None:
        """Its node can tell a process that a signal has stopped from one that is slow."""
        self._commands.put(("kill_if_stopped", worker.node, worker.process_id))

    def close(self) -> None:
        self._commands.put(None)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(STOP_SECONDS if self.silent_seconds < STOP_SECONDS else 0)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._cleanup.close()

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

        try:
            self._limit_reads_to(max(SHORTEST_START_SECONDS, 3 * self._silence_seconds))
            while not isinstance(message := self._connection.recv(), PoolStopped):
                if not isinstance(message, Pulse):
                    on_event(message)
                    continue
                if self._pulse_at == math.inf:
                    self._limit_reads_to(self._silence_seconds)
                self.pulse, self._pulse_at = message, time.monotonic()
        except BlockingIOError:
            message = PoolStopped("its process stopped answering")
        except (EOFError, OSError):
            message = PoolStopped(b"".join(self._chatter).decode(errors="replace").strip() or "its process ended")
        on_event(message)

    def _limit_reads_to(self, seconds: float) -> None:
        """On the socket itself, since the pool may freeze halfway through a message."""
        with socket.socket(fileno=os.dup(self._connection.fileno())) as line:
            line.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", math.ceil(seconds) + 1, 0))
