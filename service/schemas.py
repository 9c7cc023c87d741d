"""The documents of the REST API, besides the spec and the results."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from ..sweeps.comparisons import Comparison
from ..sweeps.errors import Mistake
from ..sweeps.plan import Plan
from ..sweeps.problem import Options
from ..sweeps.protocol import Curve, Metrics, Node, RunStatus, Stage
from ..sweeps.results import State
from ..sweeps.spec.fields import Document, Name, Number
from ..sweeps.spec.sweep import Spec

Item = TypeVar("Item")
Role = Literal["viewer", "member", "operator"]
# The name of the service's own token.
OPERATOR = "operator"


class Failure(BaseModel):
    detail: list[Mistake]


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    total: int


class Progress(BaseModel):
    runs: int
    """An estimate while step sizes are still being searched for."""
    finished: int
    diverged: int
    failed: int
    reused: int
    share: float
    seconds_left: float | None

    @property
    def ended(self) -> int:
        return self.finished + self.diverged + self.failed


class Sweep(BaseModel):
    id: str
    name: str
    state: State
    owner: str
    priority: int
    created_at: datetime
    ended_at: datetime | None
    progress: Progress
    waiting: str | None
    """Why no worker is training it, or why one gets no further."""
    verdict: str | None
    error: str | None
    schedule_id: str | None
    regressed: bool


class Environment(BaseModel):
    software: dict[str, str] = {}
    hardware: list[str] = []


class WithPlan(BaseModel):
    plan: Plan
    same_columns_as: dict[int, int] = {}
    """For each setting whose many `features` and `categorical` are left out, the earlier setting that lists them."""


class Provenance(WithPlan):
    spec: dict[str, Any]
    environment: Environment


class Checked(WithPlan):
    runs: int
    estimated: bool
    """Whether the number of runs depends on their results."""
    spec: dict[str, Any]
    yaml: str


class RunRecord(BaseModel):
    id: int
    method: int
    label: str
    optimizer: str
    lr: float
    seed: int
    status: RunStatus
    stage: Stage
    trial: int | None
    reused: bool
    axes: Options
    options: Options
    initial: Metrics
    final: Metrics
    curve: Curve | None
    error: str | None


class Event(BaseModel):
    id: int
    at: datetime
    message: str


class WorkerStatus(BaseModel):
    name: str
    node: str
    process_id: int
    resources: str
    hardware: str
    sweep: str | None
    silent_seconds: float | None = None
    """How long its present step or load has lasted, once that is long."""


class PoolStatus(BaseModel):
    nodes: list[Node] = []
    workers: list[WorkerStatus] = []
    waiting: dict[str, str] = {}
    can_grow: bool = True


class Workers(BaseModel):
    dispatching: bool
    nodes: list[Node]
    workers: list[WorkerStatus]
    queue: list[Sweep]


class ScheduleSettings(Document):
    name: Name | None = None
    spec: Spec | None = None
    cron: Name | None = None
    """Five cron fields, or `nightly` for 02:00."""
    timezone: Name | None = None
    keep: Annotated[int, Field(ge=0, le=10**6), Number] | None = None
    """Keep only this many sweeps besides the baseline; 0 keeps all."""
    baseline: Name | None = None
    """The id of a finished sweep to compare each firing with."""
    paused: bool | None = None


class NewSchedule(ScheduleSettings):
    spec: Spec


class ScheduleChange(ScheduleSettings):
    revision: Annotated[int, Field(ge=0), Number] | None = None
    """The schedule's `revision` when you read it. If it has been edited since, the change is refused."""


class Schedule(BaseModel):
    id: str
    name: str
    owner: str
    spec: dict[str, Any]
    cron: str
    timezone: str
    paused: bool
    keep: int | None
    baseline: str | None
    next: list[datetime]
    note: str | None
    revision: int
    last: Sweep | None


class Firing(BaseModel):
    sweep: Sweep
    comparison: Comparison | None
    """With the baseline."""


class NewToken(Document):
    name: Name
    read_only: bool = False


class Token(BaseModel):
    name: str
    role: Role
    created_at: datetime
    revoked_at: datetime | None


class PausedSchedules(BaseModel):
    paused: list[str]


class IssuedToken(Token):
    token: str
    """Shown this once."""


class Deletion(BaseModel):
    at: datetime
    deleted_by: str
    what: str
    owner: str


class Caller(BaseModel):
    name: str
    role: Role
