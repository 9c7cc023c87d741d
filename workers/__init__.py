"""Data, models, the training engine, and the Ray Tune pool that runs it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .networks.task import Metric, Task

__all__ = ["Metric", "Task"]


def __getattr__(name: str) -> Any:
    # Workers that train linear models never import torch.
    if name in __all__:
        return getattr(import_module(".networks.task", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
