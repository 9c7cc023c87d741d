"""A pack whose step is recorded once for each shape of batch, and then replayed. The host never waits for it."""

import pickle
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..interface import RunMetrics
from ..networks.python_state import in_reach
from ..networks.randomness import host_state
from ..networks.rule_stepper import RuleStepper
from ..networks.trainer import NetworkTrainer
from ..rows.base import Part
from ..rows.nests import PLAIN_VALUES, leaves, map_tensors, tensors_in
from ..rows.resident import TensorRows
from .capture import Capture, Mark, NotCapturable

MOST_GRAPHS = 48
MOST_SHAPES_REMEMBERED = 4096
LONGEST_CHUNK = 128
# Enough that the device has work while the host serves the other lanes.
CHUNKS_IN_FLIGHT = 3
# The shape of a batch that holds objects which a graph could not be given anew.
_UNIQUE = object()


class Lane(NetworkTrainer):
    def __init__(self, capture: Capture, replays: bool, *arguments: Any) -> None:
        """Without `replays` it takes every step eagerly, though still on its own stream."""
        self._capture, self._may_record, self.replayed = capture, replays, 0
        self._marks: deque[Mark] = deque()
        self._scores_due: Mark | None = None
        self._replays: dict[Hashable, Callable[[], Any] | None] = {}
        self._inputs: dict[Hashable, list[Part]] = {}
        try:
            with capture.running():
                super().__init__(*arguments)
                self._kept, train, device = (
                    np.arange(self.model.runs),
                    self._workload.splits["train"],
                    self._workload.device,
                )
                self._resident = train if isinstance(train, TensorRows) else None
                self.longest_chunk = min(self.longest_chunk, LONGEST_CHUNK)
                # A graph finds all that changes here: each step's factor, as the bits of a float64, and its rows.
                columns = 1 + (self._problem.batch_size if self._resident else 0)
                self._table = torch.zeros(self.longest_chunk, columns, dtype=torch.int64, device=device)
                self._cursor = torch.zeros(1, dtype=torch.int64, device=device)
        except BaseException:
            capture.close()
            raise
        self._order = train.order(self._seed, self._problem.batch_size, 0) if self._resident else None

    @property
    def is_busy(self) -> bool:
        if self._scores_due:
            return not self._scores_due.query()
        while self._marks and self._marks[0].query():
            self._marks.popleft()
        return len(self._marks) >= CHUNKS_IN_FLIGHT

    def train(self, steps: int) -> None:
        with self._capture.running(), self.randomness:
            factors = self._begin(steps)
            rows = self._order.take(steps) if self._order else np.empty((steps, 0), np.int64)
            table = torch.from_numpy(np.column_stack([factors.view(np.int64), rows]))
            self._table[:steps].copy_(table.pin_memory() if self._table.is_cuda else table, non_blocking=True)
            self._cursor.zero_()
            for factor, own in zip(factors.tolist(), rows, strict=True):
                with self._norms.around(self._steps_done):
                    self._step(factor, *((self._resident.length_of(own), None) if self._resident else self._loaded()))
                self._steps_done += 1
        self._marks.append(self._capture.mark())

    def evaluate(self, for_curve: bool) -> Callable[[], RunMetrics]:
        with (
            self._capture.running(),
            torch.compiler.set_stance("force_eager") if self._problem.compiles else nullcontext(),
        ):
            scores = self._scores(for_curve).to("cpu", non_blocking=True)
        due = self._scores_due = self._capture.mark()

        def delivered() -> RunMetrics:
            due.synchronize()
            self._scores_due = None
            return dict(zip(self._score_names(for_curve), scores.numpy()[self._kept].T, strict=True))

        return delivered

    def keep(self, runs: np.ndarray) -> None:
        """The others stay in the graph, where they cost next to nothing."""
        self._kept = self._kept[runs]

    def wait(self) -> None:
        self._capture.mark().synchronize()

    def weights(self, run: int) -> dict[str, np.ndarray]:
        self.wait()
        return super().weights(int(self._kept[run]))

    def state(self) -> Any:
        self.wait()
        return super().state()

    def restore(self, state: Any) -> None:
        with self._capture.running():
            super().restore(state)
        self.wait()
        if self._order:
            self._order.skip(self._steps_done)

    def close(self) -> None:
        super().close()
        self._capture.close()
        self._replays.clear()

    def _loaded(self) -> tuple[Hashable, list[Part]]:
        """The next batch from the host, after all that a graph of its step would depend on."""
        parts = self._next_parts()
        shape = tuple((each.shape, each.dtype) if isinstance(each, Tensor) else each for each in leaves(parts))
        is_plain = all(
            isinstance(each, PLAIN_VALUES) or getattr(each, "layout", None) == torch.strided for each in leaves(parts)
        )
        if not is_plain:
            return _UNIQUE, parts
        if shape in self._inputs:
            torch._foreach_copy_(tensors_in(self._inputs[shape]), tensors_in(parts))
        elif self._will_record(shape):
            self._inputs[shape] = map_tensors(torch.clone, parts)
        return shape, self._inputs.get(shape, parts)

    def _step(self, factor: float, shape: Any, parts: list[Part] | None) -> None:
        if isinstance(self._stepper, RuleStepper):
            step = partial(self._whole_step, shape, parts)
            if not self._norms.wants_gradient:
                self._run(shape, step)
            elif self._replays.keys() <= {shape} and shape is not _UNIQUE:
                self._set_gradients(self._run(shape, step))
            else:
                step()
            return

        def gradient() -> Tensor:
            loss, *gradients = self._run(shape, partial(self._gradient_alone, shape, parts))
            self._set_gradients(gradients)
            self._norms.take_gradient()
            return loss.clone()

        # A class may do anything in Python, so only the gradient is replayed.
        self._stepper.step(gradient, factor)
        self._cursor += 1

    def _set_gradients(self, gradients: list[Any]) -> None:
        for weight, own in zip(self.model.weights, gradients, strict=True):
            weight.grad = own

    def _whole_step(self, shape: Any, parts: list[Part] | None) -> list[Any]:
        """Returns the gradients while there is one shape. To hold them for each of many graphs would cost memory."""
        factor, parts = self._read_table(shape, parts)
        self._stepper.step(partial(self._gradient, parts), factor)
        self._cursor += 1
        return [weight.grad for weight in self.model.weights] if len(self._replays) <= 1 else []

    def _gradient_alone(self, shape: Any, parts: list[Part] | None) -> list[Any]:
        return [self._gradient(self._read_table(shape, parts)[1]), *(weight.grad for weight in self.model.weights)]

    def _read_table(self, length: Any, parts: list[Part] | None) -> tuple[Tensor, list[Part]]:
        row, problem = self._table.index_select(0, self._cursor)[0], self._problem
        if self._resident:
            parts = self._resident.step_parts(row[1:], length, problem.micro_batch_size or problem.batch_size)
        assert parts
        return row[:1].view(torch.float64), parts

    def _will_record(self, shape: Hashable) -> bool:
        """A shape's first step is eager, and warms up whatever is made on first use. Its second is recorded."""
        return self._may_record and shape in self._replays and sum(map(bool, self._replays.values())) < MOST_GRAPHS

    def _run(self, shape: Hashable, step: Callable[[], Any]) -> Any:
        if replay := self._replays.get(shape):
            self.replayed += 1
            return replay()
        if self._will_record(shape):
            result, self._replays[shape] = self._capture.record(partial(self._watched, step))
            return result
        if shape is not _UNIQUE and len(self._replays) < MOST_SHAPES_REMEMBERED:
            self._replays[shape] = None
        return step()

    def _watched(self, step: Callable[[], Any]) -> Any:
        """Comparing a few steps would miss a count that matters only later, so any change in Python is refused."""

        def random_state() -> bytes:
            python, numpy, of_torch = host_state()
            return pickle.dumps((python, numpy, of_torch.numpy() if self._table.is_cuda else None))

        before, drawn = in_reach(self.model.learner), random_state()
        result = step()
        if changed := [name for name, value in in_reach(self.model.learner).items() if before.get(name) != value]:
            raise NotCapturable(f"the step changes {changed[0]} in Python")
        if random_state() != drawn:
            raise NotCapturable("the step draws random numbers on the host")
        return result
