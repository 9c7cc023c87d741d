"""Data that stays on the device, where a batch is gathered by its rows' numbers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ...batches import longest_chunk
from .base import Feed, Part, Rows
from .nests import map_leaves, map_tensors, tensors_in, to_device

CROP_PADDING = 4
_STEPS_AT_ONCE = 64


class TensorRows(Rows):
    def __init__(self, columns: Any, device: torch.device) -> None:
        """`columns` is any nesting of tensors or arrays."""
        self.columns, self.device = map_leaves(lambda each: torch.as_tensor(each).to(device), columns), device
        counts = sorted({len(each) if each.dim() else 0 for each in tensors_in(self.columns)})
        if len(counts) != 1 or not counts[0]:
            raise ValueError(f"each tensor of the data needs one row for each example, and they have {counts}")
        self._count = counts[0]

    def __len__(self) -> int:
        return self._count

    def length_of(self, rows: np.ndarray) -> int | None:
        """What the batch's shape depends on besides its size. It is known on the host."""
        return None

    def take(self, rows: Tensor, length: int | None, training: bool) -> Any:
        """On the device alone, so that a graph can hold it."""
        return map_tensors(lambda column: column.index_select(0, rows), self.columns)

    def step_parts(self, rows: Tensor, length: int | None, part_size: int) -> list[Part]:
        """Taken whole and then cut, so that the size of the parts changes no augmentation."""
        batch, count = self.take(rows, length, training=True), len(rows)
        if part_size >= count:
            return [Part(batch, count)]
        return [
            Part(map_tensors(lambda each, at=at: each[at : at + part_size], batch), min(part_size, count - at))  # type: ignore[misc]
            for at in range(0, count, part_size)
        ]

    def feed(self, seed: int, batch_size: int, part_size: int, steps_done: int) -> Feed:
        order = self.order(seed, batch_size, steps_done)
        while True:
            batches = order.take(min(_STEPS_AT_ONCE, longest_chunk(batch_size)))
            for rows, on_device in zip(batches, self._on_device(batches), strict=True):
                yield self.step_parts(on_device, self.length_of(rows), part_size)

    def parts(self, rows: np.ndarray, size: int) -> Iterator[Part]:
        for at, piece in enumerate(self._on_device(rows).split(size)):
            yield Part(self.take(piece, self.length_of(rows[at * size :][:size]), training=False), len(piece))

    def _on_device(self, rows: np.ndarray) -> Tensor:
        return to_device(torch.from_numpy(np.array(rows)), self.device)


class ImageRows(TensorRows):
    """Keeps pixels in their stored type, channels last, and normalises each batch."""

    def __init__(
        self, pixels: np.ndarray, target: Tensor, moments: Tensor, augment: bool, device: torch.device
    ) -> None:
        super().__init__((np.array(pixels), target), device)
        self._mean, self._deviation = moments.to(device)
        self._augment = augment

    def take(self, rows: Tensor, length: int | None, training: bool) -> Any:
        pixels, target = super().take(rows, length, training)
        pixels = crop_and_flip(pixels) if training and self._augment else pixels
        return ((pixels.float() - self._mean) / self._deviation).permute(0, 3, 1, 2), target


def crop_and_flip(pixels: Tensor) -> Tensor:
    """One gather shifts and mirrors every image of the batch in its own way."""
    (count, height, width, _), device = pixels.shape, pixels.device
    top, left = torch.randint(2 * CROP_PADDING + 1, (2, count, 1), device=device)
    mirrored = torch.rand(count, 1, device=device) < 0.5
    rows, columns = top + torch.arange(height, device=device), left + torch.arange(width, device=device)
    columns = torch.where(mirrored, columns.flip(1), columns)
    padded = pad(pixels, (0, 0, *[CROP_PADDING] * 4))
    return padded[torch.arange(count, device=device)[:, None, None], rows[:, :, None], columns[:, None, :]]


class TokenRows(TensorRows):
    """Cuts each batch's padding to its longest text. A GPU gets few lengths, since each needs a graph of its own."""

    def __init__(self, texts: list[list[int]], padding: int, target: Tensor, device: torch.device) -> None:
        self._lengths = np.array([len(text) for text in texts])
        self._longest, self._rounds = int(self._lengths.max()), device.type == "cuda"
        mask = np.arange(self._longest) < self._lengths[:, None]
        tokens = np.full(mask.shape, padding, np.int64)
        tokens[mask] = np.concatenate(texts)
        super().__init__((tokens, mask, target), device)

    def length_of(self, rows: np.ndarray) -> int:
        length = int(self._lengths[rows].max())
        unit = max(16, 2 ** (length - 1).bit_length() // 8) if self._rounds else 1
        return min(self._longest, -(-length // unit) * unit)

    def take(self, rows: Tensor, length: int | None, training: bool) -> Any:
        tokens, mask, target = self.columns
        return tuple(each.index_select(0, rows) for each in (tokens[:, :length], mask[:, :length], target))
