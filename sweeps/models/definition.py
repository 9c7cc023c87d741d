"""What planning must know of a model, without importing torch."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from ...optimizers.definition import summary_of
from ..catalog import Catalog
from ..errors import InputError, listing
from ..problem import Extent, Precision, Problem, ResolvedTask
from ..spec.recipe import RecipeKeys
from .keys import Keys

Inputs = Literal["none", "numbers", "images", "text"]

# Scoring this many multiplications after a run takes a few hundredths of a second.
CHEAP_TO_SCORE = 10**8
MAX_WEIGHTS = 2 * 10**9


@dataclass(frozen=True)
class Description:
    """A model on its data."""

    task: ResolvedTask
    extent: Extent
    metrics: dict[str, bool]
    """What its runs record, and whether higher is better."""
    summary: str
    notes: list[str] = field(default_factory=list)
    data: list[str] = field(default_factory=list)
    """The versions of the data, as a spec can name them."""
    batch_size: int | None = None
    """In place of the model's default."""
    digest: str | None = None
    """Of data that the service does not store, to tell when it has changed."""


class Model(ABC):
    """A subclass's docstring is its summary."""

    name: ClassVar[str]
    keys: ClassVar[type[Keys]] = Keys
    inputs: ClassVar[Inputs] = "none"
    steps: ClassVar[int] = 1000
    batch_size: ClassVar[int] = 32
    seeds: ClassVar[int] = 3
    recipe: ClassVar[RecipeKeys] = RecipeKeys()
    """Defaults for the schedule, clipping and groups."""
    within: ClassVar[float | None] = None
    """The default, where a tenth of the way to a trivial model would make nearly every step size good."""
    checks_groups: ClassVar[bool] = False
    """Whether `check` matches the groups to its weights' names, which else takes a trial."""
    is_linear: ClassVar[bool] = False
    """Whether the SIMD engine trains it, in float64."""
    gpu_precision: ClassVar[Precision | None] = None
    """The default on a GPU, where that is not float32."""
    checks_at_submission: ClassVar[bool] = False
    """Whether it can fail for reasons that only a trial shows."""

    @property
    def summary(self) -> str:
        return summary_of(self).removesuffix(".")

    @abstractmethod
    def describe(self, name: str, keys: Any, catalog: Catalog) -> Description:
        """`name` is the model's, as the spec has it. Raises `InputError` if it cannot be trained so."""

    def check(self, problem: Problem) -> None:  # noqa: B027
        """Raises `InputError` for a batch size or recipe that this model cannot take."""

    def is_repeatable(self, task: ResolvedTask) -> bool:
        """Whether the resolved task says all that a run depends on, so that runs may be reused."""
        return True

    def scored_rows(self, problem: Problem) -> int:
        """How many training rows give the final training metrics: all, unless that would slow a run by over 2%."""
        extent = problem.extent
        return extent.rows if extent.rows * extent.row_cost <= CHEAP_TO_SCORE else sampled_rows(problem)


def check_weights(extent: Extent) -> None:
    if extent.weights > MAX_WEIGHTS:
        raise InputError("task", f"the model would have {extent.weights:,} weights; the limit is {MAX_WEIGHTS:,}")


def sampled_rows(problem: Problem) -> int:
    return min(problem.extent.rows, max(256, problem.steps * problem.batch_size // 20))


def rows_in_words(extent: Extent) -> str:
    held_out = {"validation": extent.validation_rows, "test": extent.test_rows}
    counts = [f"{extent.rows:,} training", *(f"{rows:,} {name}" for name, rows in held_out.items() if rows)]
    return f"{listing(counts)} rows"
