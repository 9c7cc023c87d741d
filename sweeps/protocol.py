"""Runs, and what the dispatcher and the workers tell each other about them."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, NotRequired

from typing_extensions import TypedDict

from .problem import Options, Problem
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
    """What the best constant prediction scores, for the metrics where one was found."""
    baseline: NotRequired[Metrics]
    """What the user says that a trivial model scores."""
    first: NotRequired[Metrics]
    """The first values that a user's loop gave, which may or may not be from before training."""
    shares: NotRequired[dict[str, float]]
    """The share of the weights that each part of the optimizer trained, if it has parts."""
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


class WantedWeights(NamedTuple):
    """A run's weights are wanted if its score is at most `to_reach`, and its method's best in its pack."""

    method: int
    metric: str
    sign: float
    to_reach: float = math.inf

    def score_of(self, final: Metrics) -> float:
        return math.inf if (value := final.get(self.metric)) is None else self.sign * value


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
    folder: str = ""
    """Of its first run, and the same at every try. A relative one starts in the node's own folder for runs."""
    stall_seconds: float = math.inf
    wanted_weights: list[WantedWeights | None] = field(default_factory=list)
    """For each run."""


@dataclass(frozen=True)
class Outcome:
    status: RunStatus
    measures: Measures | None = None
    curve: Curve | None = None
    error: str | None = None
    may_retry: bool = True
    output: str | None = None
    """What a user's loop has printed."""
    lacks_metric: bool = False
    """Whether a user's loop ended well without giving its score, as all its other runs then probably would."""
    weights: bytes | None = None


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
    """One time slice of work. To `continue`, `suspend` or `drop` is about the packs that the worker holds."""

    action: Literal["train", "continue", "suspend", "drop", "quit"]
    packs: list[Pack] = field(default_factory=list)
    """To start, in this order, as far as time and room allow."""
    blobs: list[str] = field(default_factory=list)
    """The hashes of the data and the plug-in code that the packs need."""
    plugins: str | None = None
    may_capture: bool = True
    slice_seconds: float = 1.0
    checkpoint_seconds: float = 60.0


@dataclass(frozen=True)
class Spoilage:
    """The worker's device is of no more use, so the worker must be replaced."""

    cause: str
    by_capture: bool
    suspects: list[int]
    """Packs of which one is to blame. Trained one at a time, they will show which."""


@dataclass(frozen=True)
class Report:
    """The answer to one order. A pack that it does not mention was not started."""

    packs: list[PackReport]
    holding: list[int]
    """The packs that it is in the middle of: one at most, except on a GPU."""
    seconds: float
    takes_more: bool = False
    """Whether an order to continue may bring further packs."""
    notes: list[str] = field(default_factory=list)
    """What the user should know of how the runs were trained."""
    spoilage: Spoilage | None = None
    is_resumable: bool = True
    """Whether the packs that it holds can be checkpointed."""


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
