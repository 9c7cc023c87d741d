"""Live objects in a spec, as from a notebook. Each becomes a file, which the spec then names as it would any other."""

import atexit
import hashlib
import inspect
import io
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ...optimizers import Rule
from ...sweeps.catalog import LIVE_SUFFIX
from ...sweeps.errors import InputError
from ...sweeps.spec.fields import key_of
from ...workers.plugins.signatures import is_loop
from ...workers.task import Task
from ..storage.documents import DATA_KEYS

MAX_PICKLED_BYTES = 256 << 20


def with_files(spec: Mapping[str, Any]) -> dict[str, Any]:
    settle: dict[str, Callable[[Any], Any]] = {"task": _task, "tasks": _each(_task), "optimizers": _each(_method)}
    return {key: settle.get(key_of(str(key)), _plain)(value) for key, value in spec.items()}


def _each(settle: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda given: [settle(each) for each in given] if isinstance(given, list | tuple) else settle(given)


def _plain(value: Any) -> Any:
    """`np.logspace(...)` and `range(...)` are lists too."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple) or (isinstance(value, range) and len(value) <= 10**5):
        return [_plain(each) for each in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _task(task: Any) -> Any:
    if isinstance(task, Task) or callable(task):
        task = {"function" if callable(task) and is_loop(task) else "model": task}
    return {key: _task_key(key, value) for key, value in task.items()} if isinstance(task, Mapping) else task


def _task_key(key: str, value: Any) -> Any:
    if isinstance(value, Task):
        return _code(lambda: value, _name_of(value.model) if isinstance(value.model, type) else "task", "task")
    if hasattr(value, "state_dict"):
        raise InputError("task", "a module alone is not a task; pass Task(lambda: MyModel(), data, loss)")
    if key in ("model", "function") and callable(value):
        return _code(value, _name_of(value), f"task.{key}")
    if key in DATA_KEYS and not isinstance(value, str | int | float | None):
        return str(value if isinstance(value, Path) else _data(value, key))
    return _plain(value)


def _method(method: Any) -> Any:
    if isinstance(method, Mapping):
        return {key: _method(each) if key == "name" else _plain(each) for key, each in method.items()}
    if hasattr(method, "param_groups"):
        raise InputError("optimizers", f"give the class {type(method).__name__}, and not an instance of it")
    if isinstance(method, type) and method.__module__.startswith("torch.optim."):
        return f"torch.optim.{method.__name__}"
    return _code(method, _name_of(method), "optimizers") if isinstance(method, Rule) or callable(method) else method


def _name_of(thing: Any) -> str:
    inner = thing.func if isinstance(thing, partial) else thing
    name = inner.name if isinstance(inner, Rule) else getattr(inner, "__name__", "")
    return name if name.isidentifier() else "function"


def _code(thing: Any, name: str, field: str) -> str:
    import cloudpickle

    with ExitStack() as afterwards:
        for module in _own_modules():
            cloudpickle.register_pickle_by_value(module)
            afterwards.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            content = cloudpickle.dumps({name: thing})
        except Exception as error:
            advice = "make open files, locks and connections inside the function that uses them"
            raise InputError(field, f"{name} cannot be sent to a worker ({error}); {advice}") from None
    if len(content) > MAX_PICKLED_BYTES:
        cause = f"{name} and all that it refers to take {len(content) >> 20:,} MB, and the limit is"
        raise InputError(field, f"{cause} {MAX_PICKLED_BYTES >> 20} MB; load large data inside a function")
    return f"{_saved(content, name + LIVE_SUFFIX)}:{name}"


def _own_modules() -> list[Any]:
    """Those beside the notebook. Workers could not import them, so they are sent as they are now."""
    here = Path.cwd()
    return [
        module
        for name, module in list(sys.modules.items())
        if inspect.ismodule(module) and vars(module).get("__name__") == name and name.partition(".")[0] != "stepsweep"
        if Path(str(vars(module).get("__file__"))).is_relative_to(here / name.partition(".")[0])
        or vars(module).get("__file__") == str(here / f"{name}.py")
    ]


def _data(data: Any, key: str) -> Path:
    import pandas as pd

    content, is_pair = io.BytesIO(), isinstance(data, tuple | list) and len(data) == 2
    try:
        if is_pair and isinstance(data[0], pd.DataFrame):
            frame, target = data
            if isinstance(target, pd.Series) and not target.index.equals(frame.index):
                raise ValueError("X and y have different indexes, so their rows may not belong together")
            data = frame.copy()
            data.insert(data.shape[1], "target", np.asarray(target))
        if isinstance(data, pd.DataFrame):
            data.rename(columns=str).to_parquet(content, index=False)
            return _saved(content.getvalue(), f"{key}.parquet")
        if not is_pair:
            raise ValueError("give a data frame, or a pair (X, y)")
        x, y = (each.astype(str) if each.dtype == object else each for each in map(np.asarray, data))
        np.savez(content, x=x, y=y, allow_pickle=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"task.{key}", str(error)) from None
    return _saved(content.getvalue(), f"{key}.npz")


def _saved(content: bytes, name: str) -> Path:
    path = _folder() / hashlib.sha256(content).hexdigest()[:12] / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    return path


@cache
def _folder() -> Path:
    folder = tempfile.mkdtemp(prefix="stepsweep-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
