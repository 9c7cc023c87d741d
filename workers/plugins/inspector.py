"""The service's handle on the process that inspects plug-ins."""

import subprocess
from multiprocessing.connection import Connection
from typing import Any

from ...sweeps.errors import InputError
from ..processes import start_helper
from .snapshot import Snapshot

TIMEOUT_SECONDS = 900


class Inspector:
    """Starts its process on first use."""

    def __init__(self, snapshot: Snapshot, environment: dict[str, str]) -> None:
        self.snapshot, self._environment = snapshot, environment
        self._helper: tuple[subprocess.Popen[bytes], Connection] | None = None

    def call(self, field: str, function: str, *arguments: Any) -> Any:
        """Run a function of `inspection`. What goes wrong there is an error in `field`."""
        self._helper = self._helper or start_helper(
            f"{__package__}.inspection", env=self._environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        process, connection = self._helper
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
        if self._helper:
            process, connection = self._helper
            connection.close()
            process.kill()
            process.wait()
