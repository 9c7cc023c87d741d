"""A few steps of whatever could fail, so that an error shows once, at submission."""

from collections.abc import Callable, Iterator
from pathlib import Path

from ...optimizers import RULES
from ...sweeps.models import PLUGIN, definition_of
from ...sweeps.models.loop import Loop
from ...sweeps.plan import Method, Plan
from ...sweeps.planning.loops import check_call
from ...sweeps.problem import Problem
from ...workers.data.known import GENERATED
from ...workers.plugins.inspector import Inspector

# Beyond these, a fault shows when a worker meets it.
MOST_TRIALS_OF_METHOD, MOST_WEIGHTS_TRIED = 8, 3 * 10**8

# Trying an encoder takes as long as loading it, so one that has passed is not tried again by this process.
_passed: set[str] = set()


def try_out(
    plan: Plan, methods: list[Method], inspector_for: Callable[[bool], Inspector], path_of: Callable[[str], Path]
) -> Plan:
    """Returns the plan with what the trials had to say. `inspector_for` is told whether the task is a plug-in."""
    for method in methods:
        check_call(plan, method)
    for method, problem in _distinct(plan, methods):
        model, is_built_in_rule = definition_of(problem.task.model), method.optimizer in RULES
        if isinstance(model, Loop):  # It cannot be asked for only a few steps.
            continue
        own_keys = repr([problem.task.model_extra, problem.precision])
        tries_model = model.checks_at_submission and own_keys not in _passed
        has_names_to_match = bool(problem.groups) and not model.checks_groups
        if is_built_in_rule and not (tries_model or has_names_to_match):
            continue
        needs_model = tries_model or has_names_to_match or model is PLUGIN or method.optimizer == "torch.optim:Muon"
        tables = {name: str(path_of(name)) for name in problem.task.tables if name not in GENERATED}
        if model is PLUGIN or problem.extent.weights <= MOST_WEIGHTS_TRIED:
            field = "task" if is_built_in_rule and tries_model else f"optimizers ({method.label})"
            inspector_for(model is PLUGIN).call(field, "try_method", method, problem, tables, needs_model)
        if tries_model and model.is_repeatable(problem.task):
            _passed.add(own_keys)
    settings = list(plan.settings)
    for at, setting in enumerate(plan.settings[:MOST_TRIALS_OF_METHOD]):
        if definition_of(setting.problem.task.model) is PLUGIN:
            notes = setting.notes + inspector_for(True).call("task", "scoring_notes", setting.problem)
            settings[at] = setting.model_copy(update={"notes": list(dict.fromkeys(notes))})
    return plan.model_copy(update={"settings": settings})


def _distinct(plan: Plan, methods: list[Method]) -> Iterator[tuple[Method, Problem]]:
    """Each method once, and again for each other model that its groups must match or that must itself be tried."""
    seen: dict[str, set[str]] = {}
    for method in methods:
        problem, own = plan.problem_of(method), seen.setdefault(method.label, set())
        depends_on_model = problem.groups or definition_of(problem.task.model).checks_at_submission
        key = (
            repr([problem.task.model, problem.task.model_extra, problem.groups])
            if depends_on_model
            else problem.task.model
        )
        if key not in own and len(own) < MOST_TRIALS_OF_METHOD:
            own.add(key)
            yield method, problem
