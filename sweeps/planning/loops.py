"""The methods of a user's own loop."""

from typing import Any, cast

from ..catalog import Catalog, OptimizerInfo
from ..errors import InputError
from ..models import definition_of
from ..models.loop import GIVEN, OWN_OPTIMIZER, Call, Loop, LoopKeys
from ..plan import Method, Plan, Setting
from ..problem import Problem


class _CatalogOnTasks:
    """What an optimizer's name means depends on the task: to a command it is mere text."""

    def __init__(self, catalog: Catalog, loops: list[tuple[Loop, Call]]) -> None:
        self._catalog, self._calls = catalog, [call for _, call in loops]
        self._passes_on = any(not loop.makes_optimizers(call) for loop, call in loops)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._catalog, name)

    def optimizer(self, name: str, field: str) -> OptimizerInfo:
        if name == OWN_OPTIMIZER and (not self._calls or any("optimizer" in each.needs for each in self._calls)):
            raise InputError("optimizers", "is required" + ", since the task asks for `optimizer`" * bool(self._calls))
        if name != OWN_OPTIMIZER and not self._passes_on:
            return self._catalog.optimizer(name, field)
        if name != OWN_OPTIMIZER and not all("optimizer" in each.takes for each in self._calls):
            advice = "add a parameter `optimizer` or a placeholder {optimizer}, or leave `optimizers` out"
            raise InputError(field, f"the task never asks for its optimizer, so {name} would not be used; {advice}")
        shared = [each for each in self._calls[0].takes if all(each in call.takes for call in self._calls)]
        options = dict.fromkeys(each for each in shared if each not in GIVEN)
        return OptimizerInfo(name=name, reference=name, summary="", options=options, packs=False)


def catalog_on(settings: list[Setting], catalog: Catalog) -> Catalog:
    tasks = [setting.problem.task for setting in settings]
    loops = [(model, Call.of(task)) for task in tasks if isinstance(model := definition_of(task.model), Loop)]
    passing_on = sum(not loop.makes_optimizers(call) for loop, call in loops)
    if 0 < passing_on < len(tasks):
        raise InputError("tasks", "a task that makes its own optimizer cannot share a sweep with one that is given one")
    return cast(Catalog, _CatalogOnTasks(catalog, loops))


def makes_own_optimizer(problem: Problem, method: Method) -> bool:
    """Then the method's name and options are only passed on to the user's code."""
    loop = definition_of(problem.task.model)
    return isinstance(loop, Loop) and (
        method.optimizer == OWN_OPTIMIZER or not loop.makes_optimizers(Call.of(problem.task))
    )


def check_call(plan: Plan, method: Method) -> None:
    """That each run of the method will have all that its loop needs."""
    task = plan.problem_of(method).task
    if not isinstance(loop := definition_of(task.model), Loop):
        return
    call, is_made = Call.of(task), not makes_own_optimizer(plan.problem_of(method), method)
    passed_on = () if is_made else (*method.options, *method.space)
    for name in {*call.needs} - {*GIVEN, *LoopKeys.of(task).options, *passed_on}:
        raise InputError("task.options", f"the {loop.name} needs a value for `{name}`")
    if is_made and method.packs and "auto" in method.options.values():
        raise InputError(f"optimizers ({method.label})", "`auto` needs the task's data; in a function, give a number")
