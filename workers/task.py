"""A model with its data and loss: what a user's function returns, and what each built-in model's builder returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # Workers that train linear models never import torch.
    from torch import Tensor, nn

    from ..sweeps.models.parametrization import Family

Examples = Any
"""Tensors or arrays with one row for each example, a `Dataset`, a `DataLoader` or a stream (`IterableDataset`)."""


@dataclass(frozen=True)
class Metric:
    function: Callable[[Any, Any], Tensor | float]
    """From a split's outputs and targets to one number."""
    higher_is_better: bool = True


@dataclass(frozen=True)
class Task:
    model: Callable[[], nn.Module]
    """Makes a new model. It is called after `torch.manual_seed(seed)`."""
    train: Examples
    loss: Callable[[Any, Any], Any] | None = None
    """From a batch's outputs and targets to their mean loss. If it is a module, its weights are trained too."""
    validation: Examples | None = None
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    """Each is recorded as `train_NAME`, `val_NAME` and `test_NAME`."""
    _: KW_ONLY
    batch_loss: Callable[[Any, Any], Any] | None = None
    """In place of `loss`: from the model and a batch to the mean loss, or to `(loss, count)` if not over rows."""
    test: Examples | None = None
    """Scored at the end, and never used to choose anything."""
    collate: Callable[[list[Any]], Any] | None = None
    """Makes a batch of a list of examples, where no `DataLoader` says how."""
    baseline: Mapping[str, float] | None = None
    """What a trivial model scores, such as `{"val_loss": 3.3}`."""

    def __post_init__(self) -> None:
        if hasattr(self.model, "parameters") and not isinstance(self.model, type):
            raise TypeError("model must make a new module for each run: pass `lambda: MyModel(...)`")
        if (self.loss is None) == (self.batch_loss is None):
            raise TypeError("give either loss(outputs, target) or batch_loss(model, batch)")
        for name, metric in self.metrics.items():
            if not isinstance(metric, Metric):
                raise TypeError(f"the metric {name!r} must be a Metric(function, higher_is_better=...)")
            if name == "loss" or name != name.lower() or not name.isidentifier():
                raise ValueError(f"a metric needs a lower-case name other than 'loss', not {name!r}")
        for name in (self.baseline or {}).keys() - self.recorded.keys():
            raise ValueError(f"the baseline names {name!r}, and the task records {', '.join(self.recorded)}")

    @property
    def splits(self) -> dict[str, Examples]:
        every = {"train": self.train, "val": self.validation, "test": self.test}
        return {name: examples for name, examples in every.items() if examples is not None}

    @property
    def recorded(self) -> dict[str, bool]:
        """Each metric of each split, and whether higher is better."""
        names = {"loss": False} | {name: metric.higher_is_better for name, metric in self.metrics.items()}
        return {f"{split}_{name}": higher for split in self.splits for name, higher in names.items()}


@dataclass(frozen=True, kw_only=True)
class BuiltInTask(Task):
    """Its loss and metrics are means over rows, and it knows what a user's task has to be probed for."""

    constant: Mapping[str, float | None] = field(default_factory=dict)
    """What the best constant prediction scores."""
    scale_spread: float | None = None
    of_weights: Mapping[str, Callable[[Any], float]] = field(default_factory=dict)
    """Metrics of the model itself."""
    of_loss: Mapping[str, Callable[[Tensor], Tensor]] = field(default_factory=dict)
    """Metrics that follow from a whole split's loss."""
    lr_scales: Callable[[Family], Mapping[str, float]] | None = None
    """Under μP: what multiplies each weight's step size, by its name; 1 for those left out."""
    notes: tuple[str, ...] = ()

    @property
    def facts(self) -> dict[str, Any]:
        """As in a run's measures."""
        return {"constant": dict(self.constant)} | ({"scale_spread": self.scale_spread} if self.scale_spread else {})
