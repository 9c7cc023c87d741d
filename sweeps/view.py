"""How results are scored. It can change without training again."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class View(BaseModel):
    """The target is `target` if given, else it follows from `within` if given, else from `tolerance`."""

    model_config = ConfigDict(frozen=True)

    metric: str
    tolerance: float
    target: float | None
    aggregate: Literal["mean", "median"]
    within: float | None = None
    overrides: tuple[str, ...] = Field(default=(), exclude=True)
    """The keys that the reader has changed, which then hold in every setting."""

    def in_setting(self, own: Mapping[str, Any]) -> "View":
        """`own` is the setting's `view`."""
        changes = {key: value for key, value in own.items() if key not in self.overrides}
        return self.model_copy(update=changes) if changes else self
