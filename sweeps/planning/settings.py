"""A plan's settings: one for each task, batch size and number of steps that some method has."""

from collections import Counter

from ..plan import Method, Setting
from ..problem import Options, Problem
from .axes import BUDGET_KEYS


class SettingList:
    def __init__(self, tasks: list[Setting], earlier: list[Setting]) -> None:
        """`tasks` may hold any budget. `earlier` are the settings of a plan that is extended, and keep their places."""
        self.tasks = list({_task_point(each): each for each in tasks}.values())
        self._settings = list(earlier)
        self._places = {(_task_point(each), each.problem.steps): at for at, each in enumerate(earlier)}

    def place(self, task: Setting, problem: Problem, axes: Options) -> tuple[int, Setting]:
        """The setting that `problem` belongs to. `axes` may name its budget."""
        at = self._places.setdefault((_task_point(task), problem.steps), len(self._settings))
        if at == len(self._settings):
            budget = {name: value for name, value in axes.items() if name in BUDGET_KEYS}
            self._settings.append(task.model_copy(update={"problem": problem, "axes": _task_axes(task) | budget}))
        return at, self._settings[at]

    def named(self, methods: list[Method]) -> tuple[list[Setting], list[Method]]:
        """Where methods have budgets of their own, `steps` tells the settings apart as if it were an axis."""
        budgets = Counter(map(_task_point, self._settings))
        settings = [
            each.model_copy(update={"axes": each.axes | {"steps": each.problem.steps}})
            if max(budgets.values()) > 1 and not each.axes.keys() & BUDGET_KEYS
            else each
            for each in self._settings
        ]
        return settings, [each.model_copy(update={"axes": settings[each.setting].axes | each.axes}) for each in methods]


def _task_axes(setting: Setting) -> Options:
    return {name: value for name, value in setting.axes.items() if name not in BUDGET_KEYS}


def _task_point(setting: Setting) -> str:
    return repr(_task_axes(setting))
