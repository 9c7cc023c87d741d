"""One builder for each model. `build(task, fetch, device)` returns the same `Task` that a plug-in returns."""

from importlib import import_module
from weakref import WeakValueDictionary

from ...sweeps.models import definition_of
from ...sweeps.problem import ResolvedTask
from ..data.splits import Fetch
from ..task import Task

_in_use: WeakValueDictionary[tuple[str, str], Task] = WeakValueDictionary()


def build_task(task: ResolvedTask, fetch: Fetch, device: str) -> Task:
    """Problems that differ only in their budget, batch size or precision share one, while any of them is loaded."""
    key, builder = (task.model_dump_json(), device), import_module(f".{definition_of(task.model).name}", __name__)
    built = _in_use[key] = _in_use.get(key) or builder.build(task, fetch, device)
    return built
