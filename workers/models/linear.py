"""Linear models. The SIMD engine reads their objective; torch is imported only for an optimizer that needs it."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from ...sweeps.models.linear import LinearKeys
from ...sweeps.problem import ResolvedTask
from ..data.splits import Fetch, load_data
from ..engines.simd.objective import Objective
from ..task import BuiltInTask, Metric


@dataclass(frozen=True, kw_only=True)
class LinearTask(BuiltInTask):
    objective: Objective


def build(task: ResolvedTask, fetch: Fetch, device: str) -> LinearTask:
    data, keys = load_data(task, fetch), LinearKeys.of(task)
    loss = "squared" if not data.classes else "logistic" if data.classes == 2 else "softmax"
    objective = Objective(data, loss, keys.intercept)
    of_weights = {"train_gradient_norm": lambda model: objective.unscaled_gradient_norm(model.coefficients())}
    return linear_task(
        objective,
        constant=data.constant_metrics(),
        scale_spread=data.scale_spread,
        of_weights=of_weights if keys.gradient_norm else {},
    )


def linear_task(objective: Objective, **facts: Any) -> LinearTask:
    def in_torch(name: str) -> Any:
        return lambda *arguments: getattr(import_module(".linear_in_torch", __package__), name)(objective, *arguments)

    splits = objective.splits
    return LinearTask(
        in_torch("LinearModule"),
        tuple(splits["train"]),
        in_torch("loss"),
        tuple(splits["val"]) if "val" in splits else None,
        {"accuracy": Metric(in_torch("accuracy"))} if objective.classes else {},
        test=tuple(splits["test"]) if "test" in splits else None,
        objective=objective,
        **facts,
    )
