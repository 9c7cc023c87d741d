"""The process that calls a user's function. It sends (step, metrics) for each report, with no step for the result."""

import gc
import math
import os
import random
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from ....optimizers import Rule
from ....sweeps.models.function import RETURNED_METRIC
from ....sweeps.models.loop import metric_name
from ....sweeps.protocol import PackedRun
from ...plugins.importing import importer, load, load_optimizer, users_traceback
from .record import ENDED_EARLY, Points
from .running import Request, RunEnd


class _Hopeless(BaseException):
    """Leaves the user's loop from within `report`, past any `except Exception`, and spares this process."""


class OptimizerMaker:
    """`optimizer(model)`: the method's `torch.optim` optimizer, for a module, its parameters, or groups of them."""

    def __init__(self, reference: str, run: PackedRun) -> None:
        self._make, self._lr, self.was_called = load_optimizer(reference), run.lr, False
        self._options = {name: tuple(each) if isinstance(each, list) else each for name, each in run.options.items()}

    def __call__(self, model: Any) -> Any:
        from ....optimizers import optimizer_class

        self.was_called = True
        make = optimizer_class(self._make) if isinstance(self._make, Rule) else self._make
        if not isinstance(make, type):
            return make(model, self._lr, **self._options)
        return make(model.parameters() if hasattr(model, "parameters") else model, lr=self._lr, **self._options)


class CallServer:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._sending, self._count = connection, threading.Lock(), 0
        self._points = Points("")

    def serve(self) -> None:
        importer.use(self._connection.recv())
        while True:
            request, self._points = self._connection.recv(), Points("")
            try:
                ending = self._call(request)
            except _Hopeless:
                print(ENDED_EARLY, file=sys.__stderr__)
                ending = RunEnd()
            except (Exception, SystemExit) as error:
                print(users_traceback(error), file=sys.__stderr__)
                cause = f"{type(error).__name__}: {error}".strip().partition("\n")[0]
                ending = RunEnd(f"The function raised {cause:.300}", may_retry=not isinstance(error, SystemExit))
            self._send(ending)
            self._free_memory()

    def report(self, step: float, **metrics: Any) -> None:
        """Add a point to the run's curve."""
        if not math.isfinite(step):
            raise ValueError(f"report's step must be a finite number, not {step}")
        self._send((float(step), numbers := _numbers(metrics)))
        for name, value in numbers.items():
            self._points.add(name, value, step)
        if self._points.is_hopeless:
            raise _Hopeless

    def _call(self, request: Request) -> RunEnd:
        os.chdir(request.directory)
        if request.directory not in sys.path:
            sys.path.append(request.directory)
        # A script's own argparse must not see the arguments of this process.
        sys.argv[:] = [request.function.partition(":")[0]]
        function = load(request.function)
        maker = request.optimizer and OptimizerMaker(request.optimizer, request.run)
        given = {"lr": request.run.lr, "seed": request.seed, "report": self.report, "folder": Path(request.folder)}
        given |= {"optimizer": maker} if maker else {}
        _seed(request.seed)
        result = function(**request.options, **{name: each for name, each in given.items() if name in request.takes})
        if maker and not maker.was_called:
            return RunEnd("The function never called optimizer(model), so its method was not used.", may_retry=False)
        if result is not None:
            self._send((None, _numbers(result if isinstance(result, Mapping) else {RETURNED_METRIC: result})))
        return RunEnd()

    def _send(self, message: Any) -> None:
        with self._sending:
            self._connection.send(message)

    def _free_memory(self) -> None:
        """A model that a cycle holds would stay on the GPU. What the first run imported is not walked again."""
        gc.collect()
        self._count += 1
        if self._count == 1:
            gc.freeze()


def _numbers(metrics: Mapping[Any, Any]) -> dict[str, float]:
    numbers = {}
    for name, value in metrics.items():
        try:
            numbers[metric_name(name)] = float(value.item() if hasattr(value, "item") else value)
        except (TypeError, ValueError, RuntimeError):
            raise TypeError(f"the metric {name} must be one number, not {value!r:.60}") from None
    return numbers


def _seed(seed: int) -> None:
    """So that a run does not depend on those that this process made before it."""
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


if __name__ == "__main__":
    os.set_inheritable(int(sys.argv[1]), False)
    with suppress(EOFError, ConnectionError):
        CallServer(Connection(int(sys.argv[1]))).serve()
