"""One run of a user's loop, for the runner, which treats it as it does a `PackTraining`."""

import hashlib
import time
from pathlib import Path

from platformdirs import user_cache_path

from ....sweeps.errors import InputError
from ....sweeps.models.command import MODEL as COMMAND
from ....sweeps.models.command import CommandKeys
from ....sweeps.models.function import FunctionKeys
from ....sweeps.models.loop import OWN_OPTIMIZER, Call, LoopKeys, metric_name
from ....sweeps.protocol import Measures, Outcome, Pack, PackReport
from ....sweeps.wording import duration
from ...data.splits import Fetch
from ...plugins.folders import unpacked
from ...plugins.snapshot import Snapshot
from ...progress import note_progress
from .children import loop_environment
from .command import CommandRun
from .function import FunctionRun, Host
from .running import Request, RunEnd, Running

LISTENING_SECONDS = 0.05


class LoopEngine:
    most_at_once = 1

    def __init__(self, device: str, threads: int) -> None:
        self._device, self._threads = device, threads
        self._code: str | None = None
        self._snapshot, self._moved = Snapshot(), dict[str, str]()
        self._host: Host | None = None
        self.notes: list[str] = []

    def start(self, pack: Pack, code: str | None, fetch: Fetch) -> "LoopTraining":
        """`code` is the hash of the sweep's plug-ins."""
        self._use(code, fetch)
        task, (run,) = pack.problem.task, pack.runs
        call, options = Call.of(task), LoopKeys.of(task).options
        folder = user_cache_path("stepsweep") / "runs" / pack.folder
        if "folder" in call.takes or not call.directory:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        directory = Path(self._moved.get(call.directory or "") or call.directory or folder)
        _require_unchanged(directory, call.sources)
        environment = loop_environment(self._device, self._threads)
        if task.model == COMMAND.name:
            given = {"lr": run.lr, "seed": pack.seed, "optimizer": pack.optimizer, "folder": str(folder)}
            keys, values = CommandKeys.of(task), options | run.options | given
            return LoopTraining(pack, self, CommandRun(keys, call.metric, values, directory, environment))
        if not (self._host and self._host.is_alive):
            self._host = Host(self._snapshot, environment)
        is_made = pack.optimizer != OWN_OPTIMIZER
        request = Request(
            function=FunctionKeys.of(task).function or "",
            takes=call.takes,
            options=options if is_made else options | run.options,
            optimizer=pack.optimizer if is_made else None,
            run=run,
            seed=pack.seed,
            folder=str(folder),
            directory=str(directory),
        )
        return LoopTraining(pack, self, FunctionRun(self._host, request, call.metric))

    def _use(self, code: str | None, fetch: Fetch) -> None:
        self.notes = []
        if code != self._code:
            snapshot = Snapshot.model_validate_json(bytes(fetch(code))) if code else Snapshot()
            self._moved = {folder: str(unpacked(archive)) for folder, archive in snapshot.archives.items()}
            self._code, self._snapshot, self._host = code, snapshot.moved(self._moved), None


def _require_unchanged(directory: Path, sources: dict[str, str]) -> None:
    if not directory.is_dir():
        raise InputError("task", f"this worker's machine has no folder {directory}")
    for name, digest in sources.items():
        path = directory / name
        if not path.is_file() or hashlib.sha256(path.read_bytes()).hexdigest() != digest:
            cause = f"{name} has changed since this sweep began, so further runs would not be comparable"
            raise InputError("task.command", f"{cause}; put it back and retry, or start a new sweep")


class LoopTraining:
    is_busy, is_resumable = False, False

    def __init__(self, pack: Pack, engine: LoopEngine, running: Running) -> None:
        self.pack, self.engine, self._running, self._keys = pack, engine, running, LoopKeys.of(pack.problem.task)
        self._began = self._heard_at = self.checkpointed_at = time.monotonic()
        self._outcome: Outcome | None = None

    @property
    def ended(self) -> bool:
        return self._outcome is not None

    @property
    def is_open(self) -> bool:
        return not self.ended

    def advance(self, has_company: bool = False) -> bool:
        if self._running.listen(LISTENING_SECONDS):
            self._heard_at = time.monotonic()
            note_progress()
        if ending := self._running.ending or self._reason_to_end():
            self.close()
            self._outcome = self._outcome_of(ending)
            self.engine.notes += self._running.notes
        return True

    def report(self, with_checkpoint: bool = False) -> PackReport:
        running = self._running
        outcome = self._outcome or Outcome("pending", curve=running.points.curve(), output=str(running.output))
        return PackReport(self.pack.id, [outcome], float(self.ended))

    def close(self) -> None:
        self._running.close()

    def _reason_to_end(self) -> RunEnd | None:
        now, limit = time.monotonic(), self._keys.time_limit
        if limit and now - self._began > limit:
            return RunEnd(f"The run passed its time_limit of {duration(limit)}.", may_retry=False)
        if now - self._heard_at > self.pack.stall_seconds:
            advice = "If it can be silent for that long, raise stall_seconds in the spec."
            return RunEnd(f"The run printed and reported nothing for {duration(now - self._heard_at)}. {advice}", False)
        return None

    def _outcome_of(self, ending: RunEnd) -> Outcome:
        """An error after a loss that is not finite is divergence: counted as failed, it would flatter the method."""
        running, points = self._running, self._running.points
        curve, output = points.curve(), str(running.output)
        if not points.has_diverged and (ending.error or not points.counts[running.metric]):
            error = f"{running.output.end()}\n{ending.error or running.why_no_score()}".strip()
            may_retry = bool(ending.error) and ending.may_retry
            return Outcome("failed", None, curve, error, may_retry, output, lacks_metric=not ending.error)
        final = dict.fromkeys([running.metric, *points.final]) if points.has_diverged else points.final
        measures = Measures(initial={}, final=final, constant={}, first=points.first)
        if self._keys.baseline:
            measures["baseline"] = {metric_name(name): score for name, score in self._keys.baseline.items()}
        return Outcome("diverged" if points.has_diverged else "finished", measures, curve, output=output)
