"""Looks at plug-ins and tries them out. It runs their code, so the service calls it in a process of its own."""

import sys
import traceback
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from ... import optimizers
from ...optimizers import Rule
from ...optimizers.definition import STEP_INPUTS, summary_of
from ...optimizers.jit.fused import fused_update
from ...optimizers.jit.variant import variant_of
from ...sweeps.errors import InputError
from ...sweeps.plan import Method, Options, Problem
from ...sweeps.planning.catalog import OptimizerInfo
from .importing import importer, load_optimizer
from .snapshot import Snapshot

_OUR_FOLDERS = (str(Path(__file__).parents[1]), str(Path(optimizers.__file__).parent))


def _with_torch() -> Any:
    """It imports torch, which takes seconds, and which a rule does without."""
    return import_module(".torch_inspection", __package__)


def describe(reference: str) -> OptimizerInfo | str:
    """An optimizer's options, or the summary of a task's function."""
    found = load_optimizer(reference)
    if isinstance(found, Rule):
        return OptimizerInfo.of_rule(found, reference)
    if callable(found) and not isinstance(found, type):
        return summary_of(found)
    return _with_torch().describe_class(found, reference)


def try_method(method: Method, problem: Problem) -> None:
    optimizer = load_optimizer(method.optimizer)
    if isinstance(optimizer, Rule):
        _try_rule(optimizer, method.options)
    if not isinstance(optimizer, Rule) or ":" in problem.task.model:
        _with_torch().take_steps(optimizer, method.options, problem)


def _try_rule(rule: Rule, options: Options) -> None:
    """Compiles it with these options, and takes one step."""
    try:
        for name, value in options.items():
            rule.check_option(name, value)
    except ValueError as error:
        raise InputError("", str(error)) from None
    variant = variant_of(rule, rule.constants([options]))
    arrays = {name: np.ones(1) for name in ("w", "g", *variant.state)}
    numbers = {name: np.array([value], float) for name, value in (dict.fromkeys(STEP_INPUTS, 1) | options).items()}
    fused_update(variant, 8, tuple(arrays), [(1, *(each.ctypes.data for each in arrays.values()))], numbers, threads=1)


def _users_traceback(error: BaseException) -> str:
    """From the first frame of the user's own code, if there is one."""
    report = traceback.TracebackException.from_exception(error)
    paths = {module.path for module in importer.snapshot.modules.values()}
    first = next((at for at, frame in enumerate(report.stack) if frame.filename in paths), len(report.stack))
    report.stack[:] = [
        frame for frame in report.stack[first:] if not frame.filename.startswith((*_OUR_FOLDERS, "<frozen"))
    ]
    return "".join(report.format()).rstrip()


def serve(connection: Connection) -> None:
    """Answer each `(snapshot, name, arguments)` with an `InputError` or the result of the function so named."""
    calls = {each.__name__: each for each in (describe, try_method)}
    with suppress(EOFError):
        while True:
            snapshot, name, arguments = connection.recv()
            assert isinstance(snapshot, Snapshot)
            importer.use(snapshot)
            try:
                connection.send((calls.get(name) or getattr(_with_torch(), name))(*arguments))
            except InputError as error:
                connection.send(error)
            except (Exception, SystemExit) as error:
                connection.send(InputError("", _users_traceback(error)))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
