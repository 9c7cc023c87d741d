"""A split's loss and metrics: those of the whole split, whatever the parts that it goes through the model in."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from ....sweeps.models import definition_of
from ....sweeps.problem import SPLIT_NAMES, Problem
from ...batches import sample_rows
from ...progress import note_progress
from ..interface import CURVE_POINTS
from ..rows.base import Part
from ..rows.nests import map_tensors
from .learner import Learner, loss_and_count, target_of
from .randomness import Randomness
from .stacks import Autocast, Single
from .traits import parts_of
from .workload import Workload

# Metrics such as AUC need a split's outputs all at once.
MOST_OUTPUTS_AT_ONCE = 1 << 26
# A pass of this many multiplications holds at most a gigabyte or two.
MOST_COST_OF_ONE_PASS = 4 * 10**9

Way = Literal["one pass", "joined", "averaged"]
ScoreFunction = Callable[[Any, Any], Any]


class Scorer:
    def __init__(self, workload: Workload, problem: Problem) -> None:
        self._workload, self._problem, self._traits = workload, problem, workload.traits
        curve_splits = [name for name in workload.splits if name != "test"]
        # Sized so that the curve stays a few per cent of the work.
        for_curve = min(1000, max(32, problem.steps * problem.batch_size // (10 * CURVE_POINTS * len(curve_splits))))
        at_end = {"train": definition_of(problem.task.model).scored_rows(problem)}
        self.samples = {
            False: {
                name: sample_rows(len(rows), at_end.get(name, len(rows))) for name, rows in workload.splits.items()
            },
            True: {name: sample_rows(len(workload.splits[name]), for_curve) for name in curve_splits},
        }

    def names(self, for_curve: bool) -> list[str]:
        task = self._workload.task
        of_split = ("loss", *task.metrics, *getattr(task, "of_loss", ()))
        own = [f"{split}_{name}" for split in self.samples[for_curve] for name in of_split]
        return [*own, *getattr(self._workload.task, "of_weights", ())]

    def scores(self, model: Single, for_curve: bool) -> Tensor:
        """Runs × `names`, on the device. Unless a metric does, nothing is read back."""

        def of_one_run(learner: Learner) -> Tensor:
            with Randomness(0, self._workload.device):
                samples = self.samples[for_curve].items()
                values = [each for split, rows in samples for each in self._of_split(learner, split, rows, model)]
            values += [
                self._number(each(learner.model)) for each in getattr(self._workload.task, "of_weights", {}).values()
            ]
            return torch.stack(values)

        with torch.set_grad_enabled(self._traits.needs_grad):
            scores = model.map(of_one_run).detach().clone()
        with torch.no_grad():
            # A sum is finite only if every term is, and costs one pass with no mask to allocate.
            sums = [each.sum() if model.runs == 1 else each.reshape(model.runs, -1).sum(1) for each in model.weights]
            scores[:, 0] += (torch.stack(sums).reshape(-1, model.runs) * 0).sum(0)
        return scores

    def notes(self) -> list[str]:
        """Where a figure is a mean over parts and may differ from the whole split's."""
        task, traits, found = self._workload.task, self._traits, []
        if self._workload.is_built_in:
            return []
        for split, rows in self.samples[False].items():
            if (way := self.way(len(rows))) == "one pass":
                continue
            is_loss_exact = traits.says_count or (traits.adds_up if task.batch_loss else way == "joined")
            names = ["loss"] * (not is_loss_exact) + list(task.metrics) * (way == "averaged")
            cause = "are too large to hold" if traits.output_axes else "cannot be joined from parts"
            advice = "; return `(loss, count)` if the loss is a mean over something other than rows" * (
                not is_loss_exact
            )
            if names:
                means = ", ".join(f"{split}_{name}" for name in names)
                found.append(
                    f"the outputs for the {SPLIT_NAMES[split]} data {cause}, so {means} is a mean over parts{advice}"
                )
        if self._problem.micro_batch_size and not (traits.says_count or traits.adds_up):
            found.append(
                "the loss is not a mean over rows or labels, so micro-batches change the gradient; "
                "return `(loss, count)` to say what it is a mean over"
            )
        return found

    def way(self, rows: int) -> Way:
        traits, task, extent = self._traits, self._workload.task, self._problem.extent
        if self._workload.is_built_in:
            return "averaged"
        is_joinable = traits.output_axes and rows * traits.values_per_row <= MOST_OUTPUTS_AT_ONCE
        needs_outputs = task.loss or task.metrics
        is_exact = (is_joinable or not needs_outputs) and (task.loss or traits.says_count)
        if rows <= self.part_size(runs=1) or (not is_exact and rows * extent.row_cost <= MOST_COST_OF_ONE_PASS):
            return "one pass"
        return "joined" if is_joinable and needs_outputs else "averaged"

    def part_size(self, runs: int) -> int:
        """At least what a training step takes at once, which is known to fit, and more of small models."""
        problem = self._problem
        row_cost = runs * max(problem.extent.row_cost, problem.extent.weights)
        affordable = 10**10 if self._workload.device.type == "cuda" and not problem.micro_batch_size else 10**8
        return max(problem.micro_batch_size or problem.batch_size, min(1024, affordable // row_cost))

    def parts(self, split: str, rows: np.ndarray, runs: int) -> Iterator[Part]:
        way = self.way(len(rows))
        size, batch_axes = len(rows) if way == "one pass" else self.part_size(runs), self._traits.batch_axes
        for part in parts_of(self._workload.splits[split], rows, size, batch_axes if way == "joined" else None):
            yield part
            note_progress()

    def combine(
        self, functions: list[ScoreFunction], outputs: Iterable[tuple[Any, Part]], way: Way, has_loss: bool
    ) -> list[Tensor]:
        """Each function's value on the whole, from each part with its outputs. The first may be the loss."""
        if way == "joined" and self._traits.output_axes:
            joined, target = self._traits.output_axes.join([(each, target_of(part.batch)) for each, part in outputs])
            return [value for value, _ in self._apply(functions, joined, target, has_loss)]
        means = [_Mean() for _ in functions]
        for each, part in outputs:
            for at, (value, count) in enumerate(self._apply(functions, each, target_of(part.batch), has_loss)):
                is_loss = has_loss and at == 0
                means[at].add(value, count if count is not None else self._traits.count(part) if is_loss else part.rows)
        return [mean.value() for mean in means]

    def _of_split(self, learner: Learner, split: str, rows: np.ndarray, model: Single) -> list[Tensor]:
        functions = [learner.loss] * (not learner.takes_batch) + [
            each.function for each in self._workload.task.metrics.values()
        ]
        own_loss = _Mean()

        def outputs() -> Iterator[tuple[Any, Part]]:
            for part in self.parts(split, rows, model.runs):
                if learner.takes_batch:
                    loss, count = _under(model.autocast, learner.batch_loss, part.batch)
                    own_loss.add(loss.double(), self._traits.count(part) if count is None else count)
                yield _under(model.autocast, learner.outputs, part.batch) if functions else None, part

        values = self.combine(functions, outputs(), self.way(len(rows)), has_loss=not learner.takes_batch)
        values = [own_loss.value(), *values] if learner.takes_batch else values
        return [*values, *(each(values[0]) for each in getattr(self._workload.task, "of_loss", {}).values())]

    def _apply(
        self, functions: list[ScoreFunction], outputs: Any, target: Any, has_loss: bool
    ) -> Iterator[tuple[Tensor, Any]]:
        spoiled: Any = None
        # Many losses and metrics raise an error on NaN, which is a result.
        if isinstance(outputs, Tensor) and outputs.is_floating_point() and not self._workload.is_built_in:
            is_nan = outputs.isnan()
            outputs, spoiled = torch.where(is_nan, 0, outputs), is_nan.any()
        for at, function in enumerate(functions):
            value, count = (
                loss_and_count(function(outputs, target)) if has_loss and at == 0 else (function(outputs, target), None)
            )
            yield (
                self._number(value) if spoiled is None else torch.where(spoiled, torch.nan, self._number(value)),
                count,
            )

    def _number(self, value: Any) -> Tensor:
        if isinstance(value, Tensor):
            return value.double().reshape(()).to(self._workload.device)
        return torch.full((), float(value), dtype=torch.float64, device=self._workload.device)


class _Mean:
    def __init__(self) -> None:
        self._terms: list[tuple[Tensor, Any]] = []

    def add(self, value: Tensor, count: Any) -> None:
        self._terms.append((value, count))

    def value(self) -> Tensor:
        if len(self._terms) == 1:
            return self._terms[0][0]
        # The mean over no tokens at all is NaN.
        weighted = [
            torch.where(count > 0, value * count, 0) if isinstance(count, Tensor) else value * count
            for value, count in self._terms
            if isinstance(count, Tensor) or count
        ]
        return torch.stack(weighted).sum() / sum(count for _, count in self._terms)


def _under(autocast: Autocast, function: Callable[[Any], Any], batch: Any) -> Any:
    with autocast():
        returned = function(batch)
    return map_tensors(lambda each: (each.float() if each.dtype == torch.bfloat16 else each).detach(), returned)
