"""The results document. It is strict JSON: what is not finite is null."""

import math
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel

from .plan import Options, titled

Finite = Annotated[
    float | None, AfterValidator(lambda value: value if value is not None and math.isfinite(value) else None)
]
Interval = tuple[Finite, Finite] | None
Flag = Literal["edge", "cliff", "no_progress", "incomplete"]
State = Literal["queued", "running", "paused", "finished", "failed", "cancelled"]

ACTIVE_STATES = ("queued", "running")

FLAG_ADVICE: dict[Flag, str] = {
    "edge": "The best or a good step size is at an end of the swept range, so the good range may be wider. "
    "Extend the sweep with more step sizes, or with lr: auto.",
    "cliff": "A neighbour of the best step size diverged. In practice, use a somewhat smaller one.",
    "no_progress": "The method barely improved on its start, so its flat curve does not mean that it is robust. "
    "Try other step sizes, more steps or other options.",
    "incomplete": "Some runs are missing or failed and are left out of the figures. Wait, resume or retry.",
}


class Point(BaseModel):
    lr: float
    score: Finite
    low: Finite
    """The lowest of the seeds; `high` is the highest."""
    high: Finite
    runs: int
    diverged: int


class Intervals(BaseModel):
    good_decades: Interval = None
    best: Interval = None
    sensitivity: Interval = None


class TrialResult(BaseModel):
    number: int
    lr: float
    options: Options
    score: Finite
    best_so_far: Finite
    diverged: bool


class SearchResult(BaseModel):
    trials: list[TrialResult]
    best_options: Options
    importance: dict[str, float]


class MethodResult(BaseModel):
    index: int
    """Its place in the plan, by which its runs can be listed."""
    label: str
    optimizer: str
    options: Options
    axes: Options
    setting: int
    initial: Finite = None
    target: Finite = None
    best: Finite = None
    best_lr: Finite = None
    good_decades: Finite = None
    own_good_decades: Finite = None
    good_range: tuple[float, float] | None = None
    sensitivity: Finite = None
    flags: list[Flag] = []
    intervals: Intervals = Intervals()
    best_of: dict[int, Finite] = {}
    """The expected best score after n random tries."""
    curve: list[Point] = []
    search: SearchResult | None = None

    @property
    def title(self) -> str:
        return titled(self.label, self.axes)

    @property
    def name_in_setting(self) -> str:
        """Tells it from the other methods on the same problem."""
        own = {name: value for name, value in self.axes.items() if name.startswith("optimizer.")}
        return titled(self.label, own)


class SettingResult(BaseModel):
    axes: Options
    verdict: str
    scale_spread: Finite = None


class Results(BaseModel):
    id: str
    name: str
    state: State
    metric: str
    higher_is_better: bool
    metrics: list[str]
    tolerance: float
    aggregate: str
    seeds: int
    verdict: str
    settings: list[SettingResult]
    methods: list[MethodResult]
    """Best first: by `good_decades`, then by `best`."""
