"""How long a run trains and how each step is taken. These keys may stand on a sweep, a method or a grid's axis."""

import math
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from ..errors import InputError, listing
from .fields import Count, Document, Name, Number, OneOrMany, Word, shorthand


class LrSchedule(Document):
    kind: Annotated[Literal["constant", "cosine", "linear", "step", "wsd"], Word] = "constant"
    warmup: Annotated[float, Field(ge=0), Number] = 0.0
    """Steps of linear warm-up or, below 1, their share of all steps."""
    final: Annotated[float, Field(ge=0, le=1), Number] = 0.0
    """For `cosine`, `linear` and `wsd`: the share of the step size left at the end."""
    every: Count | None = None
    """For `step`: steps between drops; a third of the run unless given."""
    gamma: Annotated[float, Field(gt=0, le=1), Number] = 0.1
    """For `step`: the factor of each drop."""
    decay: Annotated[float, Field(ge=0), Number] = 0.2
    """For `wsd`: the last steps, in which the step size falls linearly or, below 1, their share of all steps."""

    def warmup_steps(self, steps: int) -> int:
        return _in_steps(self.warmup, steps)

    def decay_steps(self, steps: int) -> int:
        return _in_steps(self.decay, steps) if self.kind == "wsd" else steps - self.warmup_steps(steps)

    def factors(self, start: int, stop: int, steps: int) -> np.ndarray:
        """What the step size is multiplied by in each step from `start` to `stop`, counted from 0."""
        step, warmup = np.arange(start, stop, dtype=np.float64), self.warmup_steps(steps)
        if self.kind == "step":
            decay = self.gamma ** (step // (self.every or math.ceil(steps / 3)))
        elif self.kind == "constant":
            decay = np.ones_like(step)
        else:
            falling = self.decay_steps(steps)
            done = np.maximum(0, step - (steps - falling)) / max(1, falling)
            left = (1 + np.cos(np.pi * done)) / 2 if self.kind == "cosine" else 1 - done
            decay = self.final + (1 - self.final) * left
        return np.where(step < warmup, (step + 1) / max(1, warmup), decay)


def _in_steps(length: float, steps: int) -> int:
    return round(length * steps if length < 1 else length)


class Group(Document):
    """Parameters with options of their own. Any further key is one of the optimizer's options."""

    model_config = ConfigDict(extra="allow")

    match: Name
    """A glob on the parameters' names, such as `*.bias`."""
    lr_scale: Annotated[float, Field(ge=0), Number] = 1.0
    """Multiplies their step size."""

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}


def grouped(names: Sequence[str], groups: Sequence[Group]) -> list[tuple[Group, list[int]]]:
    """Each group with the positions of its parameters. The first match counts, and those left over come first."""
    left, found = list(range(len(names))), []
    for group in groups:
        if not (own := [at for at in left if fnmatchcase(names[at], group.match)]):
            is_late = any(fnmatchcase(name, group.match) for name in names)
            cause = "only parameters of earlier groups" if is_late else f"no parameter; there are {listing(names, 12)}"
            raise InputError("groups", f"{group.match!r} matches {cause}")
        found.append((group, own))
        left = sorted({*left} - {*own})
    return [(Group(match="*"), left), *found] if left else found


class RecipeKeys(Document):
    steps: Count | None = None
    epochs: Annotated[float, Field(gt=0, le=10**9), Number] | None = None
    """In place of `steps`."""
    lr_schedule: Annotated[LrSchedule, shorthand("kind", LrSchedule)] | None = None
    """`constant`, `cosine`, `linear`, `step` or `wsd`, or a mapping."""
    clip_norm: Annotated[float, Field(ge=0), Number] | None = None
    """Scales the whole gradient down to this norm before the update; 0 for never."""
    micro_batch_size: Count | None = None
    """Rows in one forward pass. `batch_size` stays the rows of one step."""
    groups: Annotated[list[Group], Field(max_length=64), OneOrMany] | None = None
    """Other options for some parameters, by name. The first match counts."""

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if self.steps and self.epochs:
            raise ValueError("give steps or epochs, not both")
        return self
