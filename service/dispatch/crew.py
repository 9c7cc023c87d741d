"""The dispatcher's workers: what each is doing, and what it is told next."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ...sweeps.messages import Node, Order, WorkerKind, WorkerReady
from ...sweeps.spec import Resources
from ...workers.pool.handle import Pool
from ..schemas import PoolStatus, WorkerStatus
from ..settings import Settings
from .sharing import Claim, Placed, allocate, most_deserving, why_no_node_fits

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
class Member:
    info: WorkerReady
    sweep: str | None = None
    packs: list[int] = field(default_factory=list)
    """Leased to it: those of its order or, between orders, the one it holds."""
    is_busy: bool = False
    since: float = field(default_factory=time.monotonic)
    has_worked: bool = False


class Crew:
    def __init__(
        self, pool: Pool, settings: Settings, make_order: Callable[[str, set[int], int], Order | None]
    ) -> None:
        self.pool, self._settings, self._make_order = pool, settings, make_order
        self.members: dict[str, Member] = {}
        self.nodes: list[Node] | None = None
        self.last_failure: str | None = None
        self._wanted: tuple[dict[WorkerKind, int], ...] = ()

    def direct(self, claims: dict[str, Claim], keeps_progress: Callable[[str], bool], is_stopping: bool) -> None:
        """Give an order to each worker that waits for one. `keeps_progress` says whether a sweep may yet go on."""
        placed = [Placed(name, each.info.kind, each.info.node) for name, each in self.members.items()]
        busy_first = sorted(placed, key=lambda each: not self.members[each.worker].packs)
        wanted, surplus = allocate(self.nodes or [], list(claims.values()), busy_first)
        standing = self._standing_workers() if not claims and not is_stopping else 0
        self._want(wanted | Counter({PLAIN: standing}), claims)
        for name, member in list(self.members.items()):
            waited = time.monotonic() - member.since
            if member.is_busy:
                if member.sweep not in claims and waited > GRACE_SECONDS and not keeps_progress(member.sweep or ""):
                    self.pool.kill(name)
                    del self.members[name]
                continue
            claim = None if name in surplus else self._next_claim(member, claims)
            if member.packs:
                if claim and claim.sweep == member.sweep:
                    self._send(name, Order("continue"))
                else:
                    self._send(name, Order("suspend" if keeps_progress(member.sweep or "") else "drop"))
            elif claim and (order := self._order_for(claim)):
                member.sweep, member.packs, member.has_worked = claim.sweep, [pack.id for pack in order.packs], True
                self._send(name, order)
            elif name in surplus or self._has_idled_too_long(member, waited, standing):
                self.pool.send(name, Order("quit"))
                del self.members[name]

    def status(self, claims: dict[str, Claim], unplanned: list[str]) -> PoolStatus:
        workers = [
            WorkerStatus(
                name=name,
                node=each.info.node,
                process_id=each.info.process_id,
                resources=str(each.info.kind.resources),
                hardware=each.info.hardware,
                sweep=each.sweep if each.packs else None,
            )
            for name, each in self.members.items()
        ]
        served = {worker.sweep for worker in workers}
        waiting = {name: self._why_waiting(claim, claims) for name, claim in claims.items() if name not in served}
        waiting |= {name: self._why_waiting(None, claims) for name in unplanned}
        return PoolStatus(
            nodes=self.nodes or [], workers=workers, waiting=waiting, can_grow=bool(self._settings.ray_address)
        )

    def _why_waiting(self, claim: Claim | None, claims: dict[str, Claim]) -> str:
        if self.nodes is None:
            return "Ray is starting" + (f"; the last try failed: {self.last_failure}" if self.last_failure else "")
        if reason := why_no_node_fits(claim.kind.resources if claim else Resources(), self.nodes):
            return reason
        rivals = [claims[each.sweep] for each in self.members.values() if each.packs and each.sweep in claims]
        if claim and rivals and all(rival.priority > claim.priority for rival in rivals):
            return "sweeps of higher priority have the workers"
        if rivals:
            return "it takes turns with other sweeps"
        return "workers are starting" + (f"; the last one failed: {self.last_failure}" if self.last_failure else "")

    def _standing_workers(self) -> int:
        if self._settings.ray_address:
            return 0
        return min(STANDING_WORKERS, int(sum(node.cpu for node in self.nodes or [])))

    def _want(self, wanted: Counter[WorkerKind], claims: dict[str, Claim]) -> None:
        with_room = Counter[WorkerKind]()
        for claim in claims.values():
            with_room[claim.kind] = min(MOST_WORKERS_ASKED_OF_AUTOSCALER, with_room[claim.kind] + claim.packs)
        if self._wanted != (changed := (dict(wanted), dict(with_room))):
            self._wanted = changed
            self.pool.want(*changed)

    def _next_claim(self, member: Member, claims: dict[str, Claim]) -> Claim | None:
        others = [each for each in self.members.values() if each is not member and each.packs and each.sweep in claims]
        leased = Counter[str | None]()
        for each in others:
            leased[each.sweep] += len(each.packs)
        open_to_it = [
            each for each in claims.values() if each.kind == member.info.kind and each.packs > leased[each.sweep]
        ]
        incumbent = claims.get(member.sweep or "") if member.packs else None
        return most_deserving(open_to_it, [claims[each.sweep or ""] for each in others], incumbent)

    def _order_for(self, claim: Claim) -> Order | None:
        """An equal part of the open packs for each worker. Given more, it would keep others idle for a slice."""
        taken = {pack for each in self.members.values() if each.sweep == claim.sweep for pack in each.packs}
        alike = sum(each.info.kind == claim.kind for each in self.members.values())
        share = math.ceil(claim.packs / max(alike, self._wanted[0].get(claim.kind, 0)))
        return self._make_order(claim.sweep, taken, min(MOST_PACKS_IN_ORDER, share))

    def _send(self, name: str, order: Order) -> None:
        self.members[name].is_busy, self.members[name].since = True, time.monotonic()
        timing = self._settings.model_dump(include={"slice_seconds", "checkpoint_seconds"})
        self.pool.send(name, replace(order, **timing))

    def _has_idled_too_long(self, member: Member, waited: float, standing: int) -> bool:
        """A standing worker that has worked is replaced too, which returns the memory of its data."""
        if member.info.kind == PLAIN and not member.has_worked and len(self.members) <= standing:
            return False
        kind = member.info.kind
        return waited > (SHORT_IDLE_SECONDS if kind.resources.gpu or kind.plugins else IDLE_SECONDS)
