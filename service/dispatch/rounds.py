"""Adds a sweep's next round of runs, or ends the sweep when there is none."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import func, insert, select
from sqlalchemy.orm import Session

from ...sweeps.plan import EDITION, Plan
from ...sweeps.planning.costs import wants_gpu
from ...sweeps.planning.outdated import outdated_methods
from ...sweeps.planning.packs import content_keys, into_packs
from ...sweeps.planning.widths import Device
from ...sweeps.protocol import Node, Run
from ...sweeps.results import ACTIVE_STATES, Results
from ...sweeps.spec.sweep import Resources
from ...workers.software import fingerprint, software
from ..context import Context
from ..db.models import EventRow, PackRow, RunRow, SweepRow
from ..schedules import baselines
from ..sweeps.scoring import stored_runs
from . import decisions, webhooks

KEYS_PER_QUERY = 2000
Decide = Callable[[str, Plan, list[Run]], list[Run] | Results]

log = logging.getLogger(__name__)


def advance(context: Context, sweep_id: str, nodes: Sequence[Node], decide: Decide = decisions.decide) -> None:
    """For a sweep with no open pack. It plans outside the transaction, and writes only if nothing changed."""
    with context.database.read() as session:
        if not (seen := session.get(SweepRow, sweep_id)) or seen.open_packs:
            return
        plan = Plan.model_validate(seen.plan)
        runs = stored_runs(session, sweep_id, plan)
    if outdated_methods(plan):
        retrain_outdated(context, sweep_id)
        return
    resources = Resources(**seen.resources) if seen.resources else plan.resources or _default_resources(plan, nodes)
    device: Device = "cuda" if resources.gpu else "cpu"
    decision = decide(sweep_id, plan, runs)
    wanted, results = ([], decision) if isinstance(decision, Results) else (decision, None)
    keys = content_keys(plan, wanted, device)
    with context.database.read() as session:
        reusable = _reusable(session, keys, device) if plan.reuse else {}
    with context.database.write() as session:
        sweep = session.get(SweepRow, sweep_id, with_for_update=True)
        if not sweep or sweep.revision != seen.revision or sweep.state not in ACTIVE_STATES:
            return
        sweep.revision, sweep.resources = sweep.revision + 1, resources.model_dump()
        if results is None:
            _add_round(session, sweep, plan, wanted, keys, reusable, device)
            return
        all_failed = results.state == "failed"
        sweep.results, sweep.verdict = results.model_dump_json(), None if all_failed else results.verdict
        first_error = select(RunRow.error).where(RunRow.sweep_id == sweep_id).limit(1)
        end(context, session, sweep, f"Every run failed.\n{session.scalar(first_error)}" if all_failed else None)
    context.sweeps_ended += 1


def end(context: Context, session: Session, sweep: SweepRow, error: str | None) -> None:
    sweep.state, sweep.error, sweep.ended_at = "failed" if error else "finished", error, time.time()
    session.add(EventRow(sweep_id=sweep.id, message=f"Failed: {error}" if error else "Finished."))
    log.info("Sweep %s %s", sweep.id, sweep.state)
    comparison = baselines.after_firing(session, sweep) if sweep.schedule_id else None
    webhooks.announce_sweep(context, session, sweep, comparison)


def needs_nodes(plan: Plan) -> bool:
    """Whether its resources depend on what the cluster has."""
    return plan.resources is None and wants_gpu(plan)


def _default_resources(plan: Plan, nodes: Sequence[Node]) -> Resources:
    return Resources(gpu=1) if needs_nodes(plan) and any(node.gpu >= 1 for node in nodes) else Resources()


def _reusable(session: Session, keys: list[str | None], device: Device) -> dict[str, dict[str, Any]]:
    known = [key for key in keys if key]
    found: dict[str, dict[str, Any]] = {}
    same_software = RunRow.software == fingerprint(software() | {"device": device})
    columns = select(RunRow.key, RunRow.software, RunRow.status, RunRow.measures, RunRow.curve)
    for start in range(0, len(known), KEYS_PER_QUERY):
        matching = RunRow.key.in_(known[start : start + KEYS_PER_QUERY])
        earliest = select(func.min(RunRow.id)).where(matching, same_software).group_by(RunRow.key)
        found |= {row.key: row._asdict() for row in session.execute(columns.where(RunRow.id.in_(earliest)))}
    return found


def _add_round(
    session: Session,
    sweep: SweepRow,
    plan: Plan,
    runs: list[Run],
    keys: list[str | None],
    reusable: dict[str, dict[str, Any]],
    device: Device,
) -> None:
    blank = {"sweep_id": sweep.id, "pack_id": None, "software": None, "curve": None}
    rows = {
        id(run): run._asdict() | blank | {"key": key} | reusable.get(key or "", {})
        for run, key in zip(runs, keys, strict=True)
    }
    packs = list(into_packs(plan, [run for run in runs if rows[id(run)]["status"] == "pending"], device))
    for pack, pack_id in zip(packs, _new_packs(session, sweep, len(packs), attempts=0), strict=True):
        for run in pack:
            rows[id(run)]["pack_id"] = pack_id
    session.connection().execute(insert(RunRow), list(rows.values()))
    statuses = Counter(row["status"] for row in rows.values())
    reused = len(runs) - statuses["pending"]
    sweep.runs, sweep.reused = sweep.runs + len(runs), sweep.reused + reused
    sweep.finished, sweep.diverged = sweep.finished + statuses["finished"], sweep.diverged + statuses["diverged"]
    if reused and not sweep.environment:
        sweep.environment = {"software": software() | {"device": device}}
    message = f"Planned {len(runs):,} runs" + (
        f", of which {reused:,} are reused from earlier sweeps." if reused else "."
    )
    session.add(EventRow(sweep_id=sweep.id, message=message))


def _new_packs(session: Session, sweep: SweepRow, count: int, attempts: int) -> list[int]:
    sweep.open_packs += count
    rows = [{"sweep_id": sweep.id, "attempts": attempts}] * count
    return sorted(session.scalars(insert(PackRow).returning(PackRow.id), rows)) if count else []


def add_packs_again(session: Session, sweep: SweepRow, runs: Sequence[RunRow], attempts: int) -> None:
    """Failed runs go into new packs, with those of their old neighbours that failed too."""
    by_old_pack: defaultdict[int | None, list[RunRow]] = defaultdict(list)
    for run in runs:
        by_old_pack[run.pack_id].append(run)
    for members, pack_id in zip(
        by_old_pack.values(), _new_packs(session, sweep, len(by_old_pack), attempts), strict=True
    ):
        for run in members:
            run.pack_id, run.status, run.curve = pack_id, "pending", None


def retrain_outdated(context: Context, sweep_id: str) -> Plan | None:
    """Queues again the runs that an earlier release may have got wrong, so that no new run is ranked with them."""
    with context.database.write() as session:
        if not (sweep := session.get(SweepRow, sweep_id, with_for_update=True)):
            return None
        plan = Plan.model_validate(sweep.plan)
        is_old = (RunRow.sweep_id == sweep_id, RunRow.method.in_(outdated_methods(plan)), RunRow.measures.is_not(None))
        runs = session.scalars(select(RunRow).where(*is_old)).all()
        for run in runs:
            sweep.finished, sweep.diverged = (
                sweep.finished - (run.status == "finished"),
                sweep.diverged - (run.status == "diverged"),
            )
            if run.pack_id is None:  # A reused run gets a pack of its own.
                sweep.reused, run.pack_id = sweep.reused - 1, -run.id
            run.measures = run.software = None
        add_packs_again(session, sweep, runs, attempts=0)
        sweep.plan, sweep.revision = sweep.plan | {"edition": EDITION}, sweep.revision + 1
        if runs:
            message = (
                f"Release 0.1.0 trained or scored some runs in another way, so they are trained again ({len(runs):,})."
            )
            session.add(EventRow(sweep_id=sweep_id, message=message))
    return plan.model_copy(update={"edition": EDITION})
