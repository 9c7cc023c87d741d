"""What every engine offers.

`sweeps/planning/widths.py` says which engine trains a method, and how its runs are packed. The runner keeps one
`Engine` for each problem that it has met. For each pack, `PackTraining` calls `start`, then `train` and `evaluate` in
turn, and `close` at the end. One conformance suite holds every engine to a plain loop.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from ...optimizers import Rule
from ...sweeps.problem import Problem
from ...sweeps.protocol import PackedRun

CURVE_POINTS = 20
AT_START = "at_start."
"""Marks a score that belongs to the curve's first point, and is known only after the first step."""
# As in `torch.nn.utils.clip_grad_norm_`.
CLIP_EPSILON = 1e-6

Optimizer = Rule | Callable[..., Any]
"""A rule, a `torch.optim` class, or a function `(model, lr, **options)` that returns an instance of one."""
RunMetrics = dict[str, np.ndarray]
"""Each metric for each run. `train_loss` is NaN where a weight is not finite."""


def evaluation_steps(problem: Problem) -> list[int]:
    """Where curves get a point and divergence is looked for."""
    points = max(1, min(CURVE_POINTS, problem.steps // 10))
    return [problem.steps * point // points for point in range(1, points + 1)]


class DeviceSpoiled(Exception):
    """Nothing more can be trained in this process."""

    def __init__(self, cause: str, by_capture: bool = False) -> None:
        super().__init__(cause)
        self.by_capture = by_capture


class Trainer(ABC):
    """Some runs of one optimizer and seed, in step with each other. It owns their batches, step and state."""

    longest_chunk: int
    """The most steps to ask of `train` at once. Where a chunk ends changes no result."""
    first_chunk = 1
    """As many as surely take well under a second."""

    @abstractmethod
    def train(self, steps: int) -> None:
        """Take the next steps. A device may still be at them when this returns."""

    @abstractmethod
    def evaluate(self, for_curve: bool) -> Callable[[], RunMetrics]:
        """Start scoring the weights as they are now; for a curve, on a sample. The result waits for the scores."""

    @abstractmethod
    def keep(self, runs: np.ndarray) -> None:
        """Drop all other runs."""

    @abstractmethod
    def state(self) -> Any:
        """All that training has changed, to be pickled at once."""

    @abstractmethod
    def restore(self, state: Any) -> None:
        """Go on exactly as the trainer that gave `state` would have. This one is new, and keeps the same runs."""

    @abstractmethod
    def weights(self, run: int) -> dict[str, np.ndarray]:
        """Those of one run as they were last scored, under the names of the model's `state_dict`."""

    @property
    def is_busy(self) -> bool:
        """Whether its device has enough to do, or has yet to deliver scores."""
        return False

    @property
    def shares(self) -> dict[str, float] | None:
        """The share of the weights that each part of the optimizer trains, if it has parts."""
        return None

    def close(self) -> None:  # noqa: B027
        """Give back what it holds."""


class Engine(ABC):
    """A problem with its data loaded."""

    facts: dict[str, Any]
    """The fields of `Measures` that all runs share."""
    notes: list[str]
    """What the user should be told. It may grow."""
    most_at_once = 1
    """How many trainers are worth having open together."""
    may_capture = True
    """Whether it may record steps and replay them, if it can."""

    @abstractmethod
    def initial(self, seed: int) -> tuple[RunMetrics, RunMetrics]:
        """Before the first step: on all rows, and on the curve's sample."""

    @abstractmethod
    def start(self, problem: Problem, optimizer: Optimizer, runs: list[PackedRun], seed: int) -> Trainer:
        """`problem` is the engine's own, with any schedule, clipping and groups."""

    def recovers_from(self, error: BaseException) -> bool:
        """Whether it has changed its ways, so that starting again will help. May raise `DeviceSpoiled`."""
        return False

    def lacks_memory(self, error: BaseException) -> bool:
        """Whether the error may pass once other trainers have closed."""
        return False
