"""Runs that an earlier release may have got wrong. They are trained again before any new run joins them."""

from ..models import PLUGIN, definition_of
from ..models.definition import sampled_rows
from ..plan import EDITION, Method, Plan
from ..problem import Problem
from .packs import is_plugin


def outdated_methods(plan: Plan) -> list[int]:
    if plan.edition == EDITION:
        return []
    return [at for at, method in enumerate(plan.methods) if _differed_in_first_release(method, plan.problem_of(method))]


def _differed_in_first_release(method: Method, problem: Problem) -> bool:
    model = definition_of(problem.task.model)
    if model is PLUGIN or is_plugin(method.optimizer) or method.optimizer == "torch.optim:Muon":
        return True
    if model.is_linear:  # The intercept was part of the matrix.
        return method.optimizer == "torch.optim:Adafactor"
    return model.scored_rows(problem) != sampled_rows(problem)
