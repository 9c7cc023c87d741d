"""Runs of a torch model, trained one operator at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ....optimizers import Rule
from ....sweeps.problem import Problem
from ....sweeps.protocol import PackedRun
from ...batches import longest_chunk
from ..interface import Optimizer, RunMetrics, Trainer
from ..rows.base import Feed, Part
from .class_stepper import ClassStepper
from .learner import Learner
from .norms import NormMeter
from .perceptron import Perceptron, is_perceptron
from .python_state import attributes, restore_attributes
from .randomness import Randomness
from .rule_stepper import RuleStepper
from .scoring import Scorer
from .stacks import Autocast, Single, Stack
from .step import accumulate, gradient
from .weight_groups import weight_groups
from .workload import Workload


class NetworkTrainer(Trainer):
    def __init__(
        self,
        workload: Workload,
        scorer: Scorer,
        autocast: Autocast,
        problem: Problem,
        optimizer: Optimizer,
        runs: list[PackedRun],
        seed: int,
    ) -> None:
        self._workload, self._scorer, self._problem, self._seed = workload, scorer, problem, seed
        self.randomness, self.longest_chunk = Randomness(seed, workload.device), longest_chunk(problem.batch_size)
        self._steps_done = 0
        self._is_training: bool | None = None
        self._feed: Feed | None = None
        self._stepper: RuleStepper | ClassStepper
        with self.randomness:
            learner = workload.learner()
            groups = weight_groups(list(learner.named_weights()), problem.groups, workload.task, optimizer)
            if isinstance(optimizer, Rule):
                per_weight = {"eta": self._automatic_eta(learner)} if runs[0].options.get("eta") == "auto" else {}
                self.model = self._stacked(learner, len(runs), autocast)
                self._stepper = RuleStepper(optimizer, runs, self.model, groups, per_weight)
            else:
                self.model = Single(learner, autocast)
                self._stepper = ClassStepper(optimizer, runs[0], self.model, groups, lambda: workload.hidden_matrices)
        self._norms = NormMeter(self.model, problem)

    def train(self, steps: int) -> None:
        factors = self._begin(steps)
        with self.randomness:
            for factor in factors.tolist():
                with self._norms.around(self._steps_done):
                    self._stepper.step(partial(self._measured_gradient, self._next_parts()), factor)
                self._steps_done += 1

    def evaluate(self, for_curve: bool) -> Callable[[], RunMetrics]:
        scores = self._scores(for_curve)
        return lambda: dict(zip(self._score_names(for_curve), scores.cpu().numpy().T, strict=True))

    def keep(self, runs: np.ndarray) -> None:
        kept = torch.from_numpy(runs).to(self._workload.device)
        self.model.keep(kept)
        self._stepper.keep(kept)
        self._norms.keep(kept)

    @property
    def shares(self) -> dict[str, float] | None:
        return self._stepper.shares

    def weights(self, run: int) -> dict[str, np.ndarray]:
        found = {name: each for name, each in self.model.state_dict(run).items() if isinstance(each, Tensor)}
        # NumPy has no bfloat16.
        return {
            name: (each.float() if each.dtype == torch.bfloat16 else each).numpy(force=True)
            for name, each in found.items()
        }

    def state(self) -> Any:
        tensors, kept = [each.detach() for each in self.model.tensors()], attributes(self.model.learner)
        return self._steps_done, tensors, kept, self._stepper.state(), self._norms.state(), self.randomness.state()

    @torch.no_grad()
    def restore(self, state: Any) -> None:
        self._steps_done, tensors, kept, stepper, norms, randomness = state
        for own, saved in zip(self.model.tensors(), tensors, strict=True):
            own.copy_(saved)
        restore_attributes(self.model.learner, kept)
        self._stepper.restore(stepper)
        self._norms.restore(norms)
        self.randomness.restore(randomness)

    def close(self) -> None:
        if self._feed:
            self._feed.close()  # It may have processes.

    def _begin(self, steps: int) -> np.ndarray:
        """The schedule's factor for each of the next steps."""
        self._set_training(True)
        return self._problem.lr_schedule.factors(self._steps_done, self._steps_done + steps, self._problem.steps)

    def _next_parts(self) -> list[Part]:
        if self._feed is None:
            size, train = self._problem.batch_size, self._workload.splits["train"]
            self._feed = train.feed(self._seed, size, self._problem.micro_batch_size or size, self._steps_done)
        return next(self._feed)

    def _gradient(self, parts: list[Part]) -> Tensor | None:
        return gradient(self.model, parts, self._workload.traits.count, self._problem.clip_norm, self._norms.unclipped)

    def _measured_gradient(self, parts: list[Part]) -> Tensor | None:
        """At once, since an optimizer may change the gradient or clear it."""
        loss = self._gradient(parts)
        self._norms.take_gradient()
        return loss

    def _score_names(self, for_curve: bool) -> list[str]:
        return self._scorer.names(for_curve) + self._norms.names * for_curve

    def _scores(self, for_curve: bool) -> Tensor:
        self._set_training(False)
        scores = self._scorer.scores(self.model, for_curve)
        return torch.cat([scores, self._norms.values(self._steps_done)], 1) if for_curve else scores

    def _set_training(self, training: bool) -> None:
        if training != self._is_training:
            self._is_training = training
            self.model.learner.train(training)
            self._stepper.set_training(training)

    def _stacked(self, learner: Learner, runs: int, autocast: Autocast) -> Single:
        problem = self._problem
        if (
            problem.extent.is_perceptron
            and problem.precision == "float32"
            and not problem.micro_batch_size
            and is_perceptron(learner)
        ):
            return Perceptron(learner, runs, autocast)
        return Stack(learner, runs, autocast) if runs > 1 else Single(learner, autocast)

    @torch.enable_grad()
    def _automatic_eta(self, learner: Learner) -> list[Tensor]:
        """1/∇f(w₀)² from all training rows, with dropout off; 0 where the gradient is zero up to rounding."""
        single, train = Single(learner.eval()), self._workload.splits["train"]
        with Randomness(0, self._workload.device):
            accumulate(
                single, train.parts(np.arange(len(train)), self._scorer.part_size(runs=1)), self._workload.traits.count
            )
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad.to_dense() for each in single.weights]
        floor = torch.finfo(gradients[0].dtype).eps * torch.stack([each.abs().max() for each in gradients]).max()
        learner.zero_grad()
        return [torch.where(each.abs() > floor, each**-2, 0) for each in gradients]
