"""Carries out orders. It knows nothing of Ray, so tests and benchmarks can drive it directly."""

import time
import traceback
from collections.abc import Callable
from functools import cache

from ..optimizers import RULES
from ..sweeps.plan import Problem
from ..sweeps.protocol import Metrics, Order, Outcome, Pack, PackedRun, PackReport, Report
from .allocator import keep_freed_memory
from .data.splits import Fetch
from .plugins.importing import import_plugins, load_optimizer
from .training import PackTraining, finite_or_none
from .workload import Workload

# Loaded data is kept for the next packs: that of many small problems, or of two large ones.
SMALL_KEPT, LARGE_KEPT, SMALL_BELOW = 32, 2, 10**7

_Loaded = tuple[Workload, Callable[[int], tuple[Metrics, Metrics]]]


class Engine:
    def __init__(self, device: str = "cpu", threads: int = 1) -> None:
        keep_freed_memory(of_any_size=False)
        self._device, self._threads = device, threads
        self._loaded: dict[str, _Loaded] = {}
        self._held: PackTraining | None = None
        self._checkpointed_at = 0.0

    def carry_out(self, order: Order, fetch: Fetch) -> Report:
        """Train for one time slice: the packs in turn, or on with the one held from the last order."""
        began = time.monotonic()
        deadline, reports = began + order.slice_seconds, []
        held, self._held = self._held, None
        if held and order.action == "suspend":
            reports.append(held.report(with_checkpoint=True))
        elif held and order.action == "continue":
            reports.append(self._advance(held, order, deadline))
        del held
        for pack in order.packs:
            self._checkpointed_at = time.monotonic()
            try:
                reports.append(self._advance(self._start(pack, order, fetch), order, deadline))
            except Exception:
                failure = Outcome("failed", error=traceback.format_exc())
                reports.append(PackReport(pack.id, [failure] * len(pack.runs), 1.0))
            if self._held or time.monotonic() >= deadline:
                break
        return Report(reports, self._held.pack.id if self._held else None, time.monotonic() - began)

    def _advance(self, training: PackTraining, order: Order, deadline: float) -> PackReport:
        training.advance(deadline)
        is_due = time.monotonic() - self._checkpointed_at >= order.checkpoint_seconds
        report = training.report(with_checkpoint=is_due)
        if is_due:
            self._checkpointed_at = time.monotonic()
        self._held = None if training.ended else training
        return report

    def _start(self, pack: Pack, order: Order, fetch: Fetch) -> PackTraining:
        if order.plugins:
            import_plugins(order.plugins, fetch)
        key = pack.problem.model_dump_json()
        loaded = self._loaded.pop(key, None)
        is_small = pack.problem.extent.rows * pack.problem.extent.row_cost < SMALL_BELOW
        while len(self._loaded) >= (SMALL_KEPT if is_small else LARGE_KEPT):
            del self._loaded[next(iter(self._loaded))]
        workload, initial = self._loaded[key] = loaded or self._load(pack.problem, fetch)
        return PackTraining(pack, workload, load_optimizer(pack.optimizer), initial)

    def _load(self, problem: Problem, fetch: Fetch) -> _Loaded:
        workload = load_workload(problem, fetch, self._device, self._threads)

        @cache
        def initial(seed: int) -> tuple[Metrics, Metrics]:
            trainer = workload.trainer(RULES["sgd"], [PackedRun(1.0, dict(RULES["sgd"].defaults))], seed)
            whole, sample = (
                {name: finite_or_none(float(values[0])) for name, values in trainer.evaluate(for_curve).items()}
                for for_curve in (False, True)
            )
            if whole["train_loss"] is None or whole.get("val_loss", 0) is None:
                raise ValueError("the loss is not finite before the first step, so no step size can be at fault")
            return whole, sample

        return workload, initial


def load_workload(problem: Problem, fetch: Fetch, device: str, threads: int) -> Workload:
    # Imported here because torch takes seconds, and linear models do without it.
    if problem.task.kind.linear:
        from .linear.workload import LinearWorkload

        return LinearWorkload(problem, fetch)
    from .networks.tasks import load_network

    return load_network(problem, fetch, device, threads)
