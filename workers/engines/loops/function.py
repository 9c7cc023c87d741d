"""A function's run. One process calls it for run after run, so its imports and cached data are paid for once."""

import weakref
from contextlib import suppress
from multiprocessing.connection import wait

from ....sweeps.errors import listing
from ....sweeps.models.function import RETURNED_METRIC
from ...plugins.snapshot import Snapshot
from ...processes import start_helper
from .children import CAPTURED, Child
from .running import Request, RunEnd, Running

MOST_MESSAGES_AT_ONCE = 1000


class Host:
    """The worker's handle on that process."""

    def __init__(self, snapshot: Snapshot, environment: dict[str, str]) -> None:
        Child.prepare()
        process, self.connection = start_helper(f"{__package__}.host", env=environment, **CAPTURED)
        self.child = Child(process)
        self.end = weakref.finalize(self, self.child.end)
        with suppress(ConnectionError):  # If it could not start, its first run will say why.
            self.connection.send(snapshot)

    @property
    def is_alive(self) -> bool:
        return self.child.process.poll() is None


class FunctionRun(Running):
    def __init__(self, host: Host, request: Request, metric: str) -> None:
        super().__init__(metric)
        self._host = host
        with suppress(ConnectionError):
            host.connection.send(request)

    def listen(self, seconds: float) -> bool:
        child, connection, heard = self._host.child, self._host.connection, 0
        wait([connection] if child.has_closed_output else [connection, child.output.fileno()], seconds)
        status = child.process.poll()
        try:
            while not self.ending and heard < MOST_MESSAGES_AT_ONCE and connection.poll():
                self._take(connection.recv())
                heard += 1
        except (EOFError, ConnectionError):
            status = child.process.wait()
        if status is not None and not self.ending:
            self.ending = RunEnd.of_status("The function's process", status)
        self.output.add(text := child.read())
        return bool(heard or text)

    def why_no_score(self) -> str:
        if given := listing(self.points.counts):
            return f"The function gave {given}, and no {self.metric}; set `metric` to one of those."
        return f"The function gave no score. Return a number ({RETURNED_METRIC}) or a mapping, or call report()."

    def close(self) -> None:
        """After an error, too: it may have left its modules, or the GPU, in a state that would spoil the next run."""
        if not self.ending or self.ending.error:
            self._host.end()

    def _take(self, message: RunEnd | tuple[float | None, dict[str, float]]) -> None:
        if isinstance(message, RunEnd):
            self.ending = message
            return
        step, metrics = message
        for name, value in metrics.items():
            self.points.conclude(name, value) if step is None else self.points.add(name, value, step)
