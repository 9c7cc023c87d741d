"""How results are scored. It can change without training again."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class View(BaseModel):
    """The target is `target` if given, else it follows from `within` if given, else from `tolerance`."""

    model_config = ConfigDict(frozen=True)

    metric: str
    tolerance: float
    target: float | None
    aggregate: Literal["mean", "median"]
    within: float | None = None
