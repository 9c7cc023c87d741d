"""Rules as `torch.optim` optimizers."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from . import rules
from .definition import Rule
from .jit.variant import Variant, variant_of
from .update import squared_gradient_norm, update


@dataclass
class _Work:
    """One parameter's step. `tensors` may be gathered rows or a float32 copy, which `write_back` then stores."""

    variant: Variant
    state: dict[str, Any]
    tensors: dict[str, Tensor]
    numbers: dict[str, float]
    write_back: Callable[[], None]


class RuleOptimizer(torch.optim.Optimizer):
    """A numeric option may also be a tensor, or a list with one for each parameter, to set it per coordinate."""

    rule: ClassVar[Rule]

    def __init__(self, params: ParamsT, lr: float | Tensor = 1e-3, **options: Any) -> None:
        if unknown := options.keys() - self.rule.defaults.keys():
            raise TypeError(
                f"{type(self).__name__} has no option {min(unknown)}; it has {', '.join(self.rule.defaults)}"
            )
        super().__init__(params, {"lr": lr, **self.rule.defaults, **options})

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        settings = self.defaults | param_group
        if not settings["lr"] >= 0:
            raise ValueError(f"lr must be at least 0, not {settings['lr']!r}")
        for name in self.rule.defaults:
            for value in settings[name] if isinstance(settings[name], list | tuple) else [settings[name]]:
                for extreme in map(float, value.aminmax()) if isinstance(value, Tensor) else [value]:
                    self.rule.check_option(name, extreme)
        super().add_param_group(param_group)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        # torch has just rounded the state to each weight's type, which loses the accumulators of 16-bit weights.
        keys = chain.from_iterable(group["params"] for group in state_dict["param_groups"])
        weights = chain.from_iterable(group["params"] for group in self.param_groups)
        for key, weight in zip(keys, weights, strict=True):
            for name, value in state_dict["state"].get(key, {}).items():
                if isinstance(value, Tensor):
                    self.state[weight][name] = value.to(weight.device, _working_type(weight), copy=True)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        works = list(self._works())
        if self.rule.needs_norm:
            norm2 = sum(float(squared_gradient_norm(work.variant, work.tensors, work.numbers, 1)) for work in works)
            total = norm2 + max((state.get("g_norm2_sum", 0.0) for state in self.state.values()), default=0.0)
            for work in works:
                work.state["g_norm2_sum"] = total
                work.numbers |= {"g_norm2": norm2, "g_norm2_sum": total}
        alike: defaultdict[tuple[Any, ...], list[_Work]] = defaultdict(list)
        for work in works:
            weights = work.tensors["w"]
            alike[work.variant, weights.device, weights.dtype, *work.numbers.items()].append(work)
        for batch in alike.values():
            update(batch[0].variant, [work.tensors for work in batch], batch[0].numbers)
        for work in works:
            work.write_back()
        return loss

    def _works(self) -> Iterator[_Work]:
        for group in self.param_groups:
            variant = variant_of(self.rule, self.rule.constants([group]))
            options = {name: group[name] for name in self.rule.defaults if name not in variant.constants}
            numbers = {name: float(value) for name, value in options.items() if isinstance(value, int | float)}
            numbers["lr"] = float(group["lr"])
            for index, weight in enumerate(group["params"]):
                if weight.grad is not None:
                    per_coordinate = {
                        name: value[index] if isinstance(value, list | tuple) else value
                        for name, value in options.items()
                        if name not in numbers
                    }
                    yield self._work(variant, weight, numbers, per_coordinate)

    def _work(self, variant: Variant, weight: Any, numbers: dict[str, float], options: dict[str, Any]) -> _Work:
        if weight.is_complex():
            raise ValueError(f"{type(self).__name__} does not take complex weights")
        state, dtype = self.state[weight], _working_type(weight)
        state["step"] = state.get("step", 0) + 1
        # What a 16-bit weight cannot hold is carried to the next step, or small steps would be rounded away.
        kept = variant.state if dtype == weight.dtype else (*variant.state, "rounding_error")
        for name in kept:
            if name not in state:
                state[name] = torch.zeros_like(weight, dtype=dtype)
        stored = {"w": weight} | {name: state[name] for name in kept}
        tensors = stored | {
            name: torch.as_tensor(value, dtype=dtype, device=weight.device).expand_as(weight)
            for name, value in options.items()
        }
        gradient, rows = weight.grad, None
        if gradient.is_sparse and variant.lazy:
            gradient = gradient.coalesce()
            gradient, rows = gradient.values(), tuple(gradient.indices())
            tensors = {name: tensor[rows] for name, tensor in tensors.items()}
        tensors["g"] = (gradient.to_dense() if gradient.is_sparse else gradient).to(dtype)
        if "rounding_error" in tensors:
            tensors["w"] = tensors["w"] + tensors.pop("rounding_error")

        def write_back() -> None:
            results = dict(tensors)
            if "rounding_error" in stored:
                results["w"] = tensors["w"].to(weight.dtype)
                results["rounding_error"] = tensors["w"] - results["w"]
            for name, target in stored.items():
                if results[name] is not target:
                    target[... if rows is None else rows] = results[name]

        return _Work(variant, state, tensors, numbers | {"t": float(state["step"])}, write_back)


def _working_type(weight: Tensor) -> torch.dtype:
    return torch.promote_types(weight.dtype, torch.float32)


def optimizer_class(rule: Rule) -> type[RuleOptimizer]:
    """A `torch.optim` optimizer that follows `rule`."""
    return type(rule.name, (RuleOptimizer,), {"rule": rule, "__doc__": rule.function.__doc__})


class KATE(RuleOptimizer):
    """Scale-invariant AdaGrad: `KATE(model.parameters(), lr=1e-3, eta=0, delta=1e-4, weight_decay=0)`."""

    rule = rules.kate


class AdaGrad(RuleOptimizer):
    """AdaGrad with any p-norm: `AdaGrad(model.parameters(), lr=1e-3, p=2, delta=0, eps=1e-10, weight_decay=0)`."""

    rule = rules.adagrad


class AdaGradNorm(RuleOptimizer):
    """AdaGrad with one accumulator: `AdaGradNorm(model.parameters(), lr=1e-3, delta=0, eps=1e-10, weight_decay=0)`."""

    rule = rules.adagrad_norm


class SGDDecay(RuleOptimizer):
    """SGD with the step size lr/√t: `SGDDecay(model.parameters(), lr=1e-3, weight_decay=0)`."""

    rule = rules.sgd_decay
