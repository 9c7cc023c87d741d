"""Shares workers among sweeps: by priority, then equally among people, then among each person's sweeps."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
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


class Placed(NamedTuple):
    worker: str
    kind: WorkerKind
    node: str


class Allocation(NamedTuple):
    wanted: Counter[WorkerKind]
    surplus: set[str]
    """Workers that must make room."""


def most_deserving(demands: Sequence[Demand], working: Sequence[Demand], incumbent: Demand | None) -> Demand | None:
    """Who gets a worker, given the demands that all other workers serve. `incumbent` has a pack on it."""
    by_owner, by_sweep = Counter(each.owner for each in working), Counter(each.sweep for each in working)

    def rank(demand: Demand) -> tuple[float, ...]:
        head_start = TURN_SECONDS * (demand is incumbent)
        return -demand.priority, by_owner[demand.owner], by_sweep[demand.sweep], demand.served - head_start

    return min(demands, key=rank, default=None)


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


class _Room:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self.left = {node.id: [node.cpu, node.gpu] for node in nodes}

    def fits(self, kind: WorkerKind, node: str) -> bool:
        cpu, gpu = self.left.get(node, (0, 0))
        return cpu + _ROUNDING >= kind.resources.cpu and gpu + _ROUNDING >= kind.resources.gpu

    def take(self, kind: WorkerKind, node: str) -> None:
        self.left[node][0] -= kind.resources.cpu
        self.left[node][1] -= kind.resources.gpu


def allocate(nodes: Sequence[Node], demands: Sequence[Demand], workers: Sequence[Placed]) -> Allocation:
    """Hands out room one worker at a time. Workers stay where they are unless their room is needed."""
    room, unplaced, wanted = _Room(nodes), list(workers), Counter[WorkerKind]()
    full: set[WorkerKind] = set()
    for kind in _turns(demands, full):
        kept = next((each for each in unplaced if each.kind == kind and room.fits(kind, each.node)), None)
        if kept:
            unplaced.remove(kept)
        crowding = Counter(each.node for each in unplaced)
        fitting = [node for node in room.left if room.fits(kind, node)]
        # Prefer nodes where nobody has to leave, and spare the nodes that have GPUs.
        node = (
            kept.node
            if kept
            else min(fitting, key=lambda node: (crowding[node] >= room.left[node][0], room.left[node][1]), default=None)
        )
        if node is None:
            full.add(kind)
        else:
            room.take(kind, node)
            wanted[kind] += 1
    surplus = set()
    for each in unplaced:
        if room.fits(each.kind, each.node):
            room.take(each.kind, each.node)
        else:
            surplus.add(each.worker)
    return Allocation(wanted, surplus)


def _turns(demands: Sequence[Demand], full: set[WorkerKind]) -> Iterator[WorkerKind]:
    in_order = sorted(demands, key=lambda demand: (-demand.priority, demand.served // TURN_SECONDS, demand.sweep))
    for _, equals in groupby(in_order, key=lambda demand: demand.priority):
        rivals, given = list(equals), 0
        while rivals := [demand for demand in rivals if demand.packs > given and demand.kind not in full]:
            yield from (demand.kind for demand in rivals if demand.kind not in full)
            given += 1
