"""Before graphs are trusted with a model, a few replayed steps must equal eager ones."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import torch
from torch import Tensor

from .capture import NotCapturable
from .lane import Lane

REPLAYS = 3
MOST_STEPS = 32
_STEPS_TIMED = 8
# Of the way that the weights moved.
_TOLERANCE = 1e-3


class Finding(NamedTuple):
    fault: str | None
    step_seconds: float = 0.0
    """Of one lane alone."""


def check_replay(new_lane: Callable[[bool], Lane]) -> Finding:
    """`new_lane` makes the same lane each time, with or without replays."""
    with closing(new_lane(True)) as lane:
        start, steps = _values(lane), 0
        try:
            while lane.replayed < REPLAYS and steps < MOST_STEPS:
                lane.train(1)
                steps += 1
            if lane.replayed < REPLAYS:
                return Finding("no two batches have the same shape, or they hold other things than tensors")
            replayed = _values(lane)
            # The best of a few, since a step on a new shape is not replayed.
            seconds = min(_seconds_of_a_step(lane) for _ in range(3 if start[0].is_cuda else 1))
        except NotCapturable as error:
            return Finding(str(error))

    def eagerly() -> list[Tensor]:
        with closing(new_lane(False)) as lane:
            for _ in range(steps):
                lane.train(1)
            return _values(lane)

    eager = eagerly()
    excess = _distance(replayed, eager) - _TOLERANCE * _distance(eager, start)
    # Some kernels add in any order, and then two eager runs differ too.
    is_equal = excess <= 0 or excess <= 4 * _distance(eagerly(), eager)
    return Finding(None if is_equal else "replayed steps gave other weights than eager ones", seconds)


def _seconds_of_a_step(lane: Lane) -> float:
    steps, began = min(_STEPS_TIMED, lane.longest_chunk), time.perf_counter()
    lane.train(steps)
    lane.wait()
    return (time.perf_counter() - began) / steps


def _values(lane: Lane) -> list[Tensor]:
    lane.wait()
    values = [each.detach().clone() for each in lane.model.tensors() if each.is_floating_point()]
    if values[0].is_cuda:
        torch.cuda.current_stream().synchronize()
    return values


def _distance(one: list[Tensor], other: list[Tensor]) -> float:
    """A buffer may hold infinities, as a mask does."""
    norms = [torch.where(a == b, 0, a - b).double().norm() for a, b in zip(one, other, strict=True)]
    return float(torch.stack(norms).norm())
