"""Ends a run's processes. As a program, it does so when the worker at the other end of its input has died."""

import os
import signal
import sys
from contextlib import suppress

import psutil


def end_group(leader: int, with_strays: bool = True) -> None:
    """Strays are descendants that have made groups of their own, as `torchrun`'s workers do."""
    groups = {leader}
    with suppress(psutil.Error):
        for child in psutil.Process(leader).children(recursive=True) if with_strays else ():
            with suppress(ProcessLookupError):
                groups.add(os.getpgid(child.pid))
    for group in groups:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)


def _watch() -> None:
    """Each line names a group that has begun or, with a minus sign, one that has been ended."""
    leaders = set[int]()
    for leader in map(int, sys.stdin):
        leaders = leaders | {leader} if leader > 0 else leaders - {-leader}
    for leader in leaders:
        end_group(leader)


# Forked, to be no child of the worker: Ray kills those outright when it ends one.
if __name__ == "__main__" and not os.fork():
    _watch()
