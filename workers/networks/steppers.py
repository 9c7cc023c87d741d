"""The two ways to take a step: by a rule, for any number of runs, or by a `torch.optim` class, for one."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ...optimizers import Rule
from ...optimizers.jit.variant import variant_of
from ...optimizers.update import squared_gradient_norm, update
from .stacks import Single, Stack

if TYPE_CHECKING:  # The GPU benchmark runs this module where pydantic is not installed.
    from ...sweeps.protocol import PackedRun

# Leaves the batch's gradient in each weight's `grad`. For a single run it returns the loss.
Backward = Callable[[], Tensor | None]


class RuleStepper:
    def __init__(
        self, rule: Rule, runs: list[PackedRun], model: Single | Stack, per_weight: dict[str, list[Tensor]]
    ) -> None:
        """`per_weight` holds options that have a value for each coordinate."""
        self._model, self._variant = model, variant_of(rule, rule.constants([run.options for run in runs]))
        varying = [name for name in rule.defaults if name not in self._variant.constants and name not in per_weight]
        numbers = {name: [run.options[name] for run in runs] for name in varying}
        numbers |= {"lr": [run.lr for run in runs], "t": [0] * len(runs), "g_norm2_sum": [0] * len(runs)}
        device = model.weights[0].device
        self._numbers = {name: torch.tensor(each, dtype=torch.float64, device=device) for name, each in numbers.items()}
        self._state = [
            {name: torch.zeros_like(weight) for name in self._variant.state}
            | {name: torch.empty_like(weight).copy_(values[at]) for name, values in per_weight.items()}
            for at, weight in enumerate(model.weights)
        ]

    def step(self, backward: Backward, lr_factor: float) -> None:
        backward()
        with torch.no_grad():
            self._numbers["t"] += 1
            numbers = self._numbers | {"lr": self._numbers["lr"] * lr_factor}
            parameters = [
                {"w": weight, "g": weight.grad.to_dense(), **state}
                for weight, state in zip(self._model.weights, self._state, strict=True)
                if weight.grad is not None
            ]
            if self._variant.rule.needs_norm:
                shares = [squared_gradient_norm(self._variant, each, numbers, self._model.runs) for each in parameters]
                numbers["g_norm2"] = torch.stack(shares).double().sum(0)
                numbers["g_norm2_sum"] += numbers["g_norm2"]
            update(self._variant, parameters, numbers)

    def set_training(self, training: bool) -> None:
        """Rules evaluate the very weights that they train."""

    def keep(self, runs: Tensor) -> None:
        for tensors in (self._numbers, *self._state):
            tensors |= {name: each[runs] for name, each in tensors.items()}

    def state(self) -> Any:
        return self._numbers, self._state

    def restore(self, state: Any) -> None:
        self._numbers, self._state = state


class ClassStepper:
    def __init__(self, optimizer_type: type, run: PackedRun, weights: list[Tensor]) -> None:
        options: dict[str, Any] = {
            name: tuple(each) if isinstance(each, list) else each for name, each in run.options.items()
        }
        self._weights, self._lr, self._lr_factor = weights, run.lr, 1.0
        shares = [(optimizer_type, weights, options)]
        if issubclass(optimizer_type, torch.optim.Muon):
            # Muon takes matrices only. As its authors advise, AdamW trains the rest.
            matrices, rest = ([each for each in weights if (each.dim() == 2) == wanted] for wanted in (True, False))
            shares = [(optimizer_type, matrices, options), (torch.optim.AdamW, rest, {})]
        self._optimizers = [kind(share, lr=run.lr, **settings) for kind, share, settings in shares if share]
        closure = inspect.signature(self._optimizers[0].step).parameters.get("closure")
        self._needs_closure = closure is not None and closure.default is closure.empty

    def step(self, backward: Backward, lr_factor: float) -> None:
        if lr_factor != self._lr_factor:  # Else left alone, since some optimizers keep their own estimate there.
            self._lr_factor = lr_factor
            for group in (group for optimizer in self._optimizers for group in optimizer.param_groups):
                group["lr"] = self._lr * lr_factor
        if self._needs_closure:
            self._optimizers[0].step(backward)
            return
        backward()
        if isinstance(self._optimizers[0], torch.optim.SparseAdam):
            for weight in self._weights:
                weight.grad = None if weight.grad is None else weight.grad.to_sparse()
        for optimizer in self._optimizers:
            optimizer.step()

    def set_training(self, training: bool) -> None:
        """Schedule-free optimizers train at one point and are evaluated at another."""
        for optimizer in self._optimizers:
            if switch := getattr(optimizer, "train" if training else "eval", None):
                switch()

    def keep(self, runs: Tensor) -> None:
        """There is no other run to drop."""

    def state(self) -> Any:
        return self._lr_factor, [optimizer.state_dict() for optimizer in self._optimizers]

    def restore(self, state: Any) -> None:
        self._lr_factor, saved = state
        for optimizer, each in zip(self._optimizers, saved, strict=True):
            optimizer.load_state_dict(each)
