"""Takes one pack from its first step to its outcomes, a chunk of steps at a time."""

import math
import pickle
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from ..sweeps.errors import InputError
from ..sweeps.protocol import Curve, Measures, Metrics, Outcome, Pack, PackReport, RunStatus
from .engines.interface import AT_START, DeviceSpoiled, Engine, Optimizer, RunMetrics, Trainer, evaluation_steps
from .progress import note_progress
from .software import fingerprint
from .weights import as_file, worth_sending

# Steps run in chunks, between which the clock is read.
CHUNK_SECONDS = 0.05


def failure_of(error: BaseException) -> Outcome:
    """What would only happen again is not retried."""
    if isinstance(error, InputError):
        return Outcome("failed", error=str(error), may_retry=False)
    return Outcome(
        "failed", error="".join(traceback.format_exception(error)), may_retry=not isinstance(error, SystemExit)
    )


def _metrics_of(scores: RunMetrics, run: int) -> Metrics:
    return {name: value if math.isfinite(value := float(values[run])) else None for name, values in scores.items()}


def _add_points(curves: list[Curve], step: int, scores: RunMetrics) -> None:
    """A curve may have series that the initial scores lack, such as the gradient's norm."""
    for name, values in scores.items():
        own, is_at_start = name.removeprefix(AT_START), name.startswith(AT_START)
        for curve, value in zip(curves, values.tolist(), strict=True):
            series = curve.get(own) or curve.setdefault(own, [None] * len(curve["step"]))
            if is_at_start:
                series[0] = value if math.isfinite(value) else None
            else:
                series.append(value if math.isfinite(value) else None)
    for curve in curves:
        curve["step"].append(step)


def _has_finite_losses(scores: RunMetrics) -> np.ndarray:
    return np.isfinite(scores["train_loss"]) & np.isfinite(scores.get("val_loss", 0.0))


class LoadedProblem:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._initial: dict[int, tuple[Metrics, Metrics]] = {}

    def initial(self, seed: int) -> tuple[Metrics, Metrics]:
        """A seed's metrics before training: on all rows, and on the curve's sample."""
        if seed not in self._initial:
            whole, sample = self.engine.initial(seed)
            if not _has_finite_losses(whole)[0]:
                raise ValueError("the loss is not finite before the first step, so no step size can be at fault")
            self._initial[seed] = _metrics_of(whole, 0), _metrics_of(sample, 0)
        return self._initial[seed]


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
    curves: dict[int, Curve] = field(default_factory=dict)


class PackTraining:
    is_resumable = True

    def __init__(self, pack: Pack, loaded: LoadedProblem, optimizer: Optimizer) -> None:
        self.pack, self.engine, self.checkpointed_at = pack, loaded.engine, time.monotonic()
        self._loaded, self._optimizer, self._marks, self._chunk = loaded, optimizer, evaluation_steps(pack.problem), 1
        # A pack that keeps killing its worker may be too large for the machine's memory.
        count, narrowings = len(pack.runs), max(0, pack.attempts - 3)
        width = max(1, count // 4**narrowings)
        groups = [list(range(start, min(count, start + width))) for start in range(0, count, width)]
        self._progress = _Progress([Outcome("pending")] * count, groups)
        self._trainer: Trainer | None = None
        self._saved_state: Any = None
        self._due_scores: list[Callable[[], RunMetrics]] = []
        if pack.checkpoint and pack.checkpoint.startswith(fingerprint().encode()):
            self._progress, self._saved_state = pickle.loads(memoryview(pack.checkpoint)[len(fingerprint()) :])

    @property
    def ended(self) -> bool:
        return not (self._progress.live or self._progress.waiting)

    @property
    def is_open(self) -> bool:
        """Whether it holds a trainer, and so memory."""
        return self._trainer is not None

    @property
    def is_busy(self) -> bool:
        try:
            return bool(self._trainer and self._trainer.is_busy)
        except RuntimeError:  # The device has failed, as the next step will show.
            return False

    def advance(self, has_company: bool = False) -> bool:
        """Do the next piece of work. False if it must wait until other packs have left more memory."""
        try:
            self._take_scores() if self._due_scores else self._train_chunk()
        except DeviceSpoiled:
            raise
        except (Exception, SystemExit) as error:
            is_mended = self.engine.recovers_from(error)
            if is_mended or (self.engine.lacks_memory(error) and has_company):
                self._start_again([self._progress.live])
                return is_mended
            self._fail_or_narrow(error)
        note_progress()
        return True

    def report(self, with_checkpoint: bool = False) -> PackReport:
        if with_checkpoint and self._due_scores:
            self.advance()
        progress = self._progress
        outcomes = [
            Outcome("pending", curve=progress.curves.get(run)) if run in progress.live else outcome
            for run, outcome in enumerate(progress.outcomes)
        ]
        done = sum(outcome.status != "pending" for outcome in outcomes)
        share = (done + len(progress.live) * progress.step / self.pack.problem.steps) / len(outcomes)
        checkpoint = None
        if with_checkpoint and not self.ended:
            state = self._trainer.state() if self._trainer else self._saved_state
            checkpoint = fingerprint().encode() + pickle.dumps((progress, state), pickle.HIGHEST_PROTOCOL)
        return PackReport(self.pack.id, outcomes, share, checkpoint)

    def close(self) -> None:
        trainer, self._trainer, self._due_scores = self._trainer, None, []
        if trainer:
            trainer.close()

    def _open(self) -> Trainer:
        progress, seed = self._progress, self.pack.seed
        if not progress.live:
            progress.group = progress.live = progress.waiting.pop(0)
            progress.step = 0
        start = self._loaded.initial(seed)[1]
        if not progress.step:
            progress.curves |= {
                run: {"step": [0], **{name: [value] for name, value in start.items()}} for run in progress.live
            }
        runs = [self.pack.runs[run] for run in progress.group]
        trainer = self._trainer = self.engine.start(self.pack.problem, self._optimizer, runs, seed)
        self._chunk = trainer.first_chunk
        if self._saved_state is not None:
            # Built whole and then thinned, as the first time: a lone survivor would else round differently.
            if progress.live != progress.group:
                trainer.keep(np.searchsorted(progress.group, progress.live))
            trainer.restore(self._saved_state)
            self._saved_state = None
        return trainer

    def _train_chunk(self) -> None:
        trainer, progress = self._trainer or self._open(), self._progress
        mark = next(mark for mark in self._marks if mark > progress.step)
        steps, began = min(self._chunk, mark - progress.step, trainer.longest_chunk), time.monotonic()
        trainer.train(steps)
        steps_per_second = steps / max(1e-6, time.monotonic() - began)
        self._chunk = max(1, min(8 * self._chunk, int(steps_per_second * CHUNK_SECONDS), trainer.longest_chunk))
        progress.step += steps
        if progress.step == mark:
            is_last = mark == self.pack.problem.steps
            self._due_scores = [trainer.evaluate(for_curve) for for_curve in (True, False)[: 1 + is_last]]
            if not trainer.is_busy:
                self._take_scores()

    def _take_scores(self) -> None:
        assert self._trainer
        progress, (sample, *whole) = self._progress, (due() for due in self._due_scores)
        self._due_scores = []
        _add_points([progress.curves[run] for run in progress.live], progress.step, sample)
        healthy = np.all([_has_finite_losses(each) for each in (sample, *whole)], axis=0)
        if healthy.all() and not whole:
            return
        for at, run in enumerate(progress.live):
            if not healthy[at]:
                self._end(run, "diverged")
            elif whole:
                self._end(run, "finished", _metrics_of(whole[0], at))
        if whole and any(self.pack.wanted_weights):
            self._add_weights()
        progress.live = [run for run in progress.live if progress.outcomes[run].status == "pending"]
        if progress.live:
            self._trainer.keep(np.flatnonzero(healthy))
        else:
            self.close()

    def _end(self, run: int, status: RunStatus, final: Metrics | None = None) -> None:
        initial, shares = self._loaded.initial(self.pack.seed)[0], self._trainer and self._trainer.shares
        measures = {"initial": initial, "final": final or dict.fromkeys(initial), **self.engine.facts}
        measures |= {"shares": shares} if shares else {}
        self._progress.outcomes[run] = Outcome(status, cast(Measures, measures), self._progress.curves.pop(run))

    def _add_weights(self) -> None:
        assert self._trainer
        outcomes, live = self._progress.outcomes, self._progress.live
        finals = {run: measures["final"] for run in live if (measures := outcomes[run].measures)}
        for run in worth_sending(self.pack, finals):
            outcomes[run] = replace(outcomes[run], weights=as_file(self._trainer.weights(live.index(run))))

    def _fail_or_narrow(self, error: BaseException) -> None:
        """Starting again in halves cures a lack of memory, and finds the one run at fault if there is one."""
        runs = self._progress.live
        if len(runs) > 1 and not isinstance(error, InputError):
            self._start_again([runs[: len(runs) // 2], runs[len(runs) // 2 :]])
            return
        if len(runs) == 1 and self._has_diverged():
            self._end(runs[0], "diverged")
        else:
            for run in runs:
                self._progress.outcomes[run] = failure_of(error)
        self._start_again([])

    def _has_diverged(self) -> bool:
        """Some losses and optimizers raise an error on NaN. Counted as failed, such runs would flatter the score."""
        with suppress(Exception, SystemExit):
            return self._trainer is not None and not _has_finite_losses(self._trainer.evaluate(for_curve=True)())[0]
        return False

    def _start_again(self, groups: list[list[int]]) -> None:
        self.close()
        self._progress.waiting[:0], self._progress.live, self._saved_state = groups, [], None
