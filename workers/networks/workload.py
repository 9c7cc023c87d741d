"""Trains and evaluates packs of torch models."""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from ...optimizers import Rule
from ..batches import sample_rows
from ..workload import CURVE_POINTS
from .perceptron import Perceptron
from .randomness import Randomness
from .rows import Batch, Rows
from .stacks import LossFunction, Single, Stack
from .steppers import ClassStepper, RuleStepper
from .task import Metric

if TYPE_CHECKING:  # The GPU benchmark runs this module where pydantic is not installed.
    from ...sweeps.plan import Problem
    from ...sweeps.protocol import Metrics, PackedRun

# Metrics such as AUC need a split's outputs all at once. Beyond this many values, parts are averaged instead.
MOST_OUTPUTS_AT_ONCE = 1 << 26
LARGE_MODEL = 5 * 10**6


@dataclass(frozen=True)
class Network:
    model: Callable[[], nn.Module]
    splits: Mapping[str, Rows]
    loss: LossFunction
    metrics: Mapping[str, Metric]
    device: torch.device
    channels_last: bool = False
    of_weights: Mapping[str, Callable[[Any], float]] = field(default_factory=dict)
    """Metrics of the model itself."""
    constant: Metrics = field(default_factory=dict)
    scale_spread: float | None = None

    @property
    def functions(self) -> dict[str, Callable[[Any, Tensor], Any]]:
        return {"loss": self.loss} | {name: metric.function for name, metric in self.metrics.items()}


class NetworkWorkload:
    def __init__(self, problem: Problem, network: Network) -> None:
        self.problem, self.network = problem, network
        self.constant, self.scale_spread = network.constant, network.scale_spread
        self.rows = len(network.splits["train"])
        # Both samples are sized so that evaluation stays a few per cent of the work.
        trained_on = problem.steps * problem.batch_size
        for_curve = min(1000, max(32, trained_on // (10 * CURVE_POINTS * len(network.splits))))
        at_end = {"train": self.rows if problem.task.kind.linear else max(256, trained_on // 20)}
        self.evaluated_rows = {
            (name, is_curve): sample_rows(len(rows), for_curve if is_curve else at_end.get(name, len(rows)))
            for name, rows in network.splits.items()
            for is_curve in (True, False)
        }

    def trainer(self, optimizer: Rule | type, runs: list[PackedRun], seed: int) -> NetworkTrainer:
        if self.problem.extent.weights > LARGE_MODEL:
            gc.collect()  # The last run's model may be held by a cycle, and would double the memory in use.
        return NetworkTrainer(self, optimizer, runs, seed)

    def chunks(self, data: Rows, rows: np.ndarray, runs: int) -> Iterator[Batch]:
        """At least a training batch, which is known to fit, and more of small models."""
        row_cost = runs * max(self.problem.extent.row_cost, self.problem.extent.weights)
        size = max(self.problem.batch_size, min(1024, 10**8 // row_cost))
        for start in range(0, len(rows), size):
            yield from data.batches(rows[None, start : start + size], False)


class NetworkTrainer:
    def __init__(self, workload: NetworkWorkload, optimizer: Rule | type, runs: list[PackedRun], seed: int) -> None:
        self._workload, self._network = workload, workload.network
        self._randomness = Randomness(seed, self._network.device)
        with self._randomness:
            module = self._network.model().to(self._network.device)
        self.model = self._arrange(module, len(runs), isinstance(optimizer, Rule))
        self._stepper: RuleStepper | ClassStepper
        if isinstance(optimizer, Rule):
            per_weight = {"eta": self._automatic_eta(module)} if runs[0].options.get("eta") == "auto" else {}
            self._stepper = RuleStepper(optimizer, runs, self.model, per_weight)
        else:
            self._stepper = ClassStepper(optimizer, runs[0], self.model.weights)

    def _arrange(self, module: nn.Module, runs: int, by_rule: bool) -> Single | Stack:
        if by_rule and self._workload.problem.is_perceptron:
            return Perceptron(module, runs, self._precision)
        if runs > 1:
            return Stack(module, runs, self._precision)
        if self._network.channels_last:
            module = module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        return Single(module, self._precision)

    def train(self, batches: np.ndarray, lr_factors: np.ndarray, steps_done: int) -> None:
        self._set_training(True)
        data = self._network.splits["train"].batches(batches, True)
        with self._randomness:
            for batch, factor in zip(data, lr_factors.tolist(), strict=True):
                self._stepper.step(partial(self._backward, batch), factor)

    @torch.enable_grad()
    def _backward(self, batch: Batch) -> Tensor | None:
        for weight in self.model.weights:
            weight.grad = None
        return self.model.backward(*batch, self._network.loss)

    def _precision(self) -> AbstractContextManager[Any]:
        if self._workload.problem.precision == "bfloat16":
            return torch.autocast(self._network.device.type, torch.bfloat16)
        return nullcontext()

    def _set_training(self, training: bool) -> None:
        self.model.module.train(training)
        self._stepper.set_training(training)

    @torch.no_grad()
    def evaluate(self, for_curve: bool) -> dict[str, np.ndarray]:
        self._set_training(False)
        metrics: defaultdict[str, Any] = defaultdict(float)
        with Randomness(0, self._network.device):
            for split, data in self._network.splits.items():
                rows = self._workload.evaluated_rows[split, for_curve]
                for outputs, target in self._predictions(data, rows):
                    # Many losses and metrics raise an error on NaN, which is a result.
                    usable = [not (isinstance(each, Tensor) and each.isnan().any()) for each in outputs]
                    for name, function in self._network.functions.items():
                        pairs = zip(outputs, usable, strict=True)
                        values = np.array([float(function(each, target)) if ok else np.nan for each, ok in pairs])
                        metrics[f"{split}_{name}"] += values * (len(target) / len(rows))
        for name, of_weights in self._network.of_weights.items():
            metrics[name] = np.array([of_weights(self.model.module)])
        # A sum is finite only if every term is, and costs one pass with no mask to allocate.
        sums = torch.stack([each.reshape(self.model.runs, -1).sum(1) for each in self.model.weights])
        metrics["train_loss"] = np.where(sums.isfinite().all(0).cpu().numpy(), metrics["train_loss"], np.nan)
        return dict(metrics)

    def _predictions(self, data: Rows, rows: np.ndarray) -> Iterator[tuple[list[Any], Tensor]]:
        """Each run's outputs with the targets, in as few parts as fit."""
        parts: list[tuple[list[Any], Tensor]] = []

        def joined() -> tuple[list[Any], Tensor]:
            outputs, targets = zip(*parts, strict=True)
            parts.clear()
            return [torch.cat(run) for run in zip(*outputs, strict=True)], torch.cat(targets)

        for inputs, target in self._workload.chunks(data, rows, self.model.runs):
            outputs = self.model.outputs(inputs)
            if not isinstance(outputs[0], Tensor) or outputs[0].shape[:1] != target.shape[:1]:
                yield outputs, target
                continue
            parts.append(([each.float() if each.dtype == torch.bfloat16 else each for each in outputs], target))
            if len(parts) * len(outputs) * outputs[0].numel() > MOST_OUTPUTS_AT_ONCE:
                yield joined()
        if parts:
            yield joined()

    def _automatic_eta(self, module: nn.Module) -> list[Tensor]:
        """1/∇f(w₀)² from all training rows, with dropout off; 0 where the gradient is zero up to rounding."""
        single, data = Single(module.eval()), self._network.splits["train"]
        with Randomness(0, self._network.device):
            for inputs, target in self._workload.chunks(data, np.arange(len(data)), runs=1):
                single.backward(inputs, target, lambda outputs, y: self._network.loss(outputs, y) * len(y) / len(data))
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad.to_dense() for each in single.weights]
        floor = torch.finfo(gradients[0].dtype).eps * torch.stack([each.abs().max() for each in gradients]).max()
        module.zero_grad()
        return [torch.where(each.abs() > floor, each**-2, 0) for each in gradients]

    def keep(self, runs: np.ndarray) -> None:
        kept = torch.from_numpy(runs).to(self._network.device)
        self.model.keep(kept)
        self._stepper.keep(kept)

    def state(self) -> Any:
        return [each.detach() for each in self.model.tensors()], self._stepper.state(), self._randomness

    @torch.no_grad()
    def restore(self, state: Any) -> None:
        tensors, stepper, self._randomness = state
        for own, saved in zip(self.model.tensors(), tensors, strict=True):
            own.copy_(saved)
        self._stepper.restore(stepper)
