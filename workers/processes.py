"""Helper processes, each joined to its parent by a socket whose closing tells it to stop."""

import os
import socket
import subprocess
import sys
from multiprocessing.connection import Connection
from typing import Any


def start_helper(module: str, *arguments: str, **options: Any) -> tuple[subprocess.Popen[bytes], Connection]:
    """Run `module` with the socket's descriptor as its first argument."""
    ours, theirs = socket.socketpair()
    with theirs:
        # -P keeps the working folder, with its own `service.py` or `random.py`, off the import path.
        command = [sys.executable, "-P", "-m", module, str(theirs.fileno()), *arguments]
        options.setdefault("stdin", subprocess.DEVNULL)
        # In a session of its own, Ctrl-C reaches only the parent, which then stops things in order.
        process = subprocess.Popen(command, pass_fds=[theirs.fileno()], start_new_session=True, **options)
    return process, Connection(ours.detach())


def without_secrets() -> dict[str, str]:
    """This process's environment for one that runs users' code: no database, token or webhook settings."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("STEPSWEEP_", "PG", "POSTGRES_"))}
