"""Batches and outputs: any nesting of tuples, lists, mappings and dataclasses."""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import fields, is_dataclass
from typing import Any

import torch
from torch import Tensor

PLAIN_VALUES = (str, int, float, bool, type(None))


def _children(nest: Any) -> list[Any] | None:
    if isinstance(nest, Tensor):
        return None
    if isinstance(nest, tuple | list | Mapping):
        return list(nest.values() if isinstance(nest, Mapping) else nest)
    return [getattr(nest, each.name) for each in fields(nest)] if is_dataclass(nest) else None


def _rebuilt(nest: Any, children: list[Any]) -> Any:
    if isinstance(nest, tuple | list):
        return nest._make(children) if hasattr(nest, "_make") else type(nest)(children)
    new = copy(nest)
    if isinstance(nest, Mapping):
        for key, child in zip(nest, children, strict=True):
            new[key] = child
    else:
        for each, child in zip(fields(nest), children, strict=True):
            object.__setattr__(new, each.name, child)
    return new


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    children = _children(nest)
    return function(nest) if children is None else _rebuilt(nest, [map_leaves(function, each) for each in children])


def map_tensors(function: Callable[[Tensor], Any], nest: Any) -> Any:
    return map_leaves(lambda leaf: function(leaf) if isinstance(leaf, Tensor) else leaf, nest)


def leaves(nest: Any) -> Iterator[Any]:
    if (children := _children(nest)) is None:
        yield nest
    for child in children or ():
        yield from leaves(child)


def tensors_in(nest: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(nest) if isinstance(leaf, Tensor)]


def to_device(nest: Any, device: torch.device) -> Any:
    """Without making the host wait."""

    def move(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            is_pinnable = device.type == "cuda" and leaf.is_cpu and leaf.layout == torch.strided
            return (leaf.contiguous().pin_memory() if is_pinnable else leaf).to(device, non_blocking=is_pinnable)
        return leaf.to(device) if hasattr(leaf, "to") else leaf

    return nest if device.type == "cpu" else map_leaves(move, nest)


class RowAxes:
    """Where the rows lie in each leaf of a nest, learned from two nests with different numbers of rows."""

    def __init__(self, one: Any, other: Any, rows: int, other_rows: int) -> None:
        self._children: list[RowAxes] | None = None
        self._axis: int | None = None
        self._is_fixed = False
        if isinstance(one, Tensor):
            sizes = enumerate(zip(one.shape, other.shape, strict=True))
            self._axis = next((at for at, (a, b) in sizes if a and a * other_rows == b * rows), None)
            self._is_fixed = one.shape == other.shape and torch.equal(one, other)
        elif isinstance(one, tuple | list) and len(one) != len(other):
            self._axis = 0
        elif (children := _children(one)) is not None:
            pairs = zip(children, _children(other) or (), strict=True)
            self._children = [RowAxes(a, b, rows, other_rows) for a, b in pairs]
        else:
            self._is_fixed = one is other or (isinstance(one, PLAIN_VALUES) and one == other)

    def join(self, parts: list[Any]) -> Any:
        """What depends on the batch but has no rows, such as an auxiliary loss, becomes None."""
        first = parts[0]
        if self._children is not None:
            columns = zip(*(_children(part) or () for part in parts), strict=True)
            return _rebuilt(first, [axes.join(list(each)) for axes, each in zip(self._children, columns, strict=True)])
        if self._axis is None:
            return first if self._is_fixed else None
        if isinstance(first, Tensor):
            return torch.cat(parts, self._axis)
        return type(first)(item for part in parts for item in part)

    def cut(self, nest: Any, start: int, stop: int, rows: int) -> Any:
        if self._children is not None:
            pairs = zip(self._children, _children(nest) or (), strict=True)
            return _rebuilt(nest, [axes.cut(child, start, stop, rows) for axes, child in pairs])
        if self._axis is None:
            return nest
        if not isinstance(nest, Tensor):
            return nest[start:stop]
        each = nest.shape[self._axis] // rows
        return nest.narrow(self._axis, start * each, (stop - start) * each).contiguous()

    def of_tensors(self, nest: Any) -> list[int | None]:
        """The axis of each of `tensors_in(nest)`."""
        if self._children is None:
            return [self._axis if isinstance(nest, Tensor) else None] * len(tensors_in(nest))
        pairs = zip(self._children, _children(nest) or (), strict=True)
        return [axis for axes, child in pairs for axis in axes.of_tensors(child)]
