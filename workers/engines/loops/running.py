"""What `LoopTraining` asks of a function or a command while it runs."""

import signal
from abc import ABC, abstractmethod
from typing import NamedTuple

from ....sweeps.problem import Options
from ....sweeps.protocol import PackedRun
from .record import Output, Points


class Request(NamedTuple):
    """One call of a function."""

    function: str
    takes: list[str]
    options: Options
    optimizer: str | None
    run: PackedRun
    seed: int
    folder: str
    directory: str


class RunEnd(NamedTuple):
    error: str | None = None
    """One line. The run's output says the rest."""
    may_retry: bool = True

    @classmethod
    def of_status(cls, what: str, status: int) -> "RunEnd":
        if status >= 0:
            return cls(f"{what} exited with status {status}.")
        advice = " It may need more memory." * (status == -signal.SIGKILL)
        return cls(f"{what} was ended by signal {-status} ({signal.strsignal(-status)}).{advice}")


class Running(ABC):
    def __init__(self, metric: str) -> None:
        self.metric, self.output, self.points = metric, Output(), Points(metric)
        self.ending: RunEnd | None = None
        self.notes: list[str] = []

    @abstractmethod
    def listen(self, seconds: float) -> bool:
        """Waits up to `seconds`, and says whether the run printed or reported anything. Sets `ending` at its end."""

    @abstractmethod
    def why_no_score(self) -> str:
        """For a run that ended well and never gave the sweep's metric."""

    @abstractmethod
    def close(self) -> None:
        """Ends it, if it has not ended."""
