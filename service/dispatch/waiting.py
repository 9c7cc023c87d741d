"""What users are told of the pool: what each worker does, and why each sweep that gets no further does not."""

from collections.abc import Collection

from ...sweeps.spec.sweep import Resources
from ...sweeps.wording import duration
from ..schemas import PoolStatus, WorkerStatus
from .assigning import Assigner, Queue
from .sharing import Demand, why_no_node_fits

# A shorter silence is an ordinary step or load.
SHOWN_AFTER_SECONDS = 10


def status_of(
    assigner: Assigner, queue: Queue, limits: dict[str, float], planning: Collection[str], last_failure: str
) -> PoolStatus:
    """`limits` has the `stall_seconds` of each sweep that has a silent worker."""
    silences = assigner.pool.pulse.silences
    workers = [
        WorkerStatus(
            name=name,
            node=each.worker.node,
            process_id=each.worker.process_id,
            resources=str(each.worker.kind.resources),
            hardware=each.worker.hardware,
            sweep=each.sweep if each.packs else None,
            silent_seconds=silences[name] if each.is_busy and silences.get(name, 0) > SHOWN_AFTER_SECONDS else None,
        )
        for name, each in assigner.assignments.items()
    ]
    working = [(queue.demands[each.sweep], each.silent_seconds) for each in workers if each.sweep in queue.demands]
    served = {demand.sweep for demand, _ in working}
    waiting = {
        name: _why_unserved(queue.demands.get(name), assigner, working, last_failure)
        for name in [*queue.demands, *queue.unplanned]
        if name not in served
    }
    waiting |= dict.fromkeys(planning, "its next round is being planned")
    for seconds, sweep in sorted((seconds, demand.sweep) for demand, seconds in working if seconds):
        if sweep in limits:
            limit = f"after {duration(limits[sweep])} (stall_seconds) it is replaced"
            waiting[sweep] = f"a worker has made no progress for {duration(seconds)}; {limit}"
    if (seconds := assigner.pool.silent_seconds) > SHOWN_AFTER_SECONDS:
        waiting = dict.fromkeys([*served, *waiting], f"Ray has not answered for {duration(seconds)}")
    return PoolStatus(nodes=assigner.nodes or [], workers=workers, waiting=waiting)


def _why_unserved(
    demand: Demand | None, assigner: Assigner, working: list[tuple[Demand, float | None]], last_failure: str
) -> str:
    if assigner.nodes is None:
        return "Ray is starting" + f"; the last try failed: {last_failure}" * bool(last_failure)
    if reason := why_no_node_fits(demand.kind.resources if demand else Resources(), assigner.nodes):
        return reason
    if not working:
        return "workers are starting" + f"; the last one failed: {last_failure}" * bool(last_failure)
    if demand and all(rival.priority > demand.priority for rival, _ in working):
        return "sweeps of higher priority have the workers"
    if all(silence for _, silence in working):
        shortest = min(silence or 0 for _, silence in working)
        return f"the workers are held by other sweeps, in steps or loads that have lasted {duration(shortest)}"
    return "it takes turns with other sweeps"
