"""Rows that are stretches of one long array of tokens, each with the tokens that follow as its target."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ....sweeps.models.gpt import Windows
from .base import Feed, Part, Rows
from .nests import to_device
from .resident import TensorRows

MOST_BYTES_ON_DEVICE = 1 << 30


def window_rows(tokens: np.ndarray, windows: Windows, context: int, device: torch.device) -> Rows:
    if device.type == "cpu" or tokens.nbytes <= MOST_BYTES_ON_DEVICE:
        return WindowRows(tokens, windows, context, device)
    return SentRows(WindowRows(tokens, windows, context, torch.device("cpu")), device)


class WindowRows(TensorRows):
    """On a CPU it shares the array's memory, so a mapped file stays one."""

    def __init__(self, tokens: np.ndarray, windows: Windows, context: int, device: torch.device) -> None:
        super().__init__(torch.from_numpy(tokens), device)
        self._count, self._stride = windows
        self._offsets = torch.arange(context + 1, device=device)

    def take(self, rows: Tensor, length: int | None, training: bool) -> Any:
        tokens = self.columns[rows[:, None] * self._stride + self._offsets].long()
        return tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()


class SentRows(Rows):
    """Gathered on the host, and sent to the device a batch at a time."""

    def __init__(self, on_host: Rows, device: torch.device) -> None:
        self._on_host, self._device = on_host, device

    def __len__(self) -> int:
        return len(self._on_host)

    def feed(self, seed: int, batch_size: int, part_size: int, steps_done: int) -> Feed:
        for parts in self._on_host.feed(seed, batch_size, part_size, steps_done):
            yield list(map(self._sent, parts))

    def parts(self, rows: np.ndarray, size: int) -> Iterator[Part]:
        return map(self._sent, self._on_host.parts(rows, size))

    def _sent(self, part: Part) -> Part:
        return Part(to_device(part.batch, self._device), part.rows)
