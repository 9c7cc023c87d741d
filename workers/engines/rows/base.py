"""A split of the data, as engines read it."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...batches import BatchOrder, WeightedOrder


class Part(NamedTuple):
    """What goes through the model at once."""

    batch: Any
    rows: int


@dataclass(frozen=True)
class Sampling:
    weights: np.ndarray
    draws: int
    replace: bool


Feed = Generator[list[Part], None, None]
"""Each step's parts, on the device. It may draw from the global generators."""


class Rows(ABC):
    batch_size: int | None = None
    """What a `DataLoader` asked for."""
    sampling: Sampling | None = None
    has_own_collate = False
    notes: tuple[str, ...] = ()

    @abstractmethod
    def __len__(self) -> int:
        """The rows that can be scored."""

    @abstractmethod
    def feed(self, seed: int, batch_size: int, part_size: int, steps_done: int) -> Feed:
        """For training."""

    @abstractmethod
    def parts(self, rows: np.ndarray, size: int) -> Iterator[Part]:
        """For scoring."""

    @property
    def epoch_rows(self) -> int | None:
        """As in `Extent`."""
        return self.sampling.draws if self.sampling else None

    def order(self, seed: int, batch_size: int, steps_done: int) -> BatchOrder:
        if sampling := self.sampling:
            return WeightedOrder(seed, sampling.weights, sampling.draws, sampling.replace, batch_size).skip(steps_done)
        return BatchOrder(seed, len(self), batch_size).skip(steps_done)


def in_pieces(items: Any, size: int) -> list[Any]:
    return [items[start : start + size] for start in range(0, len(items), size)]
