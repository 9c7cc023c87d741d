"""A sweep as the user writes it."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Discriminator, Field, JsonValue, Tag, model_validator

from .fields import (
    Count,
    Distinct,
    Document,
    Name,
    Number,
    OneOrMany,
    Positive,
    Real,
    Seed,
    Word,
    as_number,
    shorthand,
    word,
)
from .recipe import RecipeKeys
from .task import TaskSpec

MAX_POINTS = 10_000


def step_size_at(decade: float) -> float:
    """10^decade, rounded so that every grid through this point gives the same number, and shares its runs."""
    return float(f"{10 ** round(decade, 10):.15g}")


class LogRange(Document):
    min: Positive
    max: Positive
    points: Annotated[int, Field(ge=2, le=MAX_POINTS), Number] | None = None
    """Two a decade unless given."""

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.min >= self.max:
            raise ValueError(f"min ({self.min:g}) must be below max ({self.max:g})")
        return self

    def values(self) -> list[float]:
        low, high = math.log10(self.min), math.log10(self.max)
        inner = np.linspace(low, high, self.points or max(2, round(2 * (high - low)) + 1))[1:-1]
        return sorted({self.min, *(step_size_at(float(decade)) for decade in inner), self.max})


def _shape(value: Any) -> str:
    if isinstance(value, dict | Document):
        return "<mapping>"
    if isinstance(value, list | tuple):
        return "<list>"
    return "<word>" if isinstance(as_number(value), str) else "<number>"


StepSizes = Annotated[
    Annotated[Literal["auto"], Word, Tag("<word>")]
    | Annotated[LogRange, Tag("<mapping>")]
    | Annotated[list[Positive], Field(min_length=1, max_length=MAX_POINTS), Distinct, Tag("<list>")]
    | Annotated[Positive, Tag("<number>")],
    Discriminator(_shape),
]
Seeds = Annotated[
    Annotated[list[Seed], Field(min_length=1, max_length=MAX_POINTS), Distinct, Tag("<list>")]
    | Annotated[int, Field(ge=1, le=MAX_POINTS), Number, Tag("<number>")],
    Discriminator(lambda value: "<list>" if isinstance(value, list) else "<number>"),
]
BatchSize = Annotated[
    Annotated[Literal["full"], Word, Tag("<word>")] | Annotated[Count, Tag("<number>")],
    Discriminator(lambda value: "<word>" if _shape(value) == "<word>" else "<number>"),
]


def step_sizes_of(lr: Any) -> list[float]:
    """The step sizes written out; none for `auto`."""
    if isinstance(lr, LogRange):
        return lr.values()
    return [] if lr == "auto" else sorted(lr) if isinstance(lr, list) else [lr]


def seeds_of(seeds: int | list[int]) -> list[int]:
    return list(range(seeds)) if isinstance(seeds, int) else seeds


class _Optimizer(Document):
    name: Name
    label: Name | None = None
    """Tells two settings of one optimizer apart."""
    lr: StepSizes | None = None
    """Wins over the sweep's `lr`."""


class MethodSpec(RecipeKeys, _Optimizer):
    """An optimizer. Keys of the recipe win over the sweep's, and any further key is one of its options."""

    model_config = ConfigDict(extra="allow")


Methods = Annotated[list[Annotated[MethodSpec, shorthand("name", MethodSpec)]], Field(max_length=100), OneOrMany]


class SearchRange(Document):
    min: Real
    max: Real
    log: bool | None = None
    """True unless given, where the range is positive and spans two decades or more."""

    @property
    def is_log(self) -> bool:
        return (0 < 100 * self.min <= self.max) if self.log is None else self.log

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.min >= self.max or (self.log and self.min <= 0):
            raise ValueError("min must be below max, and above 0 on a log scale")
        return self


Choices = Annotated[list[JsonValue], Field(min_length=1, max_length=MAX_POINTS), OneOrMany, Distinct]
Dimension = Annotated[
    Annotated[SearchRange, Tag("<mapping>")] | Annotated[Choices, Tag("<list>")],
    Discriminator(lambda value: "<mapping>" if _shape(value) == "<mapping>" else "<list>"),
    # A range would also pass for a single choice, which the schema's `oneOf` forbids.
    Field(json_schema_extra=lambda schema: schema.update(anyOf=schema.pop("oneOf"))),
]


class Search(Document):
    kind: Annotated[Literal["optuna"], Word] = "optuna"
    trials: Annotated[int, Field(ge=2, le=2000), Number]
    """The budget of each method."""
    space: Annotated[dict[str, Dimension], Field(max_length=32)] = {}
    """For `lr` or any option: a range or a list of choices."""


class Resources(Document):
    """What one worker needs."""

    cpu: Annotated[int, Field(ge=1, le=1024), Number] = 1
    gpu: Annotated[float, Field(ge=0, le=64, multiple_of=0.0001), Number] = 0.0
    """1 for a whole GPU, or a share of one. A function or command may have several."""

    def __str__(self) -> str:
        return f"{self.cpu} CPU" + (f" and {self.gpu:g} GPU" if self.gpu else "")


MetricName = Annotated[Name, BeforeValidator(word)]


class SuiteKeys(Document):
    """Each but `name` wins over the sweep's."""

    name: Name | None = None
    """What the results call it; by default its model and data."""
    steps: Count | None = None
    epochs: Annotated[float, Field(gt=0, le=10**9), Number] | None = None
    batch_size: BatchSize | None = None
    metric: MetricName | None = None


class SuiteTask(SuiteKeys, TaskSpec):
    """One task of a suite."""

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if self.steps and self.epochs:
            raise ValueError("give steps or epochs, not both")
        return self


Suite = Annotated[list[Annotated[SuiteTask, shorthand("model", SuiteTask)]], Field(min_length=1, max_length=64)]


class _Subject(Document):
    """A base of its own only so that these keys are written before the recipe's."""

    name: Name | None = None
    task: Annotated[TaskSpec, shorthand("model", TaskSpec)] | None = None
    tasks: Suite | None = None
    """In place of `task`: a suite, on each of whose tasks every method is swept."""
    optimizers: Annotated[Methods, Field(min_length=1)] = [MethodSpec(name="own")]
    """A function or command that makes its own optimizer needs none."""
    lr: StepSizes = "auto"
    """`auto`, a log-spaced range, a list or a number."""
    seeds: Seeds | None = None
    """A count, meaning 0 to n-1, or a list."""


class Spec(RecipeKeys, _Subject):
    """A sweep. Only `task` (or `tasks`) and `optimizers` are required."""

    model_config = ConfigDict(json_schema_extra={"oneOf": [{"required": ["task"]}, {"required": ["tasks"]}]})

    batch_size: BatchSize | None = None
    grid: Annotated[dict[str, Choices], Field(max_length=8)] = {}
    """Further axes: `task.*`, `optimizer.*`, `batch_size` or a key of the recipe, each with a list of values."""
    search: Search | None = None
    """Tune each method's options before its step-size curve is drawn."""
    metric: MetricName | None = None
    """`val_loss` where there is validation data, else `train_loss`."""
    tolerance: Annotated[float, Field(ge=0, le=1), Number] = 0.1
    """How far above the best score the target lies, as a share of the way to a trivial model's."""
    within: Annotated[float, Field(ge=0, le=100), Number] | None = None
    """In place of `tolerance`: good is within this share of the best score."""
    target: Real | None = None
    """The score that counts as good, in place of `tolerance`."""
    aggregate: Annotated[Literal["mean", "median"], Word] = "mean"
    precision: Annotated[Literal["float64", "float32", "bfloat16"], Word] | None = None
    """`float64` for linear models; `float32` or `bfloat16` for networks."""
    compile: bool | None = None
    """Whether a GPU trains through `torch.compile`. By default, where the sweep is long enough to repay it."""
    resources: Resources | None = None
    """One CPU for each worker unless given; networks also take a GPU if there is one and it is worth the wait."""
    priority: Annotated[int, Field(ge=-100, le=100), Number] = 0
    """Higher goes first."""
    reuse: bool = True
    """Take identical runs from earlier sweeps instead of training them again."""
    keep_weights: Annotated[Literal["best"], Word] | None = None
    """`best` keeps the weights of each method's best run."""
    stall_seconds: Positive | None = None
    """How long one step or load may take before its worker is replaced; by default `STEPSWEEP_STALL_SECONDS`."""

    @model_validator(mode="after")
    def _has_one_subject(self) -> Self:
        if self.task and self.tasks:
            raise ValueError("give task or tasks, not both")
        if not (self.task or self.tasks):
            raise ValueError("task: is required")
        if len(self.tasks or ()) > 1 and self.target is not None:
            raise ValueError("one `target` cannot suit several tasks; use `tolerance` or `within`")
        return self


class Extension(Document):
    """What to add to a sweep."""

    seeds: Seeds | None = None
    """The new count, or a list to add."""
    lr: StepSizes | None = None
    """Step sizes to add to every method, or `auto` to search on from those there are."""
    optimizers: Methods = []
