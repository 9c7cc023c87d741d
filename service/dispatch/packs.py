"""Packs on their way to workers, and reports on their way into the database."""

import logging
import shutil
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import Session

from ...sweeps.plan import Plan
from ...sweeps.planning.outdated import outdated_methods
from ...sweeps.planning.packs import options_of
from ...sweeps.protocol import Order, Outcome, Pack, PackedRun, PackReport, Report, Spoilage, WorkerReady
from ...workers.data.known import GENERATED
from ...workers.software import fingerprint
from ..context import Context
from ..db.models import EventRow, PackRow, RunRow, SweepRow
from ..schemas import Environment
from ..storage import weights
from ..storage.blobs import replacing
from .loops import learn_from, run_folder, storable
from .rounds import add_packs_again, retrain_outdated

TRIES_AFTER_ERRORS = 3
# More, since a worker often dies for reasons that have nothing to do with its pack.
TRIES_AFTER_DEATHS = 6
LONGEST_ERROR = 8000

log = logging.getLogger(__name__)


@lru_cache(maxsize=64)
def plan_of(context: Context, sweep_id: str, revision: int) -> Plan | None:
    with context.database.read() as session:
        stored = session.scalar(select(SweepRow.plan).where(SweepRow.id == sweep_id))
    return Plan.model_validate(stored) if stored else None


def _checkpoint(context: Context, sweep_id: str, pack_id: int) -> Path:
    return context.config.home / "checkpoints" / sweep_id / str(pack_id)


def _members(session: Session, pack_ids: Collection[int]) -> defaultdict[int, list[Any]]:
    """Each pack's runs, in the order in which they are trained and reported."""
    columns = select(RunRow.id, RunRow.pack_id, RunRow.method, RunRow.seed, RunRow.lr, RunRow.tuned, RunRow.stage)
    members = defaultdict(list)
    for run in session.execute(columns.where(RunRow.pack_id.in_(pack_ids)).order_by(RunRow.id)):
        members[run.pack_id].append(run)
    return members


def next_order(context: Context, sweep_id: str, plan: Plan, taken: Collection[int], most: int) -> Order | None:
    """Up to `most` open packs that no worker has. One that has begun, or has been tried before, goes alone."""
    if outdated_methods(plan):
        plan = retrain_outdated(context, sweep_id) or plan
    is_free = (PackRow.sweep_id == sweep_id, PackRow.open, PackRow.id.not_in(taken))
    with context.database.read() as session:
        rows = session.scalars(select(PackRow).where(*is_free).order_by(PackRow.id).limit(most)).all()
        special = next((at for at, row in enumerate(rows) if row.attempts or row.partly_trained), len(rows))
        rows = rows[: max(1, special)]
        members = _members(session, [row.id for row in rows])
        wanted = {pack: weights.wanted_of(session, sweep_id, plan, runs) for pack, runs in members.items()}
    packs: list[Pack] = []
    for row in filter(lambda row: members[row.id], rows):
        first, saved = members[row.id][0], _checkpoint(context, sweep_id, row.id)
        method = plan.methods[first.method]
        if packs and plan.problem_of(method).task.data != packs[0].problem.task.data:
            break
        runs = [PackedRun(run.lr, options_of(plan, run)) for run in members[row.id]]
        checkpoint = saved.read_bytes() if row.partly_trained and saved.exists() else None
        pack = Pack(row.id, plan.problem_of(method), method.optimizer, first.seed, runs, row.attempts, checkpoint)
        folder, patience = run_folder(context, sweep_id, first.id), plan.stall_seconds or context.config.stall_seconds
        packs.append(replace(pack, folder=folder, stall_seconds=patience, wanted_weights=wanted[row.id]))
    if not packs:
        return None
    data = {name for pack in packs for name in pack.problem.task.tables}
    blobs = [context.blobs.path(name).name for name in (*data, plan.plugins) if name and name not in GENERATED]
    return Order("train", packs, blobs, plan.plugins, may_capture=not plan.without_graphs)


def store_report(context: Context, sweep_id: str, report: Report, worker: WorkerReady) -> None:
    """A pack's outcomes are stored by the transaction that closes it, and so only once."""
    trouble = [_save_checkpoint(context, sweep_id, each) for each in report.packs if each.checkpoint]
    with context.database.write() as session:
        if not (sweep := session.get(SweepRow, sweep_id, with_for_update=True)):
            return
        sweep.worker_seconds += report.seconds
        hardware = sorted({*(sweep.environment or {}).get("hardware", []), worker.hardware})
        sweep.environment = Environment(software=worker.software, hardware=hardware).model_dump()
        for message in [*filter(None, trouble), *(f"{note[0].upper()}{note[1:]}." for note in report.notes)]:
            _note_once(session, sweep_id, message)
        if report.spoilage:
            _store_spoilage(session, sweep, report.spoilage)
        _store(session, sweep, report.packs, fingerprint(worker.software))
        learn_from(context, session, sweep, report)
    for each in report.packs:
        if each.ended:
            _checkpoint(context, sweep_id, each.pack).unlink(missing_ok=True)


def _save_checkpoint(context: Context, sweep_id: str, report: PackReport) -> str | None:
    target = _checkpoint(context, sweep_id, report.pack)
    try:
        (context.config.folder("checkpoints") / sweep_id).mkdir(exist_ok=True)
        with replacing(target) as path:
            path.write_bytes(report.checkpoint or b"")
    except OSError as error:
        log.error("Sweep %s: a checkpoint could not be saved: %s", sweep_id, error.strerror)
        return f"A checkpoint could not be saved ({error.strerror}). Training goes on without it."
    return None


def _store_spoilage(session: Session, sweep: SweepRow, spoilage: Spoilage) -> None:
    message = f"A worker was replaced, since its GPU can no longer be used: {spoilage.cause}."
    if spoilage.by_capture:
        sweep.plan, sweep.revision = sweep.plan | {"without_graphs": spoilage.cause}, sweep.revision + 1
        message = f"Steps are not replayed as graphs, which is slower: {spoilage.cause}. A worker was replaced."
    _note_once(session, sweep.id, message)
    for pack in session.scalars(select(PackRow).where(PackRow.id.in_(spoilage.suspects))):
        pack.attempts = max(1, pack.attempts)  # So that it goes to its next worker alone.


def _note_once(session: Session, sweep_id: str, message: str) -> None:
    if not session.scalar(select(EventRow.id).where(EventRow.sweep_id == sweep_id, EventRow.message == message)):
        session.add(EventRow(sweep_id=sweep_id, message=message))


def _store(session: Session, sweep: SweepRow, reports: Sequence[PackReport], software: str | None) -> None:
    ids = [report.pack for report in reports]
    packs = {pack.id: pack for pack in session.scalars(select(PackRow).where(PackRow.id.in_(ids), PackRow.open))}
    members, changes, offered = _members(session, packs), [], dict[int, bytes]()
    failures: list[tuple[PackRow, list[int], bool]] = []
    for report in (report for report in reports if report.pack in packs):
        pack = packs[report.pack]
        _record_progress(sweep, pack, report)
        runs = list(zip(members[pack.id], report.outcomes, strict=True))
        offered |= {run.id: outcome.weights for run, outcome in runs if outcome.weights and report.ended}
        rows = [{"run": run.id, **_columns(outcome, report.ended, software)} for run, outcome in runs]
        changes += rows
        if failed := [row["run"] for row in rows if row["status"] == "failed"]:
            failures.append((pack, failed, all(outcome.may_retry for outcome in report.outcomes)))
    if changes:
        session.connection().execute(update(RunRow).where(RunRow.id == bindparam("run")), changes)
    for run_id, content in offered.items():
        weights.keep_if_best(session, sweep, run_id, content)
    counts = Counter(row["status"] for row in changes)
    sweep.finished, sweep.diverged = sweep.finished + counts["finished"], sweep.diverged + counts["diverged"]
    for pack, run_ids, may_retry in failures:
        runs_again = session.scalars(select(RunRow).where(RunRow.id.in_(run_ids))).all()
        if may_retry and pack.attempts + 1 < TRIES_AFTER_ERRORS:
            add_packs_again(session, sweep, runs_again, pack.attempts + 1)
        else:
            _give_up(session, sweep, runs_again)


def _record_progress(sweep: SweepRow, pack: PackRow, report: PackReport) -> None:
    partly_trained = 0.0 if report.ended else max(1e-9, report.share_done * len(report.outcomes))
    sweep.partly_trained = max(0.0, sweep.partly_trained + partly_trained - pack.partly_trained)
    pack.partly_trained, pack.open = partly_trained, not report.ended
    sweep.open_packs -= report.ended


def _columns(outcome: Outcome, pack_ended: bool, software: str | None) -> dict[str, Any]:
    """Until its pack ends, a run stays pending and shows only its curve."""
    status = outcome.status if pack_ended else "pending"
    is_result = status in ("finished", "diverged")
    return {
        "status": status,
        "curve": outcome.curve,
        "measures": outcome.measures if is_result else None,
        "software": software if is_result else None,
        "error": storable(outcome.error and outcome.error[-LONGEST_ERROR:]),
        "output": storable(outcome.output),
    }


def _give_up(session: Session, sweep: SweepRow, runs: Sequence[RunRow]) -> None:
    if not sweep.failed:
        cause = (runs[0].error or "").strip().splitlines()[-1][:300]
        session.add(EventRow(sweep_id=sweep.id, message=f"The first runs failed: {cause}"))
    sweep.failed += len(runs)


def store_death(context: Context, sweep_id: str, pack_ids: Collection[int], cause: str) -> None:
    """The packs are trained again, from their checkpoints, unless they seem to be the cause."""
    log.warning("Sweep %s: a worker was lost: %s", sweep_id, cause.splitlines()[0])
    with context.database.write() as session:
        if not (sweep := session.get(SweepRow, sweep_id, with_for_update=True)):
            return
        session.add(EventRow(sweep_id=sweep_id, message="A worker was lost; its runs go back in the queue."))
        for pack in session.scalars(select(PackRow).where(PackRow.id.in_(pack_ids), PackRow.open)).all():
            saved = _checkpoint(context, sweep_id, pack.id)
            # A pack that got further since its last loss is not what kills its workers.
            got_further = saved.exists() and pack.partly_trained > pack.lost_at
            pack.attempts = 1 if got_further else pack.attempts + 1
            pack.lost_at = max(pack.lost_at, pack.partly_trained)
            if pack.attempts >= TRIES_AFTER_DEATHS:
                error = f"{cause}\nIts worker died {pack.attempts} times; it may need more memory."
                outcomes = [Outcome("failed", error=error) for _ in _members(session, [pack.id])[pack.id]]
                _store(session, sweep, [PackReport(pack.id, outcomes, 1.0)], None)


def remove_stale_checkpoints(context: Context) -> None:
    """Those of sweeps that were cancelled, deleted or ended elsewhere."""
    folders = list(context.config.folder("checkpoints").iterdir())
    with context.database.read() as session:
        unended = select(SweepRow.id).where(
            SweepRow.id.in_([each.name for each in folders]), SweepRow.ended_at.is_(None)
        )
        needed = set(session.scalars(unended)) if folders else set()
    for folder in folders:
        if folder.name not in needed:
            shutil.rmtree(folder, ignore_errors=True)
