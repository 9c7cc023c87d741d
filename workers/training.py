"""Takes one pack from its first step to its outcomes, a time slice at a time."""

import math
import pickle
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from ..optimizers import Rule
from ..sweeps.plan import Problem
from ..sweeps.protocol import Curve, Measures, Metrics, Outcome, Pack, PackReport, RunStatus
from .batches import BatchOrder
from .software import fingerprint
from .workload import CURVE_POINTS, Trainer, Workload

# Steps run in chunks, between which the clock is read. Where a chunk ends changes no result.
CHUNK_SECONDS = 0.05
MOST_ROWS_IN_CHUNK = 1 << 20


def evaluation_steps(problem: Problem) -> list[int]:
    """Where curves get a point and divergence is looked for."""
    points = max(1, min(CURVE_POINTS, problem.steps // 10))
    return [problem.steps * point // points for point in range(1, points + 1)]


def finite_or_none(value: float) -> float | None:
    return value if math.isfinite(value) else None


@dataclass
class _Progress:
    """All that a checkpoint holds besides the trainer's state."""

    outcomes: list[Outcome]
    waiting: list[list[int]]
    """Groups of runs yet to start. There is one, unless the pack had to be narrowed."""
    group: list[int] = field(default_factory=list)
    live: list[int] = field(default_factory=list)
    """The runs of the group in training that have not ended."""
    step: int = 0
    order: BatchOrder | None = None
    curves: dict[int, Curve] = field(default_factory=dict)


class PackTraining:
    def __init__(
        self, pack: Pack, workload: Workload, optimizer: Rule | type, initial: Callable[[int], tuple[Metrics, Metrics]]
    ) -> None:
        """`initial` gives a seed's metrics before training: on all rows, and on the curve's sample."""
        self.pack, self._workload, self._optimizer = pack, workload, optimizer
        self._initial, self._curve_start = initial(pack.seed)
        self._marks = evaluation_steps(pack.problem)
        problem, count = pack.problem, len(pack.runs)
        step_cost = count * (problem.batch_size * problem.extent.row_cost + problem.extent.weights)
        self._chunk = max(1, 10**7 // step_cost) if problem.task.kind.linear else 1
        # A pack that keeps killing its worker may be too large for the machine's memory.
        width = max(1, count >> 2 * max(0, pack.attempts - 3))
        groups = [list(range(start, min(count, start + width))) for start in range(0, count, width)]
        self._progress = _Progress([Outcome("pending")] * count, groups)
        self._trainer: Trainer | None = None
        if pack.checkpoint and pack.checkpoint.startswith(fingerprint().encode()):
            self._progress, state = pickle.loads(memoryview(pack.checkpoint)[len(fingerprint()) :])
            if state is not None:
                # Built whole and then thinned, as the first time: a lone survivor would else round differently.
                self._trainer = self._new_trainer()
                if self._progress.live != self._progress.group:
                    self._trainer.keep(np.searchsorted(self._progress.group, self._progress.live))
                self._trainer.restore(state)

    @property
    def ended(self) -> bool:
        return not (self._progress.live or self._progress.waiting)

    def advance(self, deadline: float) -> None:
        """Train until the pack ends or the monotonic clock passes `deadline`."""
        while not self.ended:
            try:
                self._train_chunk()
            except Exception:
                error = traceback.format_exc()
                if not self._end_if_diverged():
                    self._narrow(error)
            if time.monotonic() >= deadline:
                return

    def report(self, with_checkpoint: bool = False) -> PackReport:
        progress = self._progress
        outcomes = [
            Outcome("pending", curve=progress.curves[run]) if run in progress.live else outcome
            for run, outcome in enumerate(progress.outcomes)
        ]
        done = sum(outcome.status != "pending" for outcome in outcomes)
        share = (done + len(progress.live) * progress.step / self.pack.problem.steps) / len(outcomes)
        checkpoint = None
        if with_checkpoint and not self.ended:
            state = self._trainer.state() if self._trainer else None
            checkpoint = fingerprint().encode() + pickle.dumps((progress, state), pickle.HIGHEST_PROTOCOL)
        return PackReport(self.pack.id, outcomes, share, checkpoint)

    def _new_trainer(self) -> Trainer:
        runs = [self.pack.runs[run] for run in self._progress.group]
        return self._workload.trainer(self._optimizer, runs, self.pack.seed)

    def _train_chunk(self) -> None:
        progress, problem = self._progress, self.pack.problem
        if not progress.live:
            progress.group = progress.live = progress.waiting.pop(0)
            progress.step = 0
            progress.order = BatchOrder(self.pack.seed, self._workload.rows, problem.batch_size)
            for run in progress.live:
                progress.curves[run] = {"step": [0], **{name: [value] for name, value in self._curve_start.items()}}
            self._trainer = self._new_trainer()
        assert self._trainer and progress.order
        mark = next(mark for mark in self._marks if mark > progress.step)
        steps = min(self._chunk, mark - progress.step, max(1, MOST_ROWS_IN_CHUNK // problem.batch_size))
        factors = problem.lr_schedule.factors(progress.step, progress.step + steps, problem.steps)
        began = time.monotonic()
        self._trainer.train(progress.order.take(steps), factors, progress.step)
        steps_per_second = steps / max(1e-6, time.monotonic() - began)
        self._chunk = max(1, min(8 * self._chunk, int(steps_per_second * CHUNK_SECONDS)))
        progress.step += steps
        if progress.step == mark:
            self._evaluate(self._trainer)

    def _evaluate(self, trainer: Trainer) -> None:
        progress = self._progress
        metrics = trainer.evaluate(for_curve=True)
        for name, values in {"step": np.full(len(progress.live), progress.step), **metrics}.items():
            for run, value in zip(progress.live, values.tolist(), strict=True):
                progress.curves[run][name].append(finite_or_none(value))
        is_last = progress.step == self.pack.problem.steps
        healthy = _has_finite_losses(metrics)
        if is_last:
            metrics = trainer.evaluate(for_curve=False)
            healthy &= _has_finite_losses(metrics)
        elif healthy.all():
            return
        for at, run in enumerate(progress.live):
            if not healthy[at]:
                self._end(run, "diverged", dict.fromkeys(metrics))
            elif is_last:
                final = {name: finite_or_none(float(values[at])) for name, values in metrics.items()}
                self._end(run, "finished", final)
        progress.live = [run for run in progress.live if progress.outcomes[run].status == "pending"]
        if progress.live:
            trainer.keep(np.flatnonzero(healthy))
        else:
            self._trainer = None

    def _end(self, run: int, status: RunStatus, final: Metrics) -> None:
        measures = Measures(initial=self._initial, final=final, constant=self._workload.constant)
        if self._workload.scale_spread:
            measures["scale_spread"] = self._workload.scale_spread
        self._progress.outcomes[run] = Outcome(status, measures, self._progress.curves.pop(run))

    def _end_if_diverged(self) -> bool:
        """Some losses and optimizers raise an error on NaN. Counted as failed, such runs would flatter the score."""
        progress = self._progress
        with suppress(Exception):
            if self._trainer and len(progress.live) == 1 and not _has_finite_losses(self._trainer.evaluate(True))[0]:
                self._end(progress.live[0], "diverged", dict.fromkeys(self._initial))
                progress.live, self._trainer = [], None
                return True
        return False

    def _narrow(self, error: str) -> None:
        """Start again in halves. That cures a lack of memory, and finds the one run at fault if there is one."""
        progress, self._trainer = self._progress, None
        runs, progress.live = progress.live, []
        if len(runs) == 1:
            progress.outcomes[runs[0]] = Outcome("failed", error=error)
        else:
            progress.waiting[:0] = [runs[: len(runs) // 2], runs[len(runs) // 2 :]]


def _has_finite_losses(metrics: dict[str, np.ndarray]) -> np.ndarray:
    return np.isfinite(metrics["train_loss"]) & np.isfinite(metrics.get("val_loss", 0.0))
