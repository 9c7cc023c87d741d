"""A rule applied to torch tensors, for one run or for a stack of runs."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .jit.cuda import CudaUpdate, Signature
from .jit.fused import fused_update
from .jit.switch import jit_is_on
from .terms import ARITHMETIC, COMPARISONS, FUNCTIONS, Formula, on_numbers
from .variant import Variant

# `w`, `g`, the state and any per-coordinate options of one parameter, all of one shape.
Tensors = Mapping[str, Tensor]
# The step's inputs and the other options: floats, or float64 tensors with one entry for each run in the stack.
StepNumbers = Mapping[str, float | Tensor]

_FUSABLE_TYPES = (torch.float32, torch.float64)
_PLAIN_TENSORS = (Tensor, torch.nn.Parameter)
_MOST_PLACES_KNOWN = 64

_known_places: dict[Any, Any] = {}


class UnfusedUpdateWarning(RuntimeWarning):
    """The update is right, but slower than it could be."""


def update(variant: Variant, parameters: Sequence[Tensors], numbers: StepNumbers, runs: int = 1) -> None:
    """Take one step in place. The parameters share a device."""
    if not variant.norms:
        _update(variant, parameters, numbers, runs)
        return
    for tensors in parameters:
        own = dict(numbers)
        for name, formula in variant.norms.items():
            own[name] = _norm(formula, tensors, own, runs)
        _update(variant, [tensors], own, runs)


def squared_gradient_norm(variant: Variant, parameters: Sequence[Tensors], numbers: StepNumbers, runs: int) -> Tensor:
    """These parameters' share of `g_norm2`, for each run."""
    return torch.stack([_norm(variant.gradient, each, numbers, runs) for each in parameters]).square().sum(0)


def _update(variant: Variant, parameters: Sequence[Tensors], numbers: StepNumbers, runs: int) -> None:
    fusable, blocks = _fusable(parameters, runs) if jit_is_on() else ((), ())
    if len(fusable) < len(parameters):
        for at in sorted({*range(len(parameters))} - {*fusable}):
            _update_unfused(variant, parameters[at], numbers)
        parameters = [parameters[at] for at in fusable]
    if not parameters:
        return
    weights, names = parameters[0]["w"], tuple(parameters[0])
    if weights.is_cpu:
        per_run = {
            name: value.numpy() if isinstance(value, Tensor) else np.full(runs, value, np.float64)
            for name, value in numbers.items()
        }
        fused_update(variant, weights.element_size(), names, blocks, per_run, torch.get_num_threads())
    else:
        kinds = tuple((name, isinstance(value, Tensor)) for name, value in numbers.items())
        with torch.cuda.device(index := weights.device.index):
            if not (kernel := _cuda_update(Signature(variant, weights.element_size(), names, kinds), index)):
                for tensors in parameters:
                    _update_unfused(variant, tensors, numbers)
                return
            words = {name: value.data_ptr() if isinstance(value, Tensor) else value for name, value in numbers.items()}
            kernel(blocks, words, runs, torch.cuda.current_stream(index).cuda_stream)
    # Autograd cannot see writes through addresses, and relies on versions to catch stale graphs.
    torch.autograd.graph.increment_version([each["w"] for each in parameters])


def _fusable(parameters: Sequence[Tensors], runs: int) -> tuple[tuple[int, ...], tuple[tuple[int, ...], ...]]:
    """The positions of those that one kernel can take, and for each its items per run and its tensors' addresses.

    Looking at every tensor takes a GPU's host longer than the step, so the answer is kept while none moves.
    """
    if any(type(each["w"]) not in _PLAIN_TENSORS for each in parameters):
        return (), ()
    places = [_place_of(each) for each in parameters]
    if (known := _known_places.get(key := (runs, *places))) is None:
        flat = [at for at, each in enumerate(parameters) if _is_flat(each)]
        positions = tuple(at for at in flat if parameters[at]["w"].dtype is parameters[flat[0]]["w"].dtype)
        known = positions, tuple((parameters[at]["w"].numel() // runs, *places[at][4:]) for at in positions)
        if len(_known_places) >= _MOST_PLACES_KNOWN:
            _known_places.clear()
        _known_places[key] = known
    return known


def _place_of(tensors: Tensors) -> tuple[Any, ...]:
    weights = tensors["w"]
    return (
        weights.dtype,
        weights.nbytes,
        weights.stride(),
        tensors["g"].stride(),
        *map(Tensor.data_ptr, tensors.values()),
    )


@lru_cache(maxsize=256)
def _cuda_update(signature: Signature, device: int) -> CudaUpdate | None:
    try:
        return CudaUpdate(signature, torch.cuda.get_device_capability(device))
    except Exception as error:
        message = f"The update's GPU kernel could not be built ({error}), so it runs as several slower ones."
        warnings.warn(message, UnfusedUpdateWarning, stacklevel=2)
        return None


def _is_flat(tensors: Tensors) -> bool:
    """Whether the tensors are gapless blocks of one size on one kind of device, with their items in the same order."""
    weights = tensors["w"]
    on_gpu, size = weights.is_cuda, weights.nbytes
    if weights.dtype not in _FUSABLE_TYPES or not (on_gpu or weights.is_cpu):
        return False
    is_gapless = Tensor.is_contiguous if weights.is_contiguous() else _is_channels_last
    return all(each.nbytes == size and each.is_cuda == on_gpu and is_gapless(each) for each in tensors.values())


def _is_channels_last(tensor: Tensor) -> bool:
    return tensor.is_contiguous(memory_format=torch.channels_last)


def _update_unfused(variant: Variant, tensors: Tensors, numbers: StepNumbers) -> None:
    results = _compute(variant.step, tensors, numbers)
    # A rule may return one input under another's name, so nothing is overwritten before all is read.
    values = [value.clone() if any(value is each for each in tensors.values()) else value for value in results.values()]
    for name, value in zip(results, values, strict=True):
        if isinstance(value, Tensor):
            tensors[name].copy_(value)
        else:
            tensors[name].fill_(value)


def _norm(formula: Formula, tensors: Tensors, numbers: StepNumbers, runs: int) -> Tensor:
    (values,) = _compute(formula, tensors, numbers).values()
    values = (values if isinstance(values, Tensor) else tensors["w"].new_full((), values)).expand_as(tensors["w"])
    return norm_of_each_run(values, runs).double()


def norm_of_each_run(values: Tensor, runs: int) -> Tensor:
    if runs == 1:  # Without `reshape`, which would copy a channels-last tensor.
        return torch.linalg.vector_norm(values)[None]
    return torch.linalg.vector_norm(values.reshape(runs, -1), dim=1)


def _compute(formula: Formula, tensors: Tensors, numbers: StepNumbers) -> dict[str, Any]:
    weights = tensors["w"]
    shape = [-1] + [1] * (weights.dim() - 1) if weights.dim() else []
    per_run = {name: value.view(shape) if isinstance(value, Tensor) else value for name, value in numbers.items()}
    return formula.compute({**per_run, **tensors}, _ON_TENSORS)


def _on_tensors(operation: str, function: Callable[..., Tensor], *operands: Any) -> Any:
    """As in the kernels, what all coordinates share is computed in float64, and the rest in the weights' type."""
    tensors = [each for each in operands if isinstance(each, Tensor)]
    if not tensors:
        return on_numbers(operation, *operands)
    like = min(tensors, key=Tensor.element_size)
    operands = tuple(each.to(like.dtype) if isinstance(each, Tensor) else each for each in operands)
    if operation == "where":
        operands = tuple(each if isinstance(each, Tensor) else like.new_full((), each) for each in operands)
    return function(*operands).to(like.dtype)


_ON_TENSORS = {
    name: partial(_on_tensors, name, function)
    for name, function in {
        **ARITHMETIC,
        **COMPARISONS,
        **{name: getattr(torch, name) for name in FUNCTIONS},
        "where": lambda condition, chosen, other: torch.where(condition != 0, chosen, other),
    }.items()
}
