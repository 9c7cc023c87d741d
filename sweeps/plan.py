"""A sweep with every name looked up and every default filled in."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, JsonValue

from .spec.sweep import Dimension, LrSchedule, Resources
from .spec.task import ModelKind, TaskSettings, kind_of
from .view import View

Options = dict[str, JsonValue]

# `lr: auto` usually ends near this many step sizes for each method.
AUTO_POINTS = 24


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class ResolvedTask(TaskSettings):
    data: str | None = None
    """A data set's hash, or the name of generated data."""
    validation_data: str | None = None
    validation_share: float = 0.0
    target: str | None = None
    classes: list[str] = []
    """Empty for regression."""
    features: list[str] = []
    categorical: list[str] = []

    @property
    def kind(self) -> ModelKind:
        return kind_of(self.model)


class Extent(Frozen):
    """How large a problem is, as far as planning needs to know."""

    rows: int
    validation_rows: int
    weights: int
    row_cost: int
    """Multiplications for one row, forwards."""
    packable: bool = True


class Problem(Frozen):
    """All that a run depends on but its optimizer and seed. Methods are compared within one problem."""

    task: ResolvedTask
    batch_size: int
    steps: int
    lr_schedule: LrSchedule
    precision: Literal["float64", "float32", "bfloat16"]
    extent: Extent

    @property
    def is_perceptron(self) -> bool:
        """Whether it is a plain MLP, whose packs need no `vmap`."""
        task = self.task
        return task.model == "mlp" and self.precision == "float32" and not (task.batch_norm or task.dropout)


class Setting(Frozen):
    """A problem, with what is said of it to the user."""

    problem: Problem
    axes: Options
    data: list[str]
    """The versions of the data, as a spec can name them."""
    summary: str
    notes: list[str]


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

    def problem_of(self, method: Method) -> Problem:
        return self.settings[method.setting].problem

    @property
    def is_adaptive(self) -> bool:
        return self.tuning is not None or any(method.auto for method in self.methods)

    @property
    def expected_runs(self) -> int:
        """Exact for a grid, and an estimate where step sizes are found by search."""
        points = sum(len(method.step_sizes) + AUTO_POINTS * method.auto for method in self.methods)
        trials = self.tuning.trials * len(self.tuning.seeds) * len(self.methods) if self.tuning else 0
        return points * len(self.seeds) + trials


def titled(label: str, axes: Options) -> str:
    return f"{label} ({describe_axes(axes)})" if axes else label


def describe_axes(axes: Options) -> str:
    """`feature_scale=10, batch_size=32`."""
    return ", ".join(f"{name.rpartition('.')[2]}={describe_value(value)}" for name, value in axes.items())


def describe_value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(describe_value, value[:6]))}{', …' * (len(value) > 6)}]"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.6g}" if isinstance(value, float) else str(value)
