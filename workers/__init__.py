"""Data, models, the engines that train them, and the Ray Tune pool that runs those."""

from .task import Metric, Task

__all__ = ["Metric", "Task"]
