"""The service's handle on the process that inspects plug-ins."""

import subprocess
import threading
from contextlib import ExitStack
from multiprocessing.connection import Connection
from typing import Any

from ...sweeps.errors import InputError
from ..processes import start_helper, without_secrets
from .snapshot import Snapshot

TIMEOUT_SECONDS = 900
# Each process holds torch, so a burst of requests must not start one each.
MOST_AT_ONCE = 4

_turns = threading.Semaphore(MOST_AT_ONCE)


class Inspector:
    """Starts its process on first use."""

    def __init__(self, snapshot: Snapshot, takes_turns: bool = True) -> None:
        self.snapshot, self._takes_turns, self._closing = snapshot, takes_turns, ExitStack()
        self._helper: tuple[subprocess.Popen[bytes], Connection] | None = None

    def call(self, field: str, function: str, *arguments: Any) -> Any:
        """Run a function of `inspection` or `torch_inspection`. What goes wrong there is an error in `field`."""
        process, connection = self._helper = self._helper or self._start()
        connection.send((self.snapshot, function, arguments))
        try:
            if not connection.poll(TIMEOUT_SECONDS):
                raise InputError(field, f"the plug-in did not answer within {TIMEOUT_SECONDS} seconds")
            answer = connection.recv()
        except (EOFError, ConnectionError):
            raise InputError(field, f"the plug-in ended its process, with status {process.wait()}") from None
        if isinstance(answer, InputError):
            raise InputError(field, str(answer))
        return answer

    def close(self) -> None:
        self._closing.close()

    def _start(self) -> tuple[subprocess.Popen[bytes], Connection]:
        if self._takes_turns:
            self._closing.enter_context(_turns)
        silent = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        process, connection = start_helper(f"{__package__}.inspection", env=without_secrets(), **silent)
        for step in (process.wait, process.kill, connection.close):
            self._closing.callback(step)
        return process, connection
