"""What the best constant prediction scores on a user's task, since learning the mean is no achievement."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ....sweeps.protocol import Metrics
from ..rows.base import Part
from ..rows.nests import RowAxes, map_tensors, tensors_in
from .learner import Learner, target_of
from .randomness import Randomness
from .scoring import ScoreFunction, Scorer
from .workload import Workload

# With more outputs than this, only the closed forms are tried.
MOST_OUTPUTS_TO_REFINE = 1 << 20
# A constant that grows past this many times its start is running away: the loss has no floor.
_RUNAWAY = 1e4


def _logits(outputs: Any) -> Tensor:
    return getattr(outputs, "logits", outputs)


# `batch_loss` hides the loss, unless it equals one of these.
_USUAL_LOSSES: tuple[ScoreFunction, ...] = (
    lambda outputs, y: functional.cross_entropy(_logits(outputs).flatten(0, -2), y.flatten()),
    lambda outputs, y: functional.cross_entropy(_logits(outputs)[:, :-1].flatten(0, -2), y[:, 1:].flatten()),
    lambda outputs, y: functional.nll_loss(outputs, y),
    lambda outputs, y: functional.mse_loss(_logits(outputs).reshape(y.shape), y),
    lambda outputs, y: functional.binary_cross_entropy_with_logits(_logits(outputs).reshape(y.shape), y.float()),
)


def constant_metrics(workload: Workload, scorer: Scorer) -> Metrics:
    """A split is left out where no constant is found. Its reference is then the initial score, and says so."""
    metrics = Metrics()
    with Randomness(0, workload.device), suppress(Exception):
        learner = workload.learner().eval()
        loss = _loss_on_outputs(learner, workload.few_rows())
        for split, rows in scorer.samples[False].items():
            with suppress(Exception):
                values = _best_values(learner, deepcopy(loss), workload, scorer, split, rows)
                names = (f"{split}_{name}" for name in ("loss", *workload.task.metrics))
                metrics |= {name: value for name, value in zip(names, values, strict=True) if math.isfinite(value)}
    return metrics


def _loss_on_outputs(learner: Learner, batch: Any) -> Any:
    if not learner.takes_batch:
        return learner.loss
    outputs, expected = _on_cpu(learner.outputs(batch)), float(learner.batch_loss(batch)[0].detach())
    for loss in _USUAL_LOSSES:
        with suppress(Exception):
            if math.isclose(loss(outputs, _on_cpu(target_of(batch))), expected, rel_tol=1e-5):
                return loss
    raise LookupError("the loss is none of the usual ones")


def _on_cpu(nest: Any) -> Any:
    """Where a value that a loss refuses is an error, and not the end of a GPU's context."""
    return map_tensors(lambda each: each.detach().cpu(), nest)


class _Output:
    """One learned tensor of the outputs, which a constant replaces."""

    def __init__(self, sample: Tensor, row_axis: int, sample_targets: list[Tensor]) -> None:
        self._sample, self._axis, self._labels_at = sample, None, None
        for at, target in enumerate(sample_targets):
            for axis in (
                {sample.dim() - 1, 1} - {row_axis} if not target.is_floating_point() and sample.dim() > 1 else ()
            ):
                if sample.shape[axis] > 1 and sample.numel() == target.numel() * sample.shape[axis]:
                    self._axis, self._labels_at = axis, at
        # Over classes alone where there are labels, so that a text's constant is its token frequencies.
        self._shared = [
            at for at in range(sample.dim()) if (at == row_axis if self._axis is None else at != self._axis)
        ]
        self._row_axis, axis = row_axis, -1 if self._axis is None else self._axis
        self.finish: Callable[[Tensor], Tensor] = lambda values: values
        if sample.dim() > 1 and sample.shape[axis] > 1:
            if torch.allclose(sample.exp().sum(axis), sample.new_ones(()), atol=1e-4):
                self.finish = lambda values: values.log_softmax(axis)
            elif sample.min() >= 0 and torch.allclose(sample.sum(axis), sample.new_ones(()), atol=1e-4):
                self.finish = lambda values: values.softmax(axis)

    def starts(self, targets: list[list[Tensor]]) -> list[Tensor]:
        """The model's mean output, and the answers for squared error and the two cross-entropies."""
        own = self._sample.mean(self._shared, keepdim=True)
        if self._labels_at is not None:
            labels = torch.cat([each[self._labels_at].flatten() for each in targets])
            counts = torch.bincount(labels[labels >= 0].long(), minlength=own.numel())[: own.numel()]
            return [own, *[(counts / counts.sum()).clamp(min=1e-12).log().to(own.dtype).view(own.shape)] * 2]
        for at, target in enumerate(targets[0]):
            if target.numel() == self._sample.numel() and self._row_axis == 0:
                mean = torch.cat([each[at].reshape(-1, own.numel()) for each in targets]).double().mean(0)
                return [own, *(each.to(own.dtype).view(own.shape) for each in (mean, mean.logit(1e-12)))]
        return [own] * 3


def _best_values(learner: Learner, loss: Any, workload: Workload, scorer: Scorer, split: str, rows: Any) -> list[float]:
    learned, parts = _outputs_without_values(learner, workload, scorer.parts(split, rows, runs=1))
    way, loss = scorer.way(len(rows)), loss.cpu() if isinstance(loss, nn.Module) else loss

    def values(functions: list[ScoreFunction], constants: list[Tensor]) -> list[Tensor]:
        finished = dict(
            zip(learned, (each.finish(own) for each, own in zip(learned.values(), constants, strict=True)), strict=True)
        )
        filled = ((_replaced(outputs, finished), part) for outputs, part in parts)
        return scorer.combine(functions, filled, way, has_loss=True)

    best: list[Any] = [math.inf, None]

    def tried(constants: list[Tensor]) -> Tensor:
        (value,) = values([loss], constants)
        if value.item() < best[0]:
            best[:] = value.item(), [each.detach().clone() for each in constants]
        return value

    targets = [tensors_in(part.batch) for _, part in parts]
    for start in zip(*(each.starts(targets) for each in learned.values()), strict=True):
        with suppress(Exception), torch.no_grad():
            tried(list(start))
    if sum(each.numel() for outputs, _ in parts for each in tensors_in(outputs)) <= MOST_OUTPUTS_TO_REFINE:
        scale = 1 + max(each.abs().max() for each in best[1])
        _refine(tried, best[1], list(loss.parameters()) if isinstance(loss, nn.Module) else [])
        if max(each.abs().max() for each in best[1]) > _RUNAWAY * scale:
            return [math.nan] * (1 + len(workload.task.metrics))
    with torch.no_grad():
        metrics = [metric.function for metric in workload.task.metrics.values()]
        return [best[0], *map(float, values([loss, *metrics], best[1])[1:])]


def _outputs_without_values(
    learner: Learner, workload: Workload, parts: Iterator[Part]
) -> tuple[dict[int, _Output], list[tuple[Any, Part]]]:
    """Learned tensors keep only their shapes, since all logits together may not fit. Parts keep their targets."""
    learned: dict[int, _Output] = {}
    found = []
    for part in parts:
        with torch.set_grad_enabled(not learned or workload.traits.needs_grad):
            outputs, target = learner.outputs(part.batch), _on_cpu(target_of(part.batch))
        if not learned:
            axes: RowAxes | None = workload.traits.output_axes
            tensors = tensors_in(outputs)
            row_axes = axes.of_tensors((outputs, target)) if axes else [0 if each.dim() else None for each in tensors]
            learned = {
                at: _Output(_on_cpu(each), axis, tensors_in(target))
                for at, (each, axis) in enumerate(zip(tensors, row_axes, strict=False))
                if each.requires_grad and axis is not None
            }
        found.append(
            (
                _replaced(outputs, dict.fromkeys(learned, torch.empty((), device="meta"))),
                Part((None, target), part.rows),
            )
        )
    return learned, found


def _replaced(outputs: Any, constants: dict[int, Tensor]) -> Any:
    """With these in place of the tensors at their positions, and all others on the CPU."""
    positions = count()

    def replace(each: Tensor) -> Tensor:
        constant = constants.get(next(positions))
        return _on_cpu(each) if constant is None else constant.expand(each.shape).contiguous()

    return map_tensors(replace, outputs)


def _refine(tried: Callable[[list[Tensor]], Tensor], start: list[Tensor], of_loss: list[Tensor]) -> None:
    constants = [each.clone().requires_grad_() for each in start]
    search = torch.optim.LBFGS([*constants, *of_loss], max_iter=40, tolerance_grad=1e-6, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        search.zero_grad()
        (value := tried(constants)).backward()
        return value

    with suppress(Exception):  # A loss may refuse what the search tries, such as a negative variance.
        search.step(closure)
