"""Workers that do not come back from an order. A slow one is left alone until its limit, or until it is needed."""

import logging
from collections import Counter
from typing import NamedTuple

from sqlalchemy import func, select

from ...sweeps.protocol import Outcome, PackReport, Report
from ...sweeps.wording import duration
from ..config import Config
from ..context import Context
from ..db.models import EventRow, PackRow, RunRow, SweepRow
from . import packs
from .assigning import Assigner, Assignment, Queue

# How long a worker has to finish its time slice once it is needed elsewhere.
GRACE_SECONDS = 10
TRIES_AFTER_STALLS = 3

log = logging.getLogger(__name__)


class Stall(NamedTuple):
    """A worker that was killed, for the record of its sweep."""

    assignment: Assignment
    cause: str
    is_past_limit: bool
    """If not, it only made way, and that does not count against its packs."""


class StallWatch:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._needed_since: dict[str, float] = {}
        self._looked_at: dict[str, float] = {}

    def replace_stalled(self, assigner: Assigner, queue: Queue, limits: dict[str, float], now: float) -> list[Stall]:
        """`limits` has the `stall_seconds` of each sweep that has a silent worker."""
        silences, needed, stalls = assigner.pool.pulse.silences, _needed_elsewhere(assigner, queue), []
        self._needed_since = {name: self._needed_since.get(name, now) for name in needed}
        self._looked_at = {name: at for name, at in self._looked_at.items() if name in silences}
        for name in silences.keys() - assigner.assignments.keys():
            if silences[name] > self._config.stall_seconds:  # It never became ready.
                assigner.pool.kill(name)
        for name, assignment in list(assigner.assignments.items()):
            if not assignment.is_busy:
                continue
            silence, sweep = silences.get(name, 0.0), assignment.sweep
            has_had_grace = now - max(self._needed_since.get(name, now), assignment.since) > GRACE_SECONDS
            said = f"it made no progress for {duration(silence)}"
            if silence > limits.get(sweep, self._config.stall_seconds):
                advice = "If a step or a load can take that long, raise stall_seconds in the spec."
                stalls.append(Stall(assignment, f"{said}. {advice}", is_past_limit=True))
                assigner.kill(name)
            elif has_had_grace and not queue.is_unended(sweep):
                assigner.kill(name)
            elif has_had_grace and silence > self._config.silence_seconds:
                stalls.append(Stall(assignment, f"{said}, and {needed[name]}.", is_past_limit=False))
                assigner.kill(name)
            elif silence > self._looked_at.get(name, 0) + self._config.silence_seconds:
                self._looked_at[name] = silence
                assigner.pool.kill_if_stopped(assignment.worker)
        return stalls


def _needed_elsewhere(assigner: Assigner, queue: Queue) -> dict[str, str]:
    """The busy workers that would be taken off their sweeps if they came back now, and why."""
    busy = {name: each for name, each in assigner.assignments.items() if each.is_busy and not queue.is_stopping}
    needed = {name: "the sweep is paused" for name, each in busy.items() if each.sweep not in queue.demands}
    if silent := [name for name in assigner.pool.pulse.silences if name in busy and name not in needed]:
        tally = assigner.tally(queue)
        waiting = [(each, tally.free_packs(each)) for each in queue.demands.values() if tally.free_packs(each)]
        coming = assigner.allocation.wanted - Counter(each.worker.kind for each in assigner.assignments.values())
        for name in silent:
            kind, priority = busy[name].worker.kind, queue.demands[busy[name].sweep].priority
            higher = [(each.kind, free) for each, free in waiting if each.priority > priority]
            lacking = sum(free for wants, free in higher if wants == kind) - coming[kind]
            if lacking > 0 or (higher and name in assigner.allocation.surplus):
                needed[name] = "a sweep of higher priority needed it"
                coming[kind] += 1
    return needed


def store_stall(context: Context, stall: Stall) -> None:
    """Its packs go back in the queue. One that keeps hanging, no further on, is the cause, and its runs fail."""
    assignment, hopeless = stall.assignment, []
    log.warning("Sweep %s: a worker was replaced: %s", assignment.sweep, stall.cause)
    with context.database.write() as session:
        if not session.get(SweepRow, assignment.sweep, with_for_update=True):
            return
        session.add(EventRow(sweep_id=assignment.sweep, message=f"A worker was replaced: {stall.cause}"))
        blamed = select(PackRow).where(PackRow.id.in_(assignment.packs if stall.is_past_limit else []), PackRow.open)
        for pack in session.scalars(blamed).all():
            pack.stalls = 1 if pack.partly_trained > pack.stalled_at else pack.stalls + 1
            # With an attempt to its name, a pack goes to its next worker alone.
            pack.attempts, pack.stalled_at = max(1, pack.attempts), max(pack.stalled_at, pack.partly_trained)
            if pack.stalls >= TRIES_AFTER_STALLS:
                runs = session.scalar(select(func.count()).where(RunRow.pack_id == pack.id)) or 0
                failure = Outcome(
                    "failed", error=f"Its worker was replaced {pack.stalls} times: {stall.cause}", may_retry=False
                )
                hopeless.append(PackReport(pack.id, [failure] * runs, 1.0))
    if hopeless:
        packs.store_report(context, assignment.sweep, Report(hopeless, [], 0.0), assignment.worker)
