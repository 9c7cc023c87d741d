"""Shares workers among sweeps: by priority, then equally among people, then among each person's sweeps."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby
from typing import NamedTuple

from ...sweeps.protocol import Node, WorkerKind
from ...sweeps.spec.sweep import Resources

# Taking a worker from a long pack costs a checkpoint, so equals take turns of this length.
TURN_SECONDS = 30.0
_ROUNDING = 1e-9


@dataclass
class Demand:
    """A sweep that has packs to train."""

    sweep: str
    owner: str
    priority: int
    kind: WorkerKind
    packs: int
    served: float
    """Seconds of work received, counted from a turn less than its rivals had when it joined them."""


class Tally:
    """How many workers each person and each sweep has, and how many of each sweep's packs those hold."""

    def __init__(self) -> None:
        self.by_owner, self.by_sweep, self._packs = Counter[str](), Counter[str](), Counter[str]()

    def add(self, demand: Demand, packs: int, workers: int = 1) -> None:
        self.by_owner[demand.owner] += workers
        self.by_sweep[demand.sweep] += workers
        self._packs[demand.sweep] += packs

    def free_packs(self, demand: Demand) -> int:
        return max(0, demand.packs - self._packs[demand.sweep])


def most_deserving(demands: Iterable[Demand], others: Tally, incumbent: Demand | None) -> Demand | None:
    """Who gets a worker, given what all other workers do. `incumbent` has a pack on it."""

    def rank(demand: Demand) -> tuple[float, ...]:
        served = demand.served - TURN_SECONDS * (demand is incumbent)
        return -demand.priority, others.by_owner[demand.owner], others.by_sweep[demand.sweep], served

    return min(filter(others.free_packs, demands), key=rank, default=None)


def why_no_node_fits(resources: Resources, nodes: Sequence[Node]) -> str | None:
    if any(node.cpu >= resources.cpu and node.gpu >= resources.gpu for node in nodes):
        return None
    largest = max(nodes, key=lambda node: (min(node.gpu, resources.gpu), node.cpu), default=None)
    closest = (
        f"the closest has {largest.cpu:g} CPU and {largest.gpu:g} GPU"
        if largest
        else "the cluster has no workers' nodes"
    )
    return f"no node has {resources}; {closest}"


class Placed(NamedTuple):
    worker: str
    kind: WorkerKind
    node: str


class Allocation(NamedTuple):
    wanted: Counter[WorkerKind]
    surplus: set[str]
    """Workers that must make room."""


class _Room:
    """What a node has left. As in Ray, a share lies within one GPU, and more than a share takes whole ones."""

    def __init__(self, node: Node) -> None:
        self.cpu, self._gpus = node.cpu, [1.0] * int(node.gpu)

    def take(self, resources: Resources) -> bool:
        """Whether there was room."""
        if self.cpu + _ROUNDING < resources.cpu:
            return False
        if resources.gpu:
            count, share = math.ceil(resources.gpu), min(1.0, resources.gpu)
            fullest_first = sorted((left, at) for at, left in enumerate(self._gpus) if left + _ROUNDING >= share)
            if len(fullest_first) < count:
                return False
            for _, at in fullest_first[:count]:
                self._gpus[at] -= share
        self.cpu -= resources.cpu
        return True


class _Ask(NamedTuple):
    priority: int
    kind: WorkerKind
    workers: int


def allocate(nodes: Sequence[Node], demands: Iterable[Demand], workers: Sequence[Placed]) -> Allocation:
    """Hands out room one worker at a time. Workers stay where they are unless their room is needed."""
    most = math.ceil(sum(node.cpu for node in nodes))
    in_order = sorted(demands, key=lambda demand: (-demand.priority, demand.served // TURN_SECONDS, demand.sweep))
    # Only what can change the answer is passed on, so that most calls are answered from the cache.
    asks = tuple(_Ask(each.priority, each.kind, min(most, each.packs)) for each in in_order)
    return _allocate(tuple(nodes), asks, tuple(workers))


@lru_cache(maxsize=1)
def _allocate(nodes: tuple[Node, ...], asks: tuple[_Ask, ...], workers: tuple[Placed, ...]) -> Allocation:
    rooms = {node.id: _Room(node) for node in sorted(nodes, key=lambda node: node.gpu)}  # Spares those with GPUs.
    unplaced, crowding = {each.worker: each for each in workers}, Counter(each.node for each in workers)
    of_kind = defaultdict(list)
    for each in workers:
        of_kind[each.kind].append(each)

    def stays(worker: Placed) -> bool:
        return worker.node in rooms and rooms[worker.node].take(worker.kind.resources)

    @cache
    def places(kind: WorkerKind) -> Iterator[bool]:
        """Takes room for one worker at each step. Room only shrinks, so no place is looked at again."""
        for worker in filter(stays, of_kind[kind]):
            crowding[unplaced.pop(worker.worker).node] -= 1
            yield True
        for may_displace in (False, True):
            for node, room in rooms.items():
                while (may_displace or room.cpu > crowding[node]) and room.take(kind.resources):
                    yield True

    wanted = Counter[WorkerKind]()
    for _, equals in groupby(asks, key=lambda ask: ask.priority):
        rivals, given = list(equals), 0
        while rivals := [ask for ask in rivals if ask.workers > given and next(places(ask.kind), False)]:
            wanted.update(ask.kind for ask in rivals)
            given += 1
    return Allocation(wanted, {name for name, worker in unplaced.items() if not stays(worker)})
