"""What the engine needs from a model and its data."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakValueDictionary

import numpy as np

from ..optimizers import Rule

if TYPE_CHECKING:  # The GPU benchmark runs this module where pydantic is not installed.
    from ..sweeps.protocol import Metrics, PackedRun

CURVE_POINTS = 20

_in_use: WeakValueDictionary[str, Any] = WeakValueDictionary()


def shared(key: str, load: Callable[[], Any]) -> Any:
    """Problems that differ only in steps, batch size or precision share their data, while any of them is loaded."""
    loaded = _in_use[key] = _in_use.get(key) or load()
    return loaded


class Trainer(Protocol):
    """Some runs of one optimizer and seed, in step with each other."""

    def train(self, batches: np.ndarray, lr_factors: np.ndarray, steps_done: int) -> None:
        """One step for each row of `batches`."""

    def evaluate(self, for_curve: bool) -> dict[str, np.ndarray]:
        """Each metric for each run; for a curve, on a sample. `train_loss` is NaN where a weight is not finite."""

    def keep(self, runs: np.ndarray) -> None:
        """Drop all other runs."""

    def state(self) -> Any: ...

    def restore(self, state: Any) -> None: ...


class Workload(Protocol):
    """A problem with its data loaded."""

    rows: int
    constant: Metrics
    scale_spread: float | None

    def trainer(self, optimizer: Rule | type, runs: list[PackedRun], seed: int) -> Trainer: ...
