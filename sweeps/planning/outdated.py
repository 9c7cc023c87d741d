"""Runs that an earlier release may have got wrong. They are trained again before any new run joins them."""

from ..models import PLUGIN, definition_of
from ..plan import EDITION, Plan
from .packs import is_plugin


def outdated_methods(plan: Plan) -> list[int]:
    """In 0.1.0: Muon, plug-ins, and Adafactor on a linear model, whose intercept was then part of its matrix."""
    if plan.edition == EDITION:
        return []
    return [
        at
        for at, method in enumerate(plan.methods)
        for model in [definition_of(plan.problem_of(method).task.model)]
        if model is PLUGIN
        or is_plugin(method.optimizer)
        or method.optimizer == "torch.optim:Muon"
        or (method.optimizer == "torch.optim:Adafactor" and model.is_linear)
    ]
