"""The document that compares a sweep with a baseline."""

from pydantic import BaseModel

from .results import Finite


class Standing(BaseModel):
    best: Finite
    best_lr: Finite
    good_decades: Finite
    good_range: tuple[float, float] | None


class MethodChange(BaseModel):
    title: str
    label: str
    before: Standing
    after: Standing
    alarms: list[str]


class Comparison(BaseModel):
    baseline: str
    candidate: str
    metric: str
    regressed: bool
    summary: str
    methods: list[MethodChange]
    differences: list[str]
    """What else differs: data, code, versions, settings."""
