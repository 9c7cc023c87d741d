"""The Python client. The command line is built on it."""

from typing import Self

from .connection import Connection, ServiceError
from .imports import ImportCalls
from .operations import OperationCalls
from .predictions import PredictionCalls
from .schedules import ScheduleCalls
from .trackers import TrackerCalls
from .weights import WeightCalls

__all__ = ["Client", "ServiceError"]


class Client(TrackerCalls, ImportCalls, PredictionCalls, WeightCalls, ScheduleCalls, OperationCalls):
    """Talks to `url`, to `STEPSWEEP_URL`, or to this machine's `stepsweep serve`.

    With none of these, or with `local=True`, it hosts a service itself, trains its own sweeps while `wait` runs,
    and lets specs name code. Bad input raises `InputError`, and other refusals `ServiceError`.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, local: bool = False) -> None:
        self._connection = Connection(url, token, local)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    @property
    def is_local(self) -> bool:
        return self._connection.private is not None

    @property
    def url(self) -> str:
        return self._connection.url
