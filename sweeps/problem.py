"""What a run trains on, and how, with every name looked up."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue

from .spec.recipe import Group, LrSchedule

Options = dict[str, JsonValue]
Precision = Literal["float64", "float32", "bfloat16"]
SPLIT_NAMES = {"train": "training", "val": "validation", "test": "test"}


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class ResolvedTask(Frozen):
    """Any further field is one of the model's own keys."""

    model_config = ConfigDict(extra="allow")

    model: str
    """A built-in model's name, or a plug-in's `module:attribute`."""
    data: str | None = None
    """A stored table, or the name of generated data."""
    validation_data: str | None = None
    validation_share: float = 0.0
    test_data: str | None = None
    test_share: float = 0.0
    data_seed: int = 0
    train_rows: int | None = None
    validation_rows: int | None = None
    standardize: bool = False
    feature_scale: float = 0.0
    label_after_scaling: bool = False
    target: str | None = None
    classes: list[str] = []
    """Empty for regression."""
    features: list[str] = []
    categorical: list[str] = []

    @property
    def tables(self) -> list[str]:
        return [each for each in (self.data, self.validation_data, self.test_data) if each]


class Extent(Frozen):
    """How large a problem is, as far as planning needs to know."""

    rows: int
    validation_rows: int
    weights: int
    row_cost: int
    """Multiplications for one row, forwards."""
    test_rows: int = 0
    epoch_rows: int | None = None
    """Where an epoch is not all rows: a sampler's draws, or 0 for a stream with no known end."""
    packable: bool = True
    """Whether several runs can be stacked into one model."""
    is_perceptron: bool = False
    """Whether it is a plain MLP, whose stacks need no `vmap`."""


class Recipe(Frozen):
    """How each step is taken. Methods whose recipes differ still meet on one problem."""

    lr_schedule: LrSchedule = LrSchedule()
    clip_norm: float | None = None
    micro_batch_size: int | None = None
    groups: list[Group] = []


class Problem(Recipe):
    """All that a run depends on but its optimizer and seed."""

    task: ResolvedTask
    batch_size: int
    steps: int
    precision: Precision
    extent: Extent
    gpu_precision: Precision | None = None
    """In place of `precision`, on a GPU that has this type."""
    compiles: bool = False
    """Whether a GPU trains it through `torch.compile`."""

    @property
    def step_cost(self) -> int:
        return self.extent.row_cost * self.batch_size
