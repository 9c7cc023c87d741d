"""A rule applied to torch tensors, for one run or for a stack of runs."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from .jit.fused import fused_update
from .jit.variant import Variant

# `w`, `g`, the state and any per-coordinate options of one parameter, all of one shape.
Tensors = Mapping[str, Tensor]
# The step's inputs and the other options: floats, or float64 tensors with one entry for each run in the stack.
StepNumbers = Mapping[str, float | Tensor]


def update(variant: Variant, parameters: Sequence[Tensors], numbers: StepNumbers) -> None:
    """Take one step in place. The parameters share a device."""
    fusable: list[Tensors] = []
    others: list[Tensors] = []
    for tensors in parameters:
        is_fusable = tensors["w"].dtype == parameters[0]["w"].dtype and _is_flat_on_cpu(tensors)
        (fusable if is_fusable else others).append(tensors)
    if fusable:
        _update_fused(variant, fusable, numbers)
    if others:
        weights = others[0]["w"]
        if weights.is_cuda and _can_compile():
            # Floats would be compiled in, and `t` changes at every step.
            on_device = {
                name: value if isinstance(value, Tensor) else weights.new_full((1,), value, dtype=torch.float64)
                for name, value in numbers.items()
            }
            compiled_update()(variant, others, on_device)
        else:
            update_with_tensor_arithmetic(variant, others, numbers)


def squared_gradient_norm(variant: Variant, tensors: Tensors, numbers: StepNumbers, runs: int) -> Tensor:
    """One parameter's share of `g_norm2`, for each run."""
    gradient = variant.decayed_gradient({**_broadcastable(numbers, tensors["w"]), **tensors})
    return torch.linalg.vector_norm(gradient.reshape(runs, -1), dim=1) ** 2


def update_with_tensor_arithmetic(variant: Variant, parameters: Sequence[Tensors], numbers: StepNumbers) -> None:
    for tensors in parameters:
        results = variant.apply({**_broadcastable(numbers, tensors["w"]), **tensors})
        # A rule may return one input under another's name, so nothing is overwritten before all is read.
        values = [
            value.clone() if any(value is each for each in tensors.values()) else value for value in results.values()
        ]
        for name, value in zip(results, values, strict=True):
            tensors[name].copy_(value)


@cache
def compiled_update() -> Callable[[Variant, Sequence[Tensors], StepNumbers], None]:
    return torch.compile(update_with_tensor_arithmetic)


@cache
def _can_compile() -> bool:
    """Triton, which writes the fused GPU kernels, needs a C compiler and a GPU from Volta on."""
    return bool(find_spec("triton") and shutil.which("cc")) and torch.cuda.get_device_capability() >= (7, 0)


def _broadcastable(numbers: StepNumbers, weights: Tensor) -> dict[str, float | Tensor]:
    shape = [-1] + [1] * (weights.dim() - 1) if weights.dim() else []
    return {
        name: value.to(weights.dtype).view(shape) if isinstance(value, Tensor) else value
        for name, value in numbers.items()
    }


def _is_flat_on_cpu(tensors: Tensors) -> bool:
    """Whether the tensors are gapless blocks of main memory with their items in the same order."""
    weights = tensors["w"]
    if not (weights.is_cpu and type(weights) in (Tensor, torch.nn.Parameter)):
        return False
    if weights.dtype not in (torch.float32, torch.float64):
        return False
    layout = torch.contiguous_format if weights.is_contiguous() else torch.channels_last
    return all(
        each.is_cpu and each.dtype == weights.dtype and each.shape == weights.shape
        and each.is_contiguous(memory_format=layout)
        for each in tensors.values()
    )  # fmt: skip


def _update_fused(variant: Variant, parameters: Sequence[Tensors], numbers: StepNumbers) -> None:
    per_run = {
        name: value.numpy() if isinstance(value, Tensor) else np.array([value], np.float64)
        for name, value in numbers.items()
    }
    runs, names = len(per_run["lr"]), tuple(parameters[0])
    blocks = [(each["w"].numel() // runs, *[each[name].data_ptr() for name in names]) for each in parameters]
    fused_update(variant, parameters[0]["w"].element_size(), names, blocks, per_run, torch.get_num_threads())
    # Autograd cannot see writes through addresses, and relies on versions to catch stale graphs.
    torch.autograd.graph.increment_version([each["w"] for each in parameters])
