"""Runs a function in a helper process, under a cap on memory and time.

A job's size shows only as it runs, so each starts as a small one. One that outgrows that gives up its turn and goes on
as a large one or, if there is no room for another, is stopped and begins again once there is. The functions of one
module share their turns, and their helpers, which stay to spare the next job its imports.
"""

import fcntl
import os
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from ..sweeps.errors import InputError
from .processes import start_helper, without_secrets

SMALL_MB, SMALL_SECONDS = 500, 3.0
MOST_SMALL, MOST_LARGE, MOST_WAITING, MOST_IDLE = 4, 2, 6, 2
_LOOK_SECONDS = 0.02

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Cap:
    doing: str
    """How a refusal begins, such as `drawing this figure`."""
    memory_mb: int
    seconds: float
    advice: str = ""

    def refusal(self, needs: str) -> "OverCap":
        return OverCap("", "; ".join(filter(None, [f"{self.doing} {needs}", self.advice])))


class OverCap(InputError):
    """The job needs more memory or time than it may have."""


class Busy(InputError):
    """Too many large jobs are waiting already."""


def run_bounded(cap: Cap, function: Callable[..., Answer], *arguments: Any) -> Answer:
    """`function(*arguments)`, or the exception that it raised.

    The function stands at the top level of a module, and may be stopped and called again. Its arguments and its
    answer are pickled. It has neither this process's `STEPSWEEP_` settings nor its working folder.
    """
    lanes = _lanes.setdefault(function.__module__, _Lanes())
    with ExitStack() as turn:
        turn.enter_context(lanes.small)
        helper = lanes.idle_helper() or _Helper()
        try:
            helper.begin(function, arguments)
            if not (is_small := helper.wait(cap, while_small=True)):
                if not lanes.large.acquire(blocking=False):
                    helper.stop()
                    turn.close()
                    lanes.wait_for_large_turn(cap)
                turn.close()
                turn.callback(lanes.large.release)
                if helper.is_stopped:
                    helper = _Helper()
                    helper.begin(function, arguments)
                helper.wait(cap)
            answer, error = helper.outcome(cap)
        except BaseException:
            helper.stop()
            raise
        if is_small and helper.memory_mb() < SMALL_MB / 2:
            lanes.keep(helper)
        else:
            helper.stop()
    if isinstance(error, MemoryError):
        raise cap.refusal("needs more memory than this machine has")
    if error:
        raise error
    return answer


class _Helper:
    def __init__(self) -> None:
        self._process, self._connection = start_helper(
            __name__, env=without_secrets(), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
        )
        self._began = 0.0

    @property
    def is_stopped(self) -> bool:
        return self._process.poll() is not None

    def begin(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._began = time.monotonic()
        with suppress(ConnectionError):  # `outcome` says that it died.
            self._connection.send((function, arguments))

    def wait(self, cap: Cap, while_small: bool = False) -> bool:
        """Whether the job has ended. Resident memory is what counts, as Arrow and V8 reserve far more than they use."""
        while not self._connection.poll(_LOOK_SECONDS):
            memory_mb, seconds = self.memory_mb(), time.monotonic() - self._began
            if memory_mb > cap.memory_mb:
                raise cap.refusal(f"needs more than {cap.memory_mb:,} MB of memory")
            if seconds > cap.seconds:
                raise cap.refusal(f"takes longer than {cap.seconds:,g} seconds")
            if while_small and (memory_mb > SMALL_MB or seconds > SMALL_SECONDS):
                return False
        return True

    def outcome(self, cap: Cap) -> tuple[Any, Exception | None]:
        try:
            return self._connection.recv()
        except (EOFError, ConnectionError):
            raise cap.refusal(f"ended its process, with status {self._process.wait()}") from None

    def memory_mb(self) -> float:
        import psutil  # Helpers import this module too, and need none.

        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self._process.pid).memory_info().rss / 2**20
        return 0

    def stop(self) -> None:
        with self._process, self._connection:
            self._process.kill()


class _Lanes:
    def __init__(self) -> None:
        self.small, self.large = threading.Semaphore(MOST_SMALL), threading.Semaphore(MOST_LARGE)
        self._waiting = threading.Semaphore(MOST_WAITING)
        self._idle: list[_Helper] = []
        self._lock = threading.Lock()

    def wait_for_large_turn(self, cap: Cap) -> None:
        # Each one that waits holds a thread, of which a server has few.
        if not self._waiting.acquire(blocking=False):
            raise Busy("", f"{cap.doing} is a large job, and {MOST_WAITING} are waiting already; try again later")
        self.large.acquire()
        self._waiting.release()

    def keep(self, helper: _Helper) -> None:
        with self._lock:
            self._idle.append(helper)
            if len(self._idle) > MOST_IDLE:
                self._idle.pop(0).stop()

    def idle_helper(self) -> _Helper | None:
        with self._lock:
            while self._idle:
                if not (helper := self._idle.pop()).is_stopped:
                    return helper
                helper.stop()
        return None


_lanes: dict[str, _Lanes] = {}


def _serve(connection: Connection) -> None:
    # Standard input closes when the parent dies. SIGIO then ends this process, even in a call that holds the GIL.
    fcntl.fcntl(sys.stdin, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(sys.stdin, fcntl.F_SETFL, os.O_ASYNC)
    with suppress(EOFError, ConnectionError):
        while True:
            job = connection.recv()
            if connection.poll():  # The parent died before this process had asked for the signal.
                return
            connection.send(_call(*job))


def _call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, Exception | None]:
    try:
        return function(*arguments), None
    except (InputError, OSError, MemoryError) as error:
        return None, error
    except Exception:
        return None, RuntimeError(f"in a helper process:\n{traceback.format_exc()}")  # Not every error can be pickled.


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
