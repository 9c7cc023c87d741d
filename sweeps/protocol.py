"""Runs, and what the dispatcher and the workers tell each other about them."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, NotRequired

from typing_extensions import TypedDict

from .plan import Options, Problem
from .spec.sweep import Resources

RunStatus = Literal["pending", "finished", "diverged", "failed"]
Stage = Literal["curve", "scout", "trial"]
# None stands for a value that is not finite.
Metrics = dict[str, float | None]
# `step`, and each metric at those steps.
Curve = dict[str, list[float | None]]


class Measures(TypedDict):
    initial: Metrics
    final: Metrics
    constant: Metrics
    """What the best constant prediction scores."""
    scale_spread: NotRequired[float]
    """The largest column's scale over the smallest's."""


class Run(NamedTuple):
    """One method at one step size and seed. A search has `scout` and `trial` runs before those of its `curve`."""

    method: int
    lr: float
    seed: int
    stage: Stage = "curve"
    trial: int | None = None
    tuned: Options | None = None
    """The options that a search has chosen."""
    status: RunStatus = "pending"
    measures: Measures | None = None


class PackedRun(NamedTuple):
    lr: float
    options: Options


@dataclass(frozen=True)
class Pack:
    """Runs that are trained together."""

    id: int
    problem: Problem
    optimizer: str
    seed: int
    runs: list[PackedRun]
    attempts: int = 0
    checkpoint: bytes | None = None


@dataclass(frozen=True)
class Outcome:
    status: RunStatus
    measures: Measures | None = None
    curve: Curve | None = None
    error: str | None = None


@dataclass(frozen=True)
class PackReport:
    pack: int
    outcomes: list[Outcome]
    """In the pack's order. Those still `pending` have their curves so far."""
    share_done: float
    checkpoint: bytes | None = None

    @property
    def ended(self) -> bool:
        return all(outcome.status != "pending" for outcome in self.outcomes)


@dataclass(frozen=True)
class Order:
    """One time slice of work. An order to `continue` or `suspend` is about the pack that the worker holds."""

    action: Literal["train", "continue", "suspend", "drop", "quit"]
    packs: list[Pack] = field(default_factory=list)
    blobs: list[str] = field(default_factory=list)
    """The hashes of the data and the plug-in code that the packs need."""
    plugins: str | None = None
    slice_seconds: float = 1.0
    checkpoint_seconds: float = 60.0


@dataclass(frozen=True)
class Report:
    """The answer to one order. A pack that it does not mention was not started."""

    packs: list[PackReport]
    holding: int | None
    seconds: float


class WorkerKind(NamedTuple):
    """Workers of one kind can stand in for each other."""

    resources: Resources
    plugins: str | None = None


@dataclass(frozen=True)
class Node:
    id: str
    host: str
    cpu: float
    gpu: float


@dataclass(frozen=True)
class WorkerReady:
    worker: str
    kind: WorkerKind
    node: str
    process_id: int
    software: dict[str, str]
    hardware: str


@dataclass(frozen=True)
class WorkerReported:
    worker: str
    report: Report


@dataclass(frozen=True)
class WorkerGone:
    worker: str
    cause: str | None
    """None if it was told to quit."""


@dataclass(frozen=True)
class NodesChanged:
    nodes: list[Node]


@dataclass(frozen=True)
class PoolStopped:
    cause: str


PoolEvent = WorkerReady | WorkerReported | WorkerGone | NodesChanged | PoolStopped
