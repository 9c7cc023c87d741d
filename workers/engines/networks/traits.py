"""What a few rows show of a user's task: how its model is called, and how scores of parts make that of the whole."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...task import Task
from ..rows.base import Part, Rows
from ..rows.nests import RowAxes, tensors_in
from .learner import CALLS, Learner, MappingCall, loss_and_count, target_of
from .step import CountOf

IGNORED_LABEL = -100
# Two parts of these sizes. Their ratio tells a tensor's axis of rows from the others.
_PROBE_ROWS = (5, 7)
_CLOSE = 1e-4


def _rows(part: Part) -> int:
    return part.rows


def _labels(part: Part, first: int) -> Tensor:
    """From `first` on: a causal language model does not predict a text's first token."""
    return (target_of(part.batch)[..., first:] != IGNORED_LABEL).sum()


@dataclass(frozen=True)
class Traits:
    call: MappingCall = CALLS[0]
    needs_grad: bool = False
    """Whether even scoring needs autograd."""
    count: CountOf = _rows
    says_count: bool = False
    adds_up: bool = True
    """Whether the losses of parts, weighted by their counts, gave that of the whole."""
    output_axes: RowAxes | None = None
    """Of the pair of outputs and target, if parts of it can be joined."""
    batch_axes: RowAxes | None = None
    """Given where parts can be joined only if they are padded alike, and so must be cut from one batch."""
    values_per_row: int = 1


def parts_of(rows: Rows, sample: np.ndarray, size: int, batch_axes: RowAxes | None) -> Iterator[Part]:
    if batch_axes is None or len(sample) <= size:
        yield from rows.parts(sample, size)
        return
    (whole,) = rows.parts(sample, len(sample))
    for start in range(0, whole.rows, size):
        stop = min(start + size, whole.rows)
        yield Part(batch_axes.cut(whole.batch, start, stop, whole.rows), stop - start)


def probe(learner: Learner, task: Task, rows: Rows) -> Traits:
    """On a learner in eval mode, whose `call` is set."""
    sample = np.linspace(0, len(rows) - 1, sum(_PROBE_ROWS)).round().astype(int)
    sample = np.random.default_rng(0).permutation(sample)
    (whole,), parts = rows.parts(sample, len(sample)), list(rows.parts(sample, _PROBE_ROWS[1]))
    traits = Traits(learner.call)
    try:
        with torch.no_grad():
            learner.batch_loss(whole.batch)
    except RuntimeError:
        traits = replace(traits, needs_grad=True)
    with torch.set_grad_enabled(traits.needs_grad):
        traits = replace(traits, **_counting(learner, whole, parts))
        if task.metrics:
            _values(learner, task, learner.outputs(whole.batch), target_of(whole.batch))  # An error here is the user's.
        with suppress(Exception):  # Whatever cannot be joined is scored in another way.
            return replace(traits, **_joining(learner, task, whole, parts, rows.has_own_collate))
    return traits


def choose_call(learner: Learner, batch: Any) -> MappingCall:
    """The first way of passing a mapping that the model takes. If none does, the first, whose error will show."""
    for learner.call in CALLS:
        with suppress(Exception):
            learner.outputs(batch)
            return learner.call
    return CALLS[0]


def _counting(learner: Learner, whole: Part, parts: list[Part]) -> dict[str, Any]:
    expected, says_count = learner.batch_loss(whole.batch)
    losses, target = [learner.batch_loss(part.batch)[0].detach().double() for part in parts], target_of(whole.batch)
    counts: list[CountOf] = [_rows]
    if isinstance(target, Tensor) and not target.is_floating_point():
        counts[:0] = [partial(_labels, first=first) for first in range(min(2, target.dim()))]

    def error(count: CountOf) -> float:
        weights = [float(count(part)) for part in parts]
        mean = sum(float(loss) * weight for loss, weight in zip(losses, weights, strict=True) if weight)
        return abs(mean / max(1, sum(weights)) - float(expected.detach()))

    # At the start all rows have much the same loss, so a wrong count errs by little: only rounding is forgiven.
    rounding = 4 * torch.finfo(expected.dtype).eps * abs(float(expected.detach()))
    # A loss that draws at random, as a diffusion model's does, shows nothing, and is taken for a mean over rows.
    is_random = not torch.equal(expected, learner.batch_loss(whole.batch)[0])
    best = _rows if is_random else min(counts, key=lambda count: max(error(count), rounding))
    return {"count": best, "says_count": says_count is not None, "adds_up": is_random or error(best) <= 8 * rounding}


def _joining(learner: Learner, task: Task, whole: Part, parts: list[Part], may_pad: bool) -> dict[str, Any]:
    def pair(part: Part) -> tuple[Any, Any]:
        return learner.outputs(part.batch), target_of(part.batch)

    expected, sizes = _values(learner, task, *(at_once := pair(whole))), [part.rows for part in parts]
    ways: list[Callable[[], RowAxes | None]] = [lambda: None]
    outputs, target = (tensors_in(each) for each in at_once)
    if may_pad and (any(each.dim() > 2 for each in outputs) or any(each.dim() > 1 for each in target)):
        ways.insert(0, lambda: RowAxes(parts[0].batch, parts[1].batch, *sizes))
    is_random = not np.allclose(_values(learner, task, *pair(whole)), expected, _CLOSE, 1e-7, equal_nan=True)
    for way in ways:
        with suppress(Exception):
            batch_axes, cuts = way(), [(0, sizes[0]), (sizes[0], whole.rows)]
            own = [Part(batch_axes.cut(whole.batch, *cut, whole.rows), 0) for cut in cuts] if batch_axes else parts
            pairs = list(map(pair, own))
            axes = RowAxes(pairs[0], pairs[1], *sizes)
            joined = _values(learner, task, *axes.join(pairs))
            if is_random or np.allclose(joined, expected, _CLOSE, 1e-7, equal_nan=True):
                per_row = sum(each.numel() for each in tensors_in(at_once)) // whole.rows
                return {"output_axes": axes, "batch_axes": batch_axes, "values_per_row": max(1, per_row)}
    return {}


def _values(learner: Learner, task: Task, outputs: Any, target: Any) -> list[float]:
    loss = [] if learner.takes_batch else [loss_and_count(learner.loss(outputs, target))[0]]
    values = [*loss, *(metric.function(outputs, target) for metric in task.metrics.values())]
    return [float(each.detach() if isinstance(each, Tensor) else each) for each in values]
