"""Steps by a rule, for any number of runs."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ....optimizers import Rule
from ....optimizers.update import squared_gradient_norm, update
from ....optimizers.variant import Variant, variant_of
from ....sweeps.protocol import PackedRun
from .stacks import Single
from .step import Gradient
from .weight_groups import WeightGroup


class _CompiledGroup(NamedTuple):
    """The weights of one group, whose options are compiled in."""

    variant: Variant
    scales: dict[str, float]
    """What multiplies `lr` and any option that differs between the runs."""
    positions: list[int]


def _compiled(rule: Rule, constants: dict[str, Any], group: WeightGroup) -> _CompiledGroup:
    constants, scales = constants | rule.checked(group.options), {"lr": group.lr_scale}
    if "weight_decay" in constants:
        constants["weight_decay"] *= group.decay_scale
    else:
        scales["weight_decay"] = group.decay_scale
    changed = {name: scale for name, scale in scales.items() if scale != 1}
    return _CompiledGroup(variant_of(rule, constants), changed, group.positions)


class RuleStepper:
    """All that changes between steps lies in tensors on the device, so a graph can hold the whole step."""

    shares = None

    def __init__(
        self,
        rule: Rule,
        runs: list[PackedRun],
        model: Single,
        groups: list[WeightGroup],
        per_weight: dict[str, list[Tensor]],
    ) -> None:
        """`per_weight` holds options that have a value for each coordinate."""
        self._rule, self._model, constants = rule, model, rule.constants([run.options for run in runs])
        self._groups = [_compiled(rule, constants, group) for group in groups]
        varying = [name for name in rule.defaults if name not in constants and name not in per_weight]
        numbers = {name: [run.options[name] for run in runs] for name in varying}
        numbers |= {"lr": [run.lr for run in runs]}
        numbers |= {name: [0] * len(runs) for name in ("t", "g_norm2_sum") if name in rule.keywords}
        device = model.weights[0].device
        self._numbers = {name: torch.tensor(each, dtype=torch.float64).to(device) for name, each in numbers.items()}
        self._state = {
            at: {name: torch.zeros_like(model.weights[at]) for name in variant.state}
            | {name: torch.empty_like(model.weights[at]).copy_(values[at]) for name, values in per_weight.items()}
            for variant, _, positions in self._groups
            for at in positions
        }

    def step(self, gradient: Gradient, lr_factor: float | Tensor) -> None:
        gradient()
        with torch.no_grad():
            numbers, runs = dict(self._numbers), self._model.runs
            if "t" in numbers:
                numbers["t"] += 1
            moving = [(group, tensors) for group in self._groups if (tensors := self._tensors_of(group))]
            if self._rule.needs_norm:
                norms = [squared_gradient_norm(group.variant, tensors, numbers, runs) for group, tensors in moving]
                numbers["g_norm2"] = torch.stack(norms).sum(0)
                if "g_norm2_sum" in numbers:
                    numbers["g_norm2_sum"] += numbers["g_norm2"]
            numbers["lr"] = numbers["lr"] * lr_factor
            for (variant, scales, _), tensors in moving:
                update(variant, tensors, numbers | {name: numbers[name] * by for name, by in scales.items()}, runs)

    def _tensors_of(self, group: _CompiledGroup) -> list[dict[str, Tensor]]:
        weights = self._model.weights
        return [
            {"w": weights[at], "g": gradient.to_dense(), **self._state[at]}
            for at in group.positions
            if (gradient := weights[at].grad) is not None
        ]

    def set_training(self, training: bool) -> None:
        """Rules evaluate the very weights that they train."""

    def keep(self, runs: Tensor) -> None:
        for tensors in (self._numbers, *self._state.values()):
            tensors |= {name: each[runs] for name, each in tensors.items()}

    def state(self) -> Any:
        return self._numbers, self._state

    def restore(self, state: Any) -> None:
        numbers, saved = state
        for own, kept in [(self._numbers, numbers), *((self._state[at], each) for at, each in saved.items())]:
            for name, tensor in own.items():
                tensor.copy_(kept[name])
