"""Looks at plug-ins and tries them out. It runs their code, so the service calls it in a process of its own."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

from ...optimizers import Rule
from ...optimizers.definition import summary_of
from ...optimizers.variant import variant_of
from ...sweeps.catalog import FunctionInfo, OptimizerInfo
from ...sweeps.errors import InputError
from ...sweeps.plan import Method
from ...sweeps.problem import Options, Problem
from .importing import importer, load, load_optimizer, users_traceback
from .signatures import describe_callable, describe_loop, is_loop
from .snapshot import Snapshot


def _with_torch() -> Any:
    """It imports torch, which takes seconds, and which a rule does without."""
    return import_module(".torch_inspection", __package__)


def describe(reference: str) -> OptimizerInfo | str:
    """An optimizer's options, or the summary of a task's function."""
    found = load_optimizer(reference)
    if isinstance(found, Rule):
        return OptimizerInfo.of_rule(found, reference)
    if callable(found) and not isinstance(found, type):
        if is_loop(found):
            raise InputError("", "this is a training loop; name it as `task: {function: ...}`")
        is_optimizer = list(inspect.signature(found).parameters)[1:2] == ["lr"]
        return describe_callable(found, reference, leading=2) if is_optimizer else summary_of(found)
    return _with_torch().describe_class(found, reference)


def describe_function(reference: str) -> FunctionInfo:
    sys.argv[:] = [reference.partition(":")[0]]  # As when it runs, since a script may read them on import.
    return describe_loop(load(reference), reference)


def try_method(method: Method, problem: Problem, tables: dict[str, str], needs_model: bool) -> None:
    """`tables` are the files of a built-in model's data. Unless the model is needed, a tiny one stands in for it."""
    optimizer = load_optimizer(method.optimizer)
    if isinstance(optimizer, Rule):
        _try_rule(optimizer, [method.options, *(method.options | group.options for group in problem.groups)])
    needs_model |= not isinstance(optimizer, Rule | type)  # A function may look at the model's parts.
    if needs_model or not isinstance(optimizer, Rule):
        _with_torch().take_steps(optimizer, method.options, problem, tables if needs_model else None)


def _try_rule(rule: Rule, settings: list[Options]) -> None:
    for options in settings:
        numbers = {name: value for name, value in options.items() if not isinstance(value, str | list)}
        try:
            rule.checked(numbers)
        except ValueError as error:
            raise InputError("", str(error)) from None
        variant_of(rule, rule.constants([options]))


def answer(snapshot: Snapshot, name: str, arguments: tuple[Any, ...]) -> Any:
    """The result of the function so named, or an `InputError`."""
    calls = {each.__name__: each for each in (describe, describe_function, try_method)}
    importer.use(snapshot)
    try:
        return (calls.get(name) or getattr(_with_torch(), name))(*arguments)
    except InputError as error:
        return error
    except (Exception, SystemExit) as error:
        return InputError("", users_traceback(error))


def serve(connection: Connection, answer: Callable[..., Any] = answer) -> None:
    with suppress(EOFError):
        while True:
            connection.send(answer(*connection.recv()))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
