"""What the results document says across a grid: how the best step size moves, and how methods do over all of it."""

from typing import Literal

from pydantic import BaseModel

from .plan import titled
from .problem import Options

Range = tuple[float, float]

NO_RESULTS = "there are no results"


def short_name(axis: str) -> str:
    return axis.rpartition(".")[2]


class Optimum(BaseModel):
    """A method's best step size in one setting, found between the swept ones."""

    method: int
    """The method's `index`."""
    axes: Options
    sizes: dict[str, float]
    """Each numeric axis as one number above 0. An axis whose value here is no such number is absent."""
    lr: float | None
    left_out: str | None = None
    """Why the fit does not use it."""
    reuse_cost: float | None = None
    """How much worse than its best it scores at the transfer's `reused_lr`; null where that was not swept."""


class Exponent(BaseModel):
    value: float
    interval: Range | None
    trend: Literal["steady", "moves", "unclear"]
    swept: Range
    """The least and the greatest size that the fit rests on."""


class PowerLaw(BaseModel):
    """With x = (1, log₁₀ of each size over its `centre`), log₁₀ of the step size is `coefficients`·x."""

    centre: dict[str, float]
    coefficients: list[float]
    spread: list[list[float]] | None
    """A prediction's 95% interval reaches √(x·`spread`·x) decades to each side."""
    intervals_from: Literal["seeds", "residuals"] | None


class Transfer(BaseModel):
    """One method along the numeric axes, at one point of the others."""

    label: str
    axes: Options
    exponents: dict[str, Exponent]
    """Empty if too few optima are known."""
    law: PowerLaw | None
    optima: list[Optimum]
    """From the smallest setting to the largest."""
    reused_lr: float | None
    """The best swept step size of the smallest setting that the fit uses."""
    notes: list[str]

    @property
    def title(self) -> str:
        return titled(self.label, self.axes)

    @property
    def fitted(self) -> list[Optimum]:
        return [each for each in self.optima if not each.left_out]

    @property
    def telling_reuse(self) -> Optimum | None:
        """The largest setting that was swept at `reused_lr`; the worst, where the effects of axes may cancel."""
        swept = [each for each in self.fitted[:0:-1] if each.reuse_cost is not None]
        return max(swept, key=lambda each: (each.reuse_cost or 0) * (len(self.exponents) > 1), default=None)


class PredictedStepSize(BaseModel):
    label: str
    axes: Options
    lr: float | None
    interval: Range | None
    beyond: dict[str, float]
    """For each axis, the factor by which the size lies outside the sizes fitted; 1 among them."""
    note: str
    """How far it reaches in words, or why there is no step size."""

    @property
    def title(self) -> str:
        return titled(self.label, self.axes)


class Prediction(BaseModel):
    id: str
    metric: str
    at: Options
    methods: list[PredictedStepSize]


class SettingStanding(BaseModel):
    """A method's place in one setting."""

    method: int
    axes: Options
    good_decades: float | None
    rank: float | None
    at_least: bool
    """Whether the good range may go on past the swept one."""


class MethodSummary(BaseModel):
    label: str
    axes: Options
    """The options that a grid gave it."""
    mean_good_decades: float | None
    least_good_decades: float | None
    mean_own_good_decades: float | None
    mean_rank: float | None
    good_everywhere: Range | None
    """The widest stretch of step sizes that is good in every setting."""
    standings: list[SettingStanding]

    @property
    def title(self) -> str:
        return titled(self.label, self.axes)
