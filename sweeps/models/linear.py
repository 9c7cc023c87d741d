"""Least squares, and what all linear models share."""

from typing import Any

from ..problem import Extent, Problem, ResolvedTask
from ..spec.recipe import grouped
from .definition import Model
from .keys import NumberKeys
from .layout import Layout
from .supervised import Supervised


class LinearKeys(NumberKeys):
    intercept: bool = True
    """Add a column of ones."""
    gradient_norm: bool = False
    """Also record `train_gradient_norm`: the full gradient's squared norm, with `feature_scale` undone."""


def parameter_names(has_intercept: bool) -> list[str]:
    return ["linear.weight", "linear.bias"][: 1 + has_intercept]


class LinearModel(Model):
    is_linear, checks_groups = True, True

    def check(self, problem: Problem) -> None:
        grouped(parameter_names(self.inputs != "none" and LinearKeys.of(problem.task).intercept), problem.groups)

    def scored_rows(self, problem: Problem) -> int:
        return problem.extent.rows


class Linear(LinearModel, Supervised):
    """Least squares."""

    name = "linear"
    keys, inputs, objective = LinearKeys, "numbers", "regression"
    steps, batch_size, seeds = 5000, 10, 5

    def size(self, keys: LinearKeys, layout: Layout, rows: int) -> dict[str, Any]:
        outputs, nonzeros = len(layout.classes) if len(layout.classes) > 2 else 1, layout.features[0].nonzeros
        used = 1 + nonzeros // rows if nonzeros else layout.width
        return {"weights": (layout.width + keys.intercept) * outputs, "row_cost": used * outputs}

    def metrics(self, task: ResolvedTask, extent: Extent) -> dict[str, bool]:
        return super().metrics(task, extent) | (
            {"train_gradient_norm": False} if LinearKeys.of(task).gradient_norm else {}
        )


MODEL = Linear()
