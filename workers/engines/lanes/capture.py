"""Recording a step and replaying it: as a CUDA graph or, so that all else runs without a GPU, as a trace."""

import gc
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, Protocol, TypeVar

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from ....optimizers.jit.switch import torch_operators_only
from ....sweeps.errors import first_line
from ..interface import DeviceSpoiled

# torch hands out 32 streams in rotation, and two lanes must never share one.
MOST_LANES = 24

Result = TypeVar("Result")


class NotCapturable(Exception):
    """The step does something that a replay would not."""


class Mark(Protocol):
    """A point in a lane's work."""

    def query(self) -> bool: ...

    def synchronize(self) -> None: ...


class _Passed:
    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        """A CPU is done when it returns."""


class Capture(ABC):
    @abstractmethod
    def running(self) -> AbstractContextManager[Any]:
        """All that the lane does happens inside."""

    @abstractmethod
    def record(self, step: Callable[[], Result]) -> tuple[Result, Callable[[], Result]]:
        """Takes one step, and returns its result and what repeats it. The same step must have run once before."""

    def mark(self) -> Mark:
        return _Passed()

    def close(self) -> None:  # noqa: B027
        """Frees all that was recorded."""


class TraceCapture(Capture):
    """Like a graph, a trace bakes Python's numbers in, and refuses to read a value."""

    def running(self) -> AbstractContextManager[Any]:
        return torch_operators_only()

    def record(self, step: Callable[[], Result]) -> tuple[Result, Callable[[], Result]]:
        results: list[Result] = []

        def noted() -> Result:
            results.append(step())
            return results[0]

        try:
            trace = make_fx(noted)()
        except RuntimeError as error:
            raise NotCapturable(_cause(error)) from error
        return results[0], torch.no_grad()(trace)


@cache
def _idle_streams() -> list[torch.cuda.Stream]:
    return [torch.cuda.Stream() for _ in range(MOST_LANES + 2)]


class GraphCapture(Capture):
    def __init__(self) -> None:
        self._stream = _idle_streams().pop()
        self._graphs: list[torch.cuda.CUDAGraph] = []
        self._is_open = True

    def running(self) -> AbstractContextManager[Any]:
        return torch.cuda.stream(self._stream)

    def record(self, step: Callable[[], Result]) -> tuple[Result, Callable[[], Result]]:
        # One lane's graphs never run at once, so they share their memory.
        graph, pool = torch.cuda.CUDAGraph(), self._graphs[0].pool() if self._graphs else None
        self._graphs.append(graph)
        collects = gc.isenabled()
        gc.disable()  # A destructor that calls CUDA would break the capture.
        graph.capture_begin(pool, capture_error_mode="thread_local")
        with warnings.catch_warnings(action="ignore"):
            try:
                # Refused by torch before CUDA sees it, a read-back leaves the context sound.
                torch.cuda.set_sync_debug_mode("error")
                result = step()
            except torch.OutOfMemoryError:
                raise
            except RuntimeError as error:
                raise NotCapturable(_cause(error)) from error
            finally:
                torch.cuda.set_sync_debug_mode("default")
                if collects:
                    gc.enable()
                try:
                    graph.capture_end()
                except RuntimeError as error:
                    raise DeviceSpoiled(f"capturing it failed ({_cause(error)})", by_capture=True) from error

        def replay() -> Result:
            graph.replay()
            return result

        return replay(), replay

    def mark(self) -> Mark:
        return self._stream.record_event()

    def close(self) -> None:
        """All graphs of a stream go together, since they share cuBLAS's workspace."""
        if self._is_open:
            self._is_open = False
            self._stream.synchronize()
            for graph in self._graphs:
                graph.reset()
            _idle_streams().append(self._stream)


def _cause(error: Exception) -> str:
    said = first_line(error)
    reads_back = any(
        words in said for words in ("synchronizing CUDA operation", "_local_scalar_dense", "data-dependent")
    )
    return "the step reads a value back from the device, or copies one to it" if reads_back else said[:200]
