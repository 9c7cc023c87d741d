"""Batches from each kind of data. What fits in tensors stays on the device."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.data import default_collate

Batch = tuple[Sequence[Any], Tensor]

CROP_PADDING = 4


class Rows(Protocol):
    def __len__(self) -> int: ...

    def batches(self, indices: np.ndarray, training: bool) -> Iterator[Batch]:
        """The inputs and the target for each row of `indices`."""


def _on_device(indices: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(np.array(indices)).to(device, non_blocking=True)


class TensorRows:
    def __init__(self, tensors: Sequence[Any], device: torch.device) -> None:
        *self.inputs, self.target = (torch.as_tensor(each).to(device) for each in tensors)
        if not self.inputs or any(len(each) != len(self.target) for each in self.inputs):
            raise ValueError("data must be the inputs and then the target, with equally many rows")

    def __len__(self) -> int:
        return len(self.target)

    def batches(self, indices: np.ndarray, training: bool) -> Iterator[Batch]:
        for rows in _on_device(indices, self.target.device):
            yield [each.index_select(0, rows) for each in self.inputs], self.target.index_select(0, rows)


class ImageRows(TensorRows):
    """Keeps pixels in their stored type, channels last, and normalises each batch."""

    def __init__(
        self, pixels: np.ndarray, target: Tensor, moments: Tensor, augment: bool, device: torch.device
    ) -> None:
        super().__init__([np.array(pixels), target], device)
        self.mean, self.deviation = moments.to(device)
        self.augment = augment

    def batches(self, indices: np.ndarray, training: bool) -> Iterator[Batch]:
        for (pixels,), target in super().batches(indices, training):
            pixels = crop_and_flip(pixels) if training and self.augment else pixels
            yield [((pixels.float() - self.mean) / self.deviation).permute(0, 3, 1, 2)], target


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
    """Cuts each batch's padding to its longest text. Lengths are kept on the host, so that needs no synchronisation."""

    def __init__(self, texts: list[list[int]], padding: int, target: Tensor, device: torch.device) -> None:
        self.lengths = np.array([len(text) for text in texts])
        mask = np.arange(self.lengths.max()) < self.lengths[:, None]
        tokens = np.full(mask.shape, padding, np.int64)
        tokens[mask] = np.concatenate(texts)
        super().__init__([tokens, mask, target], device)

    def batches(self, indices: np.ndarray, training: bool) -> Iterator[Batch]:
        for rows, (inputs, target) in zip(indices, super().batches(indices, training), strict=True):
            yield [each[:, : self.lengths[rows].max()] for each in inputs], target


class SparseRows:
    """Only one batch at a time is made dense."""

    def __init__(self, matrix: Any, target: Tensor, dtype: torch.dtype, device: torch.device) -> None:
        self.matrix, self.target, self.dtype, self.device = matrix, target, dtype, device

    def __len__(self) -> int:
        return len(self.target)

    def batches(self, indices: np.ndarray, training: bool) -> Iterator[Batch]:
        for rows in map(np.array, indices):
            inputs = torch.from_numpy(self.matrix[rows].toarray()).to(self.device, self.dtype, non_blocking=True)
            yield [inputs], self.target[rows].to(self.device, non_blocking=True)


class DatasetRows:
    def __init__(self, dataset: Any, device: torch.device) -> None:
        self.dataset, self.device = dataset, device

    def __len__(self) -> int:
        return len(self.dataset)

    def batches(self, indices: np.ndarray, training: bool) -> Iterator[Batch]:
        for rows in indices:
            batch = default_collate([self.dataset[row] for row in rows.tolist()])
            if not isinstance(batch, Sequence) or len(batch) < 2:
                raise TypeError("each item of a Dataset must be a tuple: the inputs, then the target")
            *inputs, target = (
                each.to(self.device, non_blocking=True) if isinstance(each, Tensor) else each for each in batch
            )
            yield inputs, target
