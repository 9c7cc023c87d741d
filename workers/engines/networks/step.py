"""The training step of every engine on torch: the gradient over micro-batches, clipping, then each group's update."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ....optimizers.update import norm_of_each_run
from ..interface import CLIP_EPSILON
from ..rows.base import Part
from .stacks import Single

CountOf = Callable[[Part], Any]
"""What a part's loss is a mean over, where the loss does not say."""
Gradient = Callable[[], Tensor | None]
"""Leaves the step's gradient in each weight's `grad`, and returns the loss. A stepper may call it more than once."""


@torch.enable_grad()
def gradient(
    model: Single, parts: list[Part], count: CountOf, clip_norm: float | None, unclipped: Tensor
) -> Tensor | None:
    """If it clips, it leaves each run's norm before that in `unclipped`."""
    for weight in model.weights:
        weight.grad = None
    loss = model.backward(parts[0].batch)[0] if len(parts) == 1 else accumulate(model, parts, count)
    if clip_norm:
        unclipped.copy_(_clip(model, clip_norm))
    return loss


def accumulate(model: Single, parts: Any, count: CountOf) -> Tensor:
    """The gradient of the mean loss over all parts."""

    def weigh(part: Part, given: Any) -> Any:
        return count(part) if given is None else given

    total_loss: Any = 0
    total: Any = 0
    for part in parts:
        loss, weight = model.backward(part.batch, partial(weigh, part))
        assert loss is not None
        # The mean over no tokens at all is NaN, and its gradient zero.
        total_loss += torch.where(weight > 0, loss, 0) if isinstance(weight, Tensor) else loss if weight else 0
        total += weight
    for each in gradients_of(model):
        each /= total
    return total_loss / total


def total_norm(tensors: list[Tensor], runs: int) -> Tensor:
    """For each run."""
    if runs == 1:
        return torch.nn.utils.get_total_norm(tensors)
    return torch.stack([norm_of_each_run(each, runs) for each in tensors]).norm(dim=0)


def _clip(model: Single, most: float) -> Tensor:
    gradients = gradients_of(model)
    norms = total_norm(gradients, model.runs)
    factors = (most / (norms + CLIP_EPSILON)).clamp(max=1)
    if model.runs == 1:
        torch._foreach_mul_(gradients, factors)
    else:
        for each in gradients:
            each *= factors.view(-1, *[1] * (each.dim() - 1))
    return norms


def gradients_of(model: Single) -> list[Tensor]:
    """Of a sparse one, its values."""
    for weight in model.weights:
        if weight.grad is not None and weight.grad.is_sparse:
            weight.grad = weight.grad.coalesce()
    found = [weight.grad for weight in model.weights if weight.grad is not None]
    return [each._values() if each.is_sparse else each for each in found]
