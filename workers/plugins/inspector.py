"""The service's handle on the process that inspects plug-ins."""

import os
import signal
import subprocess
import threading
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from ...sweeps.errors import InputError
from ..pool.environment import ray_environment
from ..pool.folders import ray_folder
from ..processes import start_helper, without_secrets
from .snapshot import Snapshot

TIMEOUT_SECONDS = 900
# Each process holds torch, so a burst of requests must not start one each.
MOST_AT_ONCE = 4

_ON_NODE = "stepsweep.workers.pool.inspecting"
_turns = threading.Semaphore(MOST_AT_ONCE)


class Inspector:
    """Starts its process on first use."""

    def __init__(self, snapshot: Snapshot, takes_turns: bool = True, on_node: tuple[str, str] | None = None) -> None:
        """`on_node` is a cluster's address and the id of one of its nodes, to inspect there."""
        self._on_node = on_node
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
        if self._on_node:
            folder = self._closing.enter_context(ray_folder())
            environment = ray_environment(self._on_node[0].rpartition(":")[0])
            process, connection = start_helper(_ON_NODE, folder, *self._on_node, env=environment, **silent)
        else:
            process, connection = start_helper(f"{__package__}.inspection", env=without_secrets(), **silent)
        for step in (process.wait, partial(_kill_group, process.pid), connection.close):
            self._closing.callback(step)
        return process, connection


def _kill_group(leader: int) -> None:
    """It may hold a loader's processes, or Ray's."""
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)
