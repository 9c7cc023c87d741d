"""The gradient's norm, and the update's size against the weights', in the first step and along the curve."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor

from ....sweeps.models import definition_of
from ....sweeps.problem import Problem
from ..interface import AT_START, evaluation_steps
from .stacks import Single
from .step import gradients_of, total_norm

NORMS = ("gradient_norm", "update_ratio")
# Measuring costs up to one step of a small model, and as much as this many multiplications for each weight.
_STEPS_BETWEEN_AT_MOST, _COST_FOR_EACH_WEIGHT = 100, 100


def measured_steps(problem: Problem) -> set[int]:
    """Counted from 0: the first, and the last before each point of the curve, or before as many as cost about 1%."""
    points, share = evaluation_steps(problem), _COST_FOR_EACH_WEIGHT * problem.extent.weights / problem.step_cost
    every = math.ceil(_STEPS_BETWEEN_AT_MOST * min(1, share) * len(points) / problem.steps)
    return {0, *(point - 1 for point in points[::-every])}


class NormMeter:
    """It reads nothing back from the device, and works around a step, so a graph of that step needs none of it."""

    def __init__(self, model: Single, problem: Problem) -> None:
        is_network = not definition_of(problem.task.model).is_linear
        self.names = [*NORMS, *(AT_START + name for name in NORMS)] * is_network
        self._model, self._clips = model, bool(problem.clip_norm)
        self._steps = measured_steps(problem) if is_network else set()
        self._values = torch.full((model.runs, len(self.names)), torch.nan, device=model.weights[0].device).double()
        self.unclipped = self._values.new_zeros(model.runs)
        """Where clipping leaves the norm that it found."""
        self.wants_gradient, self._measured_after = False, 0

    def around(self, step: int) -> AbstractContextManager[None]:
        return self._measuring(step) if step in self._steps else nullcontext()

    @contextmanager
    def _measuring(self, step: int) -> Iterator[None]:
        weights, runs = [each.detach() for each in self._model.weights], self._model.runs
        before, size = [each.clone() for each in weights], total_norm(weights, runs)
        self.wants_gradient = not self._clips
        yield
        self.take_gradient()
        if self._clips:
            self._values[:, 0] = self.unclipped
        torch._foreach_sub_(before, [each.detach() for each in self._model.weights])
        self._values[:, 1], self._measured_after = total_norm(before, runs) / size, step + 1
        if step == 0:
            self._values[:, 2:] = self._values[:, :2]

    def take_gradient(self) -> None:
        """Only a measured step's first counts."""
        if self.wants_gradient:
            self._values[:, 0], self.wants_gradient = total_norm(gradients_of(self._model), self._model.runs), False

    def values(self, steps_done: int) -> Tensor:
        """Runs × `names`; NaN where the last step was not measured."""
        if steps_done != self._measured_after:
            self._values[:, :2] = torch.nan
        return self._values

    def keep(self, runs: Tensor) -> None:
        self._values, self.unclipped = self._values[runs], self.unclipped[runs]

    def state(self) -> Tensor:
        return self._values

    def restore(self, state: Tensor) -> None:
        self._values.copy_(state)
