"""What the networks that predict one column share."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ..data.splits import Data
from ..engines.networks.perceptron import squared_error
from ..engines.rows.resident import ImageRows
from ..task import BuiltInTask, Metric

ACCURACY = Metric(lambda outputs, target: (outputs.argmax(-1) == target).double().mean())


def supervised_task(
    model: Callable[[], nn.Module], data: Data, examples: Callable[[Any, Tensor], Any], notes: tuple[str, ...] = ()
) -> BuiltInTask:
    """`examples` makes one split's data from its inputs and targets."""
    dtype = None if data.classes else torch.float32
    splits = {name: examples(x, torch.tensor(y, dtype=dtype)) for name, (x, y) in data.splits.items()}
    return BuiltInTask(
        model,
        splits["train"],
        cross_entropy if data.classes else squared_error,
        splits.get("val"),
        {"accuracy": ACCURACY} if data.classes else {},
        test=splits.get("test"),
        constant=data.constant_metrics(),
        scale_spread=data.scale_spread,
        notes=notes,
    )


def image_task(model: Callable[[], nn.Module], data: Data, augment: bool, device: str) -> BuiltInTask:
    moments = _channel_moments(data.splits["train"].x)
    return supervised_task(
        lambda: model().to(memory_format=torch.channels_last),  # type: ignore[call-overload]
        data,
        lambda pixels, target: ImageRows(pixels, target, moments, augment, torch.device(device)),
    )


def _channel_moments(pixels: np.ndarray) -> Tensor:
    """Each channel's mean and standard deviation, without a float64 copy of the whole set."""
    sums = np.zeros((2, pixels.shape[-1]))
    for start in range(0, len(pixels), 512):
        values = pixels[start : start + 512].reshape(-1, pixels.shape[-1]).T.astype(np.float64, order="C")
        sums += values.sum(axis=1), np.square(values).sum(axis=1)
    mean, square = sums / (pixels.size // pixels.shape[-1])
    deviation = np.sqrt(np.maximum(square - mean**2, 0))
    return torch.tensor(np.array([mean, np.where(deviation > 0, deviation, 1)]), dtype=torch.float32)
