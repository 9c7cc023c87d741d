"""Carries out orders. It knows nothing of Ray, so tests and benchmarks can drive it directly."""

import time
import traceback
from collections import deque

from ..optimizers import Rule
from ..sweeps.errors import InputError
from ..sweeps.planning.widths import engine_for, is_own_loop
from ..sweeps.protocol import Order, Outcome, Pack, PackReport, Report, Spoilage
from .allocator import keep_freed_memory
from .data.splits import Fetch
from .engines import load_engine
from .engines.interface import DeviceSpoiled
from .engines.loops.training import LoopEngine, LoopTraining
from .models import build_task
from .plugins.importing import import_plugins, load_optimizer
from .progress import note_progress
from .training import LoadedProblem, PackTraining, failure_of

# Loaded data is kept for the next packs: that of many small problems, or of two large ones.
SMALL_KEPT, LARGE_KEPT, SMALL_BELOW = 32, 2, 10**7
_SECONDS_BETWEEN_LOOKS = 1e-4

Training = PackTraining | LoopTraining


class Runner:
    def __init__(self, device: str = "cpu", threads: int = 1, as_on_gpu: bool = False) -> None:
        """`as_on_gpu` trains in lanes on a CPU too, with traces in place of CUDA graphs."""
        keep_freed_memory(of_any_size=False)
        self.device, self._threads, self._as_on_gpu = device, threads, as_on_gpu
        self._loaded: dict[tuple[str, str], LoadedProblem] = {}
        self._loops = LoopEngine(device, threads)
        self._held: list[Training] = []
        self._most_that_fit: int | None = None

    def carry_out(self, order: Order, fetch: Fetch) -> Report:
        """Train for one time slice: on with the packs held from the last order, and the new ones as room allows."""
        began, reports, notes = time.monotonic(), list[PackReport](), dict[str, None]()
        spoilage = None
        try:
            if order.action == "suspend":
                reports += [each.report(with_checkpoint=True) for each in self._held]
            if order.action != "continue":
                self._let_go()
            for training in self._train(order, fetch, began + order.slice_seconds, reports):
                notes |= dict.fromkeys(training.engine.notes)
            reports += [self._report(each, order) for each in self._held]
            self._held = [each for each in self._held if not each.ended]  # A checkpoint takes the scores that are due.
        except DeviceSpoiled as error:
            spoilage = self._give_up(error, reports)
        if not self._held:
            self._most_that_fit = None
        holding = [each.pack.id for each in self._held]
        takes_more = all(each.engine.most_at_once > 1 and not each.pack.attempts for each in self._held)
        is_resumable = all(each.is_resumable for each in self._held)
        return Report(reports, holding, time.monotonic() - began, takes_more, list(notes), spoilage, is_resumable)

    def _train(self, order: Order, fetch: Fetch, deadline: float, reports: list[PackReport]) -> list[Training]:
        """Adds to `reports` those packs that end. Returns all that it worked on."""
        waiting, met = deque(order.packs), list(self._held)
        while waiting or self._held:
            if waiting and self._has_room():
                pack = waiting.popleft()
                try:
                    self._held.append(self._start(pack, order, fetch))
                    met.append(self._held[-1])
                except (Exception, SystemExit) as error:
                    reports.append(PackReport(pack.id, [failure_of(error)] * len(pack.runs), 1.0))
            if not self._advance_all():
                time.sleep(_SECONDS_BETWEEN_LOOKS)
            reports += [each.report() for each in self._held if each.ended]
            self._held = [each for each in self._held if not each.ended]
            if time.monotonic() >= deadline:
                break
        return met

    def _advance_all(self) -> bool:
        """Whether there was anything to do but wait for the device."""
        did_something = not self._held
        for training in self._held:
            if training.is_busy:
                continue
            others = sum(each.is_open for each in self._held if each is not training)
            if training.is_open or self._most_that_fit is None or others < self._most_that_fit:
                did_something = True
                if not training.advance(has_company=bool(others)):
                    self._most_that_fit = others
        return did_something

    def _has_room(self) -> bool:
        limits = [each.engine.most_at_once for each in self._held] + [self._most_that_fit or len(self._held) + 1]
        return len(self._held) < min(limits)

    def _report(self, training: Training, order: Order) -> PackReport:
        if is_due := time.monotonic() - training.checkpointed_at >= order.checkpoint_seconds:
            training.checkpointed_at = time.monotonic()
        return training.report(with_checkpoint=is_due)

    def _let_go(self) -> None:
        held, self._held = self._held, []
        for training in held:
            training.close()

    def _give_up(self, error: DeviceSpoiled, reports: list[PackReport]) -> Spoilage:
        """A fault on the device may be any lane's, so only a pack that was alone is blamed."""
        packs, self._held = [each.pack for each in self._held], []
        if len(packs) == 1 and not error.by_capture:
            failure = Outcome("failed", error="".join(traceback.format_exception(error)))
            reports.append(PackReport(packs[0].id, [failure] * len(packs[0].runs), 1.0))
        return Spoilage(
            str(error), error.by_capture, [each.id for each in packs if len(packs) > 1 and not error.by_capture]
        )

    def _start(self, pack: Pack, order: Order, fetch: Fetch) -> Training:
        if is_own_loop(pack.problem):
            return self._loops.start(pack, order.plugins, fetch)
        if order.plugins:
            import_plugins(order.plugins, fetch)
        problem, optimizer = pack.problem, load_optimizer(pack.optimizer)
        on_gpu = self._as_on_gpu or self.device == "cuda"
        name = engine_for(problem, isinstance(optimizer, Rule), "cuda" if on_gpu else "cpu")
        key = name, problem.model_dump_json(exclude={"lr_schedule", "clip_norm", "groups"})
        loaded = self._loaded.pop(key, None)
        is_small = problem.extent.rows * problem.extent.row_cost < SMALL_BELOW
        while len(self._loaded) >= (SMALL_KEPT if is_small else LARGE_KEPT):
            del self._loaded[next(iter(self._loaded))]
        if not loaded:
            device = self.device if name == "lanes" else "cpu"
            if device == "cuda":
                _require_gpu()
            task = build_task(problem.task, fetch, device)
            note_progress()
            loaded = LoadedProblem(load_engine(name, task, problem, device, self._threads))
        self._loaded[key] = loaded
        loaded.engine.may_capture &= order.may_capture
        return PackTraining(pack, loaded, optimizer)


def _require_gpu() -> None:
    from .engines.lanes.device import why_unusable

    if reason := why_unusable():
        raise InputError("resources", reason)
