"""The results document. It is strict JSON: what is not finite is null."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel

from .plan import titled
from .problem import Options
from .transfers import MethodSummary, Transfer

Finite = Annotated[
    float | None, AfterValidator(lambda value: value if value is not None and math.isfinite(value) else None)
]
Interval = tuple[Finite, Finite] | None
Flag = Literal["edge", "cliff", "no_progress", "incomplete", "mixed_data"]
Contest = Literal["best", "good_decades"]
LrRange = tuple[float, float]
ReferenceSource = Literal["initial score", "constant prediction", "baseline"]
State = Literal["queued", "running", "paused", "finished", "failed", "cancelled"]

ACTIVE_STATES = ("queued", "running")
EDITION = 2
"""Raise it when a figure or the verdict changes, and stored documents are made again from their runs."""

FLAG_ADVICE: dict[Flag, str] = {
    "edge": "The best or a good step size is at an end of the swept range, so the good range may be wider. "
    "Extend the sweep with more step sizes, or with lr: auto.",
    "cliff": "A neighbour of the best step size diverged. In practice, use a somewhat smaller one.",
    "no_progress": "The method barely improved on its start, so its flat curve does not mean that it is robust. "
    "Try other step sizes, more steps or other options.",
    "incomplete": "Some runs are missing or failed and are left out of the figures. Wait, resume or retry.",
    "mixed_data": "Runs with the same seed began from different scores, so the data or the model changed between "
    "them, and they cannot be ranked together. Train the sweep again with reuse: false.",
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
    own_axes: Options = {}
    """Those of `axes` that tell it from its namesakes in the same setting."""
    setting: int
    lr_schedule: str | None = None
    """Its kind; null for imported runs."""
    initial: Finite = None
    target: Finite = None
    best: Finite = None
    best_lr: Finite = None
    test: Finite = None
    """`test_metric` at `best_lr`. It chooses nothing."""
    good_decades: Finite = None
    own_good_decades: Finite = None
    good_range: LrRange | None = None
    """The one of `good_ranges` that holds `best_lr`."""
    good_ranges: list[LrRange] = []
    recommended_lr: Finite = None
    recommended_range: LrRange | None = None
    """The good stretch around `recommended_lr`: at its own target, if it misses the shared one."""
    sensitivity: Finite = None
    leads: list[Contest] = []
    """The figures in which it is first in its setting, or cannot be told from the first."""
    flags: list[Flag] = []
    failed: int = 0
    gaps: list[float] = []
    """Step sizes at which every run failed. The curve is broken there."""
    shares: dict[str, float] = {}
    """For an optimizer made of parts, the share of the weights that each trained."""
    intervals: Intervals = Intervals()
    best_of: dict[int, Finite] = {}
    """The expected best score after n random tries."""
    tolerance_profile: dict[float, Finite] = {}
    """`good_decades` at other values of the tolerance, or of `within`."""
    curve: list[Point] = []
    search: SearchResult | None = None

    @property
    def title(self) -> str:
        return titled(self.label, self.axes)

    @property
    def name_in_setting(self) -> str:
        """Tells it from the other methods on the same problem."""
        return titled(self.label, self.own_axes)

    @property
    def may_be_wider(self) -> bool:
        """Whether `good_decades` is only a lower bound."""
        return bool(self.good_decades and ("edge" in self.flags or self.gaps))


class Reference(BaseModel):
    """The score of a trivial model."""

    score: float
    source: ReferenceSource


class OwnScoring(BaseModel):
    """In place of the document's fields of these names."""

    metric: str
    test_metric: str | None
    higher_is_better: bool
    within: float | None


class SettingResult(BaseModel):
    axes: Options
    scoring: OwnScoring | None = None
    """Given in every setting if they are not all scored alike, as in a suite."""
    is_network: bool = False
    verdict: str = ""
    reference: Reference | None = None
    scale_spread: Finite = None


class Results(BaseModel):
    id: str
    name: str
    state: State
    failed: int = 0
    """How many runs failed."""
    metric: str
    test_metric: str | None = None
    higher_is_better: bool
    metrics: list[str]
    """Those that it can be scored by."""
    tolerance: float
    within: float | None = None
    """If set, it stands in for `tolerance`."""
    given_target: Finite = None
    aggregate: str
    seeds: int
    verdict: str = ""
    """`finding`, `cautions` and `advice` in a row."""
    finding: str = ""
    cautions: list[str] = []
    advice: str = ""
    imported: bool = False
    notes: list[str] = []
    """What an import dropped or merged."""
    settings: list[SettingResult]
    methods: list[MethodResult]
    """Best first: by `good_decades`, then by `best`."""
    transfer: list[Transfer] = []
    summary: list[MethodSummary] = []
    edition: int = 1

    @cached_property
    def rankings(self) -> list[list[MethodResult]]:
        """Each setting's methods, best first."""
        rankings: list[list[MethodResult]] = [[] for _ in self.settings]
        for method in self.methods:
            rankings[method.setting].append(method)
        return rankings

    def as_for(self, methods: Iterable[MethodResult]) -> "Results":
        """With the metric and `within` of these methods' settings. Where their metrics differ, it says so."""
        found = [own for each in methods if (own := self.settings[each.setting].scoring)]
        if not found:
            return self
        is_mixed = any(each.metric != found[0].metric for each in found)
        return self.model_copy(update=dict(found[0]) | ({"metric": "each task's metric"} if is_mixed else {}))

    def _repr_html_(self) -> str:
        from .notebook import as_html  # It draws, and drawing needs this module.

        return as_html(self)

    def top_scorer(self, methods: list[MethodResult]) -> MethodResult:
        """Of methods that have a best score."""
        return (max if self.higher_is_better else min)(methods, key=lambda each: each.best or 0.0)

    @property
    def raised_flags(self) -> list[Flag]:
        return [flag for flag in FLAG_ADVICE if any(flag in method.flags for method in self.methods)]

    def advice_on(self, flag: Flag) -> str:
        """Imported runs cannot be extended or retried here, so they get only what the flag means."""
        return f"{FLAG_ADVICE[flag].partition('. ')[0]}." if self.imported else FLAG_ADVICE[flag]

    @property
    def allowance(self) -> tuple[str, float]:
        """`within` or `tolerance`, whichever is in force, with its value."""
        return ("tolerance", self.tolerance) if self.within is None else ("within", self.within)
