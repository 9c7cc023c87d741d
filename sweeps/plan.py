"""A sweep with every name looked up and every default filled in."""

from typing import Any

from .models import IMPORTED
from .problem import Frozen, Options, Problem, Recipe
from .spec.sweep import Dimension, Resources
from .view import View

# `lr: auto` usually ends near this many step sizes for each method.
AUTO_POINTS = 24
# Rises with each release that mends how some runs are trained or scored; see `planning/outdated.py`.
EDITION = 2


class Setting(Frozen):
    """A task at one batch size and budget, with what is said of it to the user. Its methods share a target."""

    problem: Problem
    """That of its first method."""
    axes: Options
    data: list[str]
    """The versions of the data, as a spec can name them."""
    summary: str
    notes: list[str]
    digest: str | None = None
    """Of a plug-in's data, as it was at submission."""
    view: Options = {}
    """In a suite, what differs from the plan's view here: `metric` or `within`."""


class Method(Frozen):
    """An optimizer with its options, at one point of the further axes."""

    label: str
    optimizer: str
    """A built-in rule's name, or `module:attribute`."""
    packs: bool
    options: Options
    axes: Options
    setting: int
    step_sizes: list[float]
    auto: bool
    space: dict[str, Dimension] = {}
    recipe: Recipe | None = None
    """Where it differs from the setting's."""

    @property
    def title(self) -> str:
        return titled(self.label, self.axes)


class Tuning(Frozen):
    trials: int
    seeds: list[int]


class Plan(Frozen):
    name: str
    settings: list[Setting]
    methods: list[Method]
    seeds: list[int]
    metrics: dict[str, bool]
    """Each recorded metric, and whether higher is better."""
    view: View
    tuning: Tuning | None
    resources: Resources | None
    reuse: bool
    plugins: str | None
    """The hash of the plug-in code, as it was at submission."""
    stall_seconds: float | None = None
    keeps_weights: bool = False
    edition: int = 1
    without_graphs: str | None = None
    """Why CUDA graphs are no longer tried: capturing one cost a worker."""

    def problem_of(self, method: Method) -> Problem:
        problem = self.settings[method.setting].problem
        return problem.model_copy(update=dict(method.recipe)) if method.recipe else problem

    @property
    def is_imported(self) -> bool:
        return self.settings[0].problem.task.model == IMPORTED.name

    @property
    def is_adaptive(self) -> bool:
        return self.tuning is not None or any(method.auto for method in self.methods)

    @property
    def expected_runs(self) -> int:
        """Exact for a grid, and an estimate where step sizes are found by search."""
        return sum(map(self.expected_runs_of, self.methods))

    def expected_runs_of(self, method: Method) -> int:
        trials = self.tuning.trials * len(self.tuning.seeds) if self.tuning else 0
        return (len(method.step_sizes) + AUTO_POINTS * method.auto) * len(self.seeds) + trials


def titled(label: str, axes: Options) -> str:
    return f"{label} ({describe_axes(axes)})" if axes else label


def describe_axes(axes: Options) -> str:
    """`feature_scale=10, batch_size=32`."""
    return ", ".join(f"{name.rpartition('.')[2]}={describe_value(value)}" for name, value in axes.items())


def describe_value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(describe_value, value[:6]))}{', …' * (len(value) > 6)}]"
    if isinstance(value, dict):
        return " ".join(
            str(each) if key in ("kind", "match") else f"{key}={describe_value(each)}" for key, each in value.items()
        )
    if value is None:
        return "none"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.6g}" if isinstance(value, float) else str(value)
