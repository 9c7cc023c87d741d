"""What each worker is doing, and what it is told next."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ...sweeps.protocol import Node, Order, WorkerKind, WorkerReady
from ...sweeps.spec.sweep import Resources
from ...workers.pool.handle import Pool
from ..config import Config
from .sharing import Allocation, Demand, Placed, Tally, allocate, most_deserving

PLAIN = WorkerKind(Resources())
# A private Ray keeps this many plain workers ready, so that a small sweep starts at once.
STANDING_WORKERS = 2
IDLE_SECONDS = 300
# For a worker that holds a GPU, or that no other sweep can use.
SHORT_IDLE_SECONDS = 30
MOST_PACKS_IN_ORDER = 64
MOST_WORKERS_ASKED_OF_AUTOSCALER = 256


@dataclass
class Assignment:
    """What one worker has been given."""

    worker: WorkerReady
    sweep: str = ""
    """That of its latest order to train; empty until it has had one."""
    packs: list[int] = field(default_factory=list)
    """Those of its order or, between orders, those that it holds."""
    takes_more: bool = False
    """Whether it can train further packs beside those that it holds, as a GPU can."""
    is_resumable: bool = True
    """Whether what it holds can be checkpointed. If not, only a higher priority displaces it."""
    is_busy: bool = False
    since: float = field(default_factory=time.monotonic)
    """When it last became busy, or idle."""


@dataclass(frozen=True)
class Queue:
    """The sweeps, as one look at the database found them."""

    demands: dict[str, Demand]
    unplanned: list[str]
    """Those that have no first round yet."""
    is_unended: Callable[[str], bool]
    """Whether a sweep, though it makes no demand, may yet go on."""
    is_stopping: bool = False


class Assigner:
    def __init__(self, pool: Pool, config: Config, make_order: Callable[[str, set[int], int], Order | None]) -> None:
        self.pool, self._config, self._make_order = pool, config, make_order
        self.assignments: dict[str, Assignment] = {}
        self.nodes: list[Node] | None = None
        self.allocation = Allocation(Counter(), set())
        self._asked_of_pool: tuple[dict[WorkerKind, int], ...] = ()

    def give_orders(self, queue: Queue) -> None:
        """To each worker that waits for one."""
        busy_first = sorted(self.assignments.values(), key=lambda each: not each.packs)
        placed = [Placed(each.worker.worker, each.worker.kind, each.worker.node) for each in busy_first]
        self.allocation = allocate(self.nodes or [], queue.demands.values(), placed)
        standing = 0 if queue.demands or queue.is_stopping else self._standing_workers()
        self._ask_for_workers(self.allocation.wanted | Counter({PLAIN: standing}), queue)
        tally = self.tally(queue)
        for name, assignment in list(self.assignments.items()):
            if assignment.is_busy:
                continue
            is_surplus = name in self.allocation.surplus
            if order := self._next_order(assignment, queue, tally, is_surplus):
                assignment.is_busy, assignment.since = True, time.monotonic()
                timing = self._config.model_dump(include={"slice_seconds", "checkpoint_seconds"})
                self.pool.send(name, replace(order, **timing))
            elif is_surplus or self._has_idled_too_long(assignment, standing):
                self.dismiss(name)

    def tally(self, queue: Queue) -> Tally:
        tally = Tally()
        for each in self.assignments.values():
            if each.packs and each.sweep in queue.demands:
                tally.add(queue.demands[each.sweep], len(each.packs))
        return tally

    def dismiss(self, name: str) -> None:
        """For a worker that is between orders."""
        self.pool.send(name, Order("quit"))
        del self.assignments[name]

    def kill(self, name: str) -> None:
        self.pool.kill(name)
        del self.assignments[name]

    def _standing_workers(self) -> int:
        if self._config.ray_address:
            return 0
        return min(STANDING_WORKERS, int(sum(node.cpu for node in self.nodes or [])))

    def _ask_for_workers(self, wanted: Counter[WorkerKind], queue: Queue) -> None:
        # A sweep whose resources depend on the nodes cannot be planned until there is one.
        with_room = Counter({PLAIN: 1} if queue.unplanned and self.nodes == [] else {})
        for demand in queue.demands.values():
            with_room[demand.kind] = min(MOST_WORKERS_ASKED_OF_AUTOSCALER, with_room[demand.kind] + demand.packs)
        if self._asked_of_pool != (asked := (dict(wanted), dict(with_room))):
            self._asked_of_pool = asked
            self.pool.want(*asked)

    def _next_order(self, assignment: Assignment, queue: Queue, tally: Tally, is_surplus: bool) -> Order | None:
        kind = assignment.worker.kind
        fitting = [] if is_surplus else [each for each in queue.demands.values() if each.kind == kind]
        if not assignment.packs:
            demand = most_deserving(fitting, tally, None)
            if order := demand and self._order_for(demand):
                assignment.sweep, assignment.packs = demand.sweep, [pack.id for pack in order.packs]
                tally.add(demand, len(order.packs))
            return order or None
        if incumbent := queue.demands.get(assignment.sweep):
            rivals = queue.demands.values() if is_surplus else fitting
            higher = [each for each in rivals if each.priority > incumbent.priority]
            if not assignment.is_resumable and not any(tally.free_packs(each) for each in higher):
                return Order("continue")
            tally.add(incumbent, -len(assignment.packs), workers=-1)
            goes_on = most_deserving(fitting, tally, incumbent) is incumbent
            tally.add(incumbent, len(assignment.packs))
            if goes_on:
                return self._order_to_continue(assignment, incumbent, tally)
        return Order("suspend" if queue.is_unended(assignment.sweep) else "drop")

    def _order_to_continue(self, assignment: Assignment, demand: Demand, tally: Tally) -> Order:
        wants_more = assignment.takes_more and tally.free_packs(demand)
        order = self._order_for(demand, held=len(assignment.packs)) if wants_more else None
        if not order or order.packs[0].attempts:
            return Order("continue")
        assignment.packs += [pack.id for pack in order.packs]
        tally.add(demand, len(order.packs), workers=0)
        return replace(order, action="continue")

    def _order_for(self, demand: Demand, held: int = 0) -> Order | None:
        """An equal part of the open packs for each worker. Given more, it would keep others idle for a slice."""
        taken = {pack for each in self.assignments.values() if each.sweep == demand.sweep for pack in each.packs}
        share = math.ceil(demand.packs / max(1, self.allocation.wanted[demand.kind])) - held
        return self._make_order(demand.sweep, taken, min(MOST_PACKS_IN_ORDER, share)) if share > 0 else None

    def _has_idled_too_long(self, assignment: Assignment, standing: int) -> bool:
        """A standing worker that has worked is replaced too, which returns the memory of its data."""
        kind = assignment.worker.kind
        if kind == PLAIN and not assignment.sweep and len(self.assignments) <= standing:
            return False
        patience = SHORT_IDLE_SECONDS if kind.resources.gpu or kind.plugins else IDLE_SECONDS
        return time.monotonic() - assignment.since > patience
