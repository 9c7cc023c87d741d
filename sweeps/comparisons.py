"""The document that compares a sweep with a baseline."""

from pydantic import BaseModel

from .results import Figure


class Standing(BaseModel):
    best: Figure
    best_lr: Figure
    good_decades: Figure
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
