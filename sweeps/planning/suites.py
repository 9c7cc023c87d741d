"""Several tasks in one sweep. Each is planned as the sweep of that task alone would be."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError
from ..problem import Options
from ..spec.fields import key_of
from ..spec.sweep import Spec, SuiteKeys, SuiteTask
from ..spec.task import TaskSpec
from .axes import BUDGET_KEYS

AXIS = "task"


def task_specs(spec: Spec) -> list[tuple[Spec, Options]]:
    """A spec for each task, with its place on the suite's axis. Without a suite, the spec itself."""
    if not spec.tasks:
        return [(spec, {})]
    names = [entry.name or _short_title(entry) for entry in spec.tasks]
    for name, count in Counter(map(str.lower, names)).most_common(1):
        if count > 1:
            raise InputError("tasks", f"two tasks are called {name!r}; give each a `name` of its own")
    return [(_alone(spec, at, entry), {AXIS: names[at]}) for at, entry in enumerate(spec.tasks)]


@contextmanager
def naming_task(spec: Spec, axes: Options) -> Iterator[None]:
    """So that an error says which of a suite's tasks it is about."""
    try:
        yield
    except InputError as error:
        if not spec.tasks:
            raise
        at = [point[AXIS] for _, point in task_specs(spec)].index(axes[AXIS])
        field, message = error.mistakes[0].field, error.mistakes[0].message
        if field.partition(".")[0] == "task":
            raise InputError(f"tasks[{at}]{field.removeprefix('task')}", message) from None
        if field in spec.tasks[at].model_fields_set:
            raise InputError(f"tasks[{at}].{field}", message) from None
        raise InputError(field, f"for the task {axes[AXIS]!r}: {message}") from None


def _short_title(entry: SuiteTask) -> str:
    """A plug-in's path depends on where the spec was read."""
    return entry.title if entry.command or entry.data else entry.title.rpartition("/")[2]


def _alone(spec: Spec, at: int, entry: SuiteTask) -> Spec:
    own = {key: getattr(entry, key) for key in SuiteKeys.model_fields.keys() & entry.model_fields_set - {"name"}}
    if own.keys() & BUDGET_KEYS:
        own = dict.fromkeys(BUDGET_KEYS) | own
    for axis in spec.grid:
        if key_of(axis) in own:
            raise InputError(f"tasks[{at}]", f"sets what the grid's axis `{axis}` varies; leave out one of the two")
    task = TaskSpec.read({key: value for key, value in entry.given().items() if key not in SuiteKeys.model_fields})
    return spec.model_copy(update={"task": task, "tasks": None, **own})
