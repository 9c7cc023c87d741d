"""The document that compares a sweep with a baseline."""

from typing import Literal

from pydantic import BaseModel, Field

from .results import Finite, LrRange

Answer = Literal["worse", "better", "cannot tell", "unchanged"]
"""A sweep's is the first of these that any of its methods has."""


class Standing(BaseModel):
    """All null for a method with no results."""

    best: Finite = None
    best_lr: Finite = None
    good_decades: Finite = None
    good_range: LrRange | None = None
    # The factories here serve comparisons that were stored before these fields existed.
    good_ranges: list[LrRange] = Field(default_factory=lambda known: [known["good_range"]] * bool(known["good_range"]))


class MethodChange(BaseModel):
    title: str
    label: str
    target: Finite = None
    """What `before` and `after` are both measured at."""
    at_own_target: bool = False
    before: Standing
    after: Standing
    alarms: list[str]
    improvements: list[str] = []
    doubts: list[str] = []
    answer: Answer = Field(default_factory=lambda known: "worse" if known["alarms"] else "cannot tell")


class Comparison(BaseModel):
    baseline: str
    candidate: str
    metric: str
    regressed: bool
    """Whether `answer` is `worse`."""
    answer: Answer = Field(default_factory=lambda known: "worse" if known["regressed"] else "cannot tell")
    summary: str
    methods: list[MethodChange]
    differences: list[str]
    """What else differs: data, code, versions, settings."""
