"""Rough times, for the two choices that hang on a sweep's length. Both follow from the plan alone."""

from collections.abc import Iterator

from ..models import PLUGIN, definition_of
from ..models.loop import Loop
from ..plan import Method, Plan
from ..problem import Problem

GPU_WORKER_START_SECONDS = 8
# `torch.compile` takes most of a minute, and saves about a third of each step.
SECONDS_THAT_REPAY_COMPILING = 150
# Forwards and backwards, a step takes three times the multiplications that `step_cost` counts.
_CORE_RATE, _GPU_RATE = 15e9 / 3, 50e12 / 3


def wants_gpu(plan: Plan) -> bool:
    """Unless two cores would finish before a GPU worker has started. What users' code costs is not known."""
    seconds = 0.0
    for method, problem, steps in _networks(plan):
        if (model := definition_of(problem.task.model)) is PLUGIN or isinstance(model, Loop):
            return True
        overhead = 25e-6 if method.packs and problem.extent.is_perceptron else 500e-6
        seconds += steps * (overhead + problem.step_cost / _CORE_RATE)
    return seconds / 2 > GPU_WORKER_START_SECONDS


def settings_worth_compiling(plan: Plan) -> set[int]:
    seconds = dict.fromkeys(range(len(plan.settings)), 0.0)
    for method, problem, steps in _networks(plan):
        seconds[method.setting] += steps * max(200e-6, problem.step_cost / _GPU_RATE)
    return {setting for setting, total in seconds.items() if total > SECONDS_THAT_REPAY_COMPILING}


def _networks(plan: Plan) -> Iterator[tuple[Method, Problem, int]]:
    """Each method that could use a GPU, with the steps of all its runs."""
    for method in plan.methods:
        problem = plan.settings[method.setting].problem
        if not definition_of(problem.task.model).is_linear:
            yield method, problem, plan.expected_runs_of(method) * problem.steps
