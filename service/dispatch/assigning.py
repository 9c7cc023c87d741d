"""The dispatcher's workers: what each is doing, and what it is told next."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ...sweeps.protocol import Node, Order, WorkerKind, WorkerReady
from ...sweeps.spec.sweep import Resources
from ...workers.pool.handle import Pool
from ..config import Config
from ..schemas import PoolStatus, WorkerStatus
from .sharing import Demand, Placed, allocate, most_deserving, why_no_node_fits

PLAIN = WorkerKind(Resources())
# A private Ray keeps this many plain workers ready, so that a small sweep starts at once.
STANDING_WORKERS = 2
IDLE_SECONDS = 300
# For a worker that holds a GPU, or that no other sweep can use.
SHORT_IDLE_SECONDS = 30
MOST_PACKS_IN_ORDER = 64
MOST_WORKERS_ASKED_OF_AUTOSCALER = 256
# How long a worker may stay in one step of a sweep that is gone.
GRACE_SECONDS = 10


@dataclass
class Assignment:
    info: WorkerReady
    sweep: str | None = None
    packs: list[int] = field(default_factory=list)
    """Assigned to it: those of its order or, between orders, the one it holds."""
    is_busy: bool = False
    since: float = field(default_factory=time.monotonic)
    has_worked: bool = False


class Assigner:
    def __init__(self, pool: Pool, config: Config, make_order: Callable[[str, set[int], int], Order | None]) -> None:
        self.pool, self._config, self._make_order = pool, config, make_order
        self.assignments: dict[str, Assignment] = {}
        self.nodes: list[Node] | None = None
        self.last_failure: str | None = None
        self._wanted: tuple[dict[WorkerKind, int], ...] = ()

    def direct(self, demands: dict[str, Demand], keeps_progress: Callable[[str], bool], is_stopping: bool) -> None:
        """Give an order to each worker that waits for one. `keeps_progress` says whether a sweep may yet go on."""
        placed = [Placed(name, each.info.kind, each.info.node) for name, each in self.assignments.items()]
        busy_first = sorted(placed, key=lambda each: not self.assignments[each.worker].packs)
        wanted, surplus = allocate(self.nodes or [], list(demands.values()), busy_first)
        standing = self._standing_workers() if not demands and not is_stopping else 0
        self._want(wanted | Counter({PLAIN: standing}), demands)
        for name, assignment in list(self.assignments.items()):
            waited = time.monotonic() - assignment.since
            if assignment.is_busy:
                if (
                    assignment.sweep not in demands
                    and waited > GRACE_SECONDS
                    and not keeps_progress(assignment.sweep or "")
                ):
                    self.pool.kill(name)
                    del self.assignments[name]
                continue
            demand = None if name in surplus else self._next_demand(assignment, demands)
            if assignment.packs:
                if demand and demand.sweep == assignment.sweep:
                    self._send(name, Order("continue"))
                else:
                    self._send(name, Order("suspend" if keeps_progress(assignment.sweep or "") else "drop"))
            elif demand and (order := self._order_for(demand)):
                assignment.sweep, assignment.packs, assignment.has_worked = (
                    demand.sweep,
                    [pack.id for pack in order.packs],
                    True,
                )
                self._send(name, order)
            elif name in surplus or self._has_idled_too_long(assignment, waited, standing):
                self.pool.send(name, Order("quit"))
                del self.assignments[name]

    def status(self, demands: dict[str, Demand], unplanned: list[str]) -> PoolStatus:
        workers = [
            WorkerStatus(
                name=name,
                node=each.info.node,
                process_id=each.info.process_id,
                resources=str(each.info.kind.resources),
                hardware=each.info.hardware,
                sweep=each.sweep if each.packs else None,
            )
            for name, each in self.assignments.items()
        ]
        served = {worker.sweep for worker in workers}
        waiting = {name: self._why_waiting(demand, demands) for name, demand in demands.items() if name not in served}
        waiting |= {name: self._why_waiting(None, demands) for name in unplanned}
        return PoolStatus(
            nodes=self.nodes or [], workers=workers, waiting=waiting, can_grow=bool(self._config.ray_address)
        )

    def _why_waiting(self, demand: Demand | None, demands: dict[str, Demand]) -> str:
        if self.nodes is None:
            return "Ray is starting" + (f"; the last try failed: {self.last_failure}" if self.last_failure else "")
        if reason := why_no_node_fits(demand.kind.resources if demand else Resources(), self.nodes):
            return reason
        rivals = [demands[each.sweep] for each in self.assignments.values() if each.packs and each.sweep in demands]
        if demand and rivals and all(rival.priority > demand.priority for rival in rivals):
            return "sweeps of higher priority have the workers"
        if rivals:
            return "it takes turns with other sweeps"
        return "workers are starting" + (f"; the last one failed: {self.last_failure}" if self.last_failure else "")

    def _standing_workers(self) -> int:
        if self._config.ray_address:
            return 0
        return min(STANDING_WORKERS, int(sum(node.cpu for node in self.nodes or [])))

    def _want(self, wanted: Counter[WorkerKind], demands: dict[str, Demand]) -> None:
        with_room = Counter[WorkerKind]()
        for demand in demands.values():
            with_room[demand.kind] = min(MOST_WORKERS_ASKED_OF_AUTOSCALER, with_room[demand.kind] + demand.packs)
        if self._wanted != (changed := (dict(wanted), dict(with_room))):
            self._wanted = changed
            self.pool.want(*changed)

    def _next_demand(self, assignment: Assignment, demands: dict[str, Demand]) -> Demand | None:
        others = [
            each
            for each in self.assignments.values()
            if each is not assignment and each.packs and each.sweep in demands
        ]
        assigned = Counter[str | None]()
        for each in others:
            assigned[each.sweep] += len(each.packs)
        open_to_it = [
            each for each in demands.values() if each.kind == assignment.info.kind and each.packs > assigned[each.sweep]
        ]
        incumbent = demands.get(assignment.sweep or "") if assignment.packs else None
        return most_deserving(open_to_it, [demands[each.sweep or ""] for each in others], incumbent)

    def _order_for(self, demand: Demand) -> Order | None:
        """An equal part of the open packs for each worker. Given more, it would keep others idle for a slice."""
        taken = {pack for each in self.assignments.values() if each.sweep == demand.sweep for pack in each.packs}
        alike = sum(each.info.kind == demand.kind for each in self.assignments.values())
        share = math.ceil(demand.packs / max(alike, self._wanted[0].get(demand.kind, 0)))
        return self._make_order(demand.sweep, taken, min(MOST_PACKS_IN_ORDER, share))

    def _send(self, name: str, order: Order) -> None:
        self.assignments[name].is_busy, self.assignments[name].since = True, time.monotonic()
        timing = self._config.model_dump(include={"slice_seconds", "checkpoint_seconds"})
        self.pool.send(name, replace(order, **timing))

    def _has_idled_too_long(self, assignment: Assignment, waited: float, standing: int) -> bool:
        """A standing worker that has worked is replaced too, which returns the memory of its data."""
        if assignment.info.kind == PLAIN and not assignment.has_worked and len(self.assignments) <= standing:
            return False
        kind = assignment.info.kind
        return waited > (SHORT_IDLE_SECONDS if kind.resources.gpu or kind.plugins else IDLE_SECONDS)
