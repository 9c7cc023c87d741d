"""Rules as `torch.optim` optimizers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from . import rules
from .definition import Rule
from .update import squared_gradient_norm, update
from .variant import Variant, variant_of

_COUNTERS = ("step", "g_norm2_sum")
_FULL_PRECISION = (torch.float32, torch.float64)


@dataclass
class _Work:
    """Parameters that take their step in one call."""

    variant: Variant
    numbers: dict[str, float | Tensor]
    parameters: list[dict[str, Tensor]] = field(default_factory=list)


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
                    dtype = torch.float64 if name in _COUNTERS else _working_type(weight)
                    self.state[weight][name] = value.to(weight.device, dtype, copy=True)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        write_backs: list[Callable[[], None]] = []
        works = [work for group in self.param_groups for work in self._works(group, write_backs)]
        if self.rule.needs_norm and works:
            self._add_gradient_norm(works)
        for work in works:
            update(work.variant, work.parameters, work.numbers)
        for write_back in write_backs:
            write_back()
        return loss

    def _add_gradient_norm(self, works: list[_Work]) -> None:
        """In tensors, so that nothing is read back from a GPU."""
        shares = [squared_gradient_norm(work.variant, work.parameters, work.numbers, 1) for work in works]
        norm2 = torch.stack([share.to(shares[0].device) for share in shares]).sum(0)
        states = [state for state in self.state.values() if state]
        total = _counter(next((state for state in states if "g_norm2_sum" in state), {}), "g_norm2_sum", norm2)
        total += norm2
        for state in states:
            state["g_norm2_sum"] = total
        for work in works:
            device = work.parameters[0]["w"].device
            work.numbers |= {"g_norm2": norm2.to(device), "g_norm2_sum": total.to(device)}

    def _works(self, group: dict[str, Any], write_backs: list[Callable[[], None]]) -> Iterable[_Work]:
        variant = variant_of(self.rule, self.rule.constants([group]))
        options = {name: group[name] for name in self.rule.defaults if name not in variant.constants}
        numbers: dict[str, Any] = {name: float(each) for name, each in options.items() if isinstance(each, int | float)}
        per_coordinate = {name: value for name, value in options.items() if name not in numbers}
        counts_steps, lr, needed = "t" in self.rule.keywords, group["lr"], set(variant.state)
        works: dict[tuple[Any, ...], _Work] = {}
        for index, weight in enumerate(group["params"]):
            if (gradient := weight.grad) is None:
                continue
            state = self.state[weight]
            if counts_steps and weight.is_cuda:  # A CUDA graph would keep a Python number as it was at capture.
                t: Any = _counter(state, "step", weight).add_(1)
            else:
                t = state["step"] = int(state.get("step", 0)) + 1
            is_plain = not (per_coordinate or gradient.is_sparse) and weight.dtype in _FULL_PRECISION
            if is_plain and state.keys() >= needed:
                tensors = {"w": weight, "g": gradient}
                for name in variant.state:
                    tensors[name] = state[name]
            else:
                own = {
                    name: each[index] if isinstance(each, list | tuple) else each
                    for name, each in per_coordinate.items()
                }
                tensors = _prepared(variant, weight, state, own, write_backs)
            key = weight.get_device(), tensors["w"].dtype, counts_steps and t
            if (work := works.get(key)) is None:
                step_size = lr.to(weight.device, torch.float64).reshape(1) if isinstance(lr, Tensor) else float(lr)
                own_numbers = numbers | {"lr": step_size, "t": t if isinstance(t, Tensor) else float(t)}
                work = works[key] = _Work(variant, own_numbers)
            work.parameters.append(tensors)
        return works.values()


def _counter(state: dict[str, Any], name: str, beside: Tensor) -> Tensor:
    if not isinstance(state.get(name), Tensor):
        state[name] = beside.new_full((1,), state.get(name, 0), dtype=torch.float64)
    return state[name]


def _prepared(
    variant: Variant, weight: Any, state: dict[str, Any], options: dict[str, Any], write_backs: list[Callable[[], None]]
) -> dict[str, Tensor]:
    """One parameter's tensors, which may be gathered rows or a float32 copy that a write-back then stores."""
    if weight.is_complex():
        raise ValueError(f"{variant.rule.name} does not take complex weights")
    dtype = _working_type(weight)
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

    write_backs.append(write_back)
    return tensors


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
