"""Steps by `torch.optim` optimizers, for one run."""

import inspect
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

from ....sweeps.protocol import PackedRun
from .muon import muon_parts
from .stacks import Single
from .step import Gradient
from .weight_groups import WeightGroup

ClosureUse = Literal["none", "only", "after a gradient"]


class ClassStepper:
    def __init__(
        self,
        make: Callable[..., Any],
        run: PackedRun,
        model: Single,
        groups: list[WeightGroup],
        hidden: Callable[[], set[str]],
    ) -> None:
        """`make` is a class or an optimizer function. `hidden` gives the names of the hidden matrices."""
        options, self._weights = _as_arguments(run.options), model.weights
        members = [(group, [model.weights[at] for at in group.positions]) for group in groups]
        self.shares: dict[str, float] | None = None
        if make is torch.optim.Muon:
            matrices = {id(each) for name, each in zip(model.names, model.weights, strict=True) if name in hidden()}
            parts = muon_parts(matrices, model.weights, run.lr, options)
            self._optimizers = [_of_class(*part, members) for part in parts.values()]
            total = sum(each.numel() for each in model.weights)
            self.shares = {name: sum(each.numel() for each in part[1]) / total for name, part in parts.items()}
        elif isinstance(make, type):
            self._optimizers = [_of_class(make, model.weights, run.lr, options, members)]
        else:
            self._optimizers = [_of_function(make, model, run.lr, options, members)]
        self._base_rates = [[group["lr"] for group in each.param_groups] for each in self._optimizers]
        self._lr_factor, self._closure_use = 1.0, _declared_closure_use(self._optimizers[0])

    def step(self, gradient: Gradient, lr_factor: float | Tensor) -> None:
        assert not isinstance(lr_factor, Tensor)
        if lr_factor != self._lr_factor:  # Else left alone, since some optimizers keep their own estimate there.
            self._lr_factor = lr_factor
            for optimizer, rates in zip(self._optimizers, self._base_rates, strict=True):
                for group, rate in zip(optimizer.param_groups, rates, strict=True):
                    group["lr"] = rate * lr_factor
        if self._closure_use is None:
            self._closure_use = self._step_and_watch(gradient)
            return
        if self._closure_use != "only":
            gradient()
        if self._closure_use != "none":
            self._optimizers[0].step(gradient)
            return
        if isinstance(self._optimizers[0], torch.optim.SparseAdam):
            for weight in self._weights:
                weight.grad = None if weight.grad is None else weight.grad.to_sparse()
        for optimizer in self._optimizers:
            optimizer.step()

    def _step_and_watch(self, gradient: Gradient) -> ClosureUse:
        """The first step shows whether the closure is wanted at the weights as they are, as for Polyak's step, or
        after a move that needed a gradient, as for SAM. No gradient is computed twice."""
        loss, uses = gradient(), list[ClosureUse]()
        before = [(each.detach().clone(), None if each.grad is None else each.grad.clone()) for each in self._weights]

        def closure() -> Tensor | None:
            if uses or not all(torch.equal(now, old) for now, (old, _) in zip(self._weights, before, strict=True)):
                uses.append("after a gradient")
                return gradient()
            uses.append("only")
            for weight, (_, old) in zip(self._weights, before, strict=True):
                weight.grad = old  # The optimizer may have cleared it.
            return loss

        self._optimizers[0].step(closure)
        return uses[0] if uses else "none"

    def set_training(self, training: bool) -> None:
        """Schedule-free optimizers train at one point and are evaluated at another."""
        for optimizer in self._optimizers:
            if switch := getattr(optimizer, "train" if training else "eval", None):
                switch()

    def keep(self, runs: Tensor) -> None:
        """There is no other run to drop."""

    def state(self) -> Any:
        inner = [[each.state_dict() for each in _with_inner(optimizer)] for optimizer in self._optimizers]
        return self._lr_factor, self._closure_use, inner

    def restore(self, state: Any) -> None:
        self._lr_factor, self._closure_use, saved = state
        for optimizer, states in zip(self._optimizers, saved, strict=True):
            found = _with_inner(optimizer)
            shares_groups = [each.param_groups is optimizer.param_groups for each in found]
            for each, own, is_shared in zip(found, states, shares_groups, strict=True):
                _load_state(each, own)
                if is_shared:
                    each.param_groups = optimizer.param_groups


def _load_state(optimizer: Any, saved: dict[str, Any]) -> None:
    optimizer.load_state_dict(saved)
    # torch has just cast the state to each weight's type, which a counter such as NAdam's does not have.
    keys = (key for group in saved["param_groups"] for key in group["params"])
    weights = (weight for group in optimizer.param_groups for weight in group["params"])
    for key, weight in zip(keys, weights, strict=True):
        if key in saved["state"]:
            optimizer.state[weight] |= {
                name: value for name, value in saved["state"][key].items() if isinstance(value, Tensor)
            }


def _with_inner(optimizer: Any) -> list[Any]:
    """A wrapper such as SAM often leaves the state of the optimizer inside it out of its own."""
    return [optimizer, *(each for each in vars(optimizer).values() if isinstance(each, torch.optim.Optimizer))]


def _as_arguments(options: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(each) if isinstance(each, list) else each for name, each in options.items()}


def _settings_of(group: WeightGroup, lr: float, known: Any) -> dict[str, Any]:
    return {"lr": lr * group.lr_scale} | {
        name: each for name, each in _as_arguments(group.options).items() if name in known
    }


def _of_class(kind: Any, weights: list[Tensor], lr: float, options: dict[str, Any], members: list[Any]) -> Any:
    if len(members) == 1 and members[0][0].is_plain:
        return kind(weights, lr=lr, **options)
    own = set(map(id, weights))
    present = [(group, shared) for group, every in members if (shared := [each for each in every if id(each) in own])]
    optimizer = kind(
        [{"params": shared, **_settings_of(group, lr, group.options)} for group, shared in present], lr=lr, **options
    )
    for (group, _), settings in zip(present, optimizer.param_groups, strict=False):
        if group.decay_scale != 1:
            settings["weight_decay"] *= group.decay_scale
    return optimizer


def _of_function(
    make: Callable[..., Any], model: Single, lr: float, options: dict[str, Any], members: list[Any]
) -> Any:
    """The function sees the model alone, and may make groups of its own, which the spec's then divide."""
    optimizer = make(model.learner.model, lr=lr, **options)
    if not isinstance(optimizer, torch.optim.Optimizer):
        raise TypeError(f"an optimizer function must return a torch.optim.Optimizer, not {type(optimizer).__name__}")
    in_model = set(map(id, model.learner.model.parameters()))
    if of_loss := [each for each in model.weights if id(each) not in in_model]:
        optimizer.add_param_group({"params": of_loss})
    if len(members) > 1 or not members[0][0].is_plain:
        for name in {name for group, _ in members for name in group.options} - optimizer.param_groups[0].keys():
            raise ValueError(f"a group sets {name}, which {type(optimizer).__name__} does not have")
        optimizer.param_groups[:] = [
            {key: each for key, each in old.items() if key != "param_names"}
            | {"params": shared}
            | _settings_of(group, old["lr"], old)
            for old in optimizer.param_groups
            for group, every in members
            for ids in [set(map(id, every))]
            if (shared := [each for each in old["params"] if id(each) in ids])
        ]
    return optimizer


def _declared_closure_use(optimizer: Any) -> ClosureUse | None:
    """None if only a step will show."""
    if not inspect.signature(optimizer.step).parameters:
        return "none"
    if type(optimizer).__module__.startswith(("torch.optim.", "stepsweep.")):
        return "only" if isinstance(optimizer, torch.optim.LBFGS) else "none"
    return None
