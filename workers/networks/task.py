"""What a user's function returns to have their own model swept."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn
from torch.utils.data import Dataset

Examples = Sequence[Tensor] | Dataset
"""Tensors with one row for each example, or a map-style `Dataset` of tuples: the inputs, then the target."""


@dataclass(frozen=True)
class Metric:
    function: Callable[[Any, Tensor], Tensor | float]
    """From a split's outputs and targets to one number."""
    higher_is_better: bool = True


@dataclass(frozen=True)
class Task:
    model: Callable[[], nn.Module]
    """Makes a new model. It is called after `torch.manual_seed(seed)`."""
    train: Examples
    loss: Callable[[Any, Tensor], Tensor]
    """From a batch's outputs and targets to their mean loss."""
    validation: Examples | None = None
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    """Each is recorded as `train_NAME` and `val_NAME`."""

    def __post_init__(self) -> None:
        if isinstance(self.model, nn.Module):
            raise TypeError("model must make a new module for each run: pass `lambda: MyModel(...)`")
        for name, metric in self.metrics.items():
            if not isinstance(metric, Metric):
                raise TypeError(f"the metric {name!r} must be a Metric(function, higher_is_better=...)")
            if name == "loss" or name != name.lower() or not name.isidentifier():
                raise ValueError(f"a metric needs a lower-case name other than 'loss', not {name!r}")
