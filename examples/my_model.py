"""Your own model: a function that returns a Task."""

import torch
from torch import nn

from stepsweep.workers import Metric, Task


def spirals(width=32):
    """A small tanh network that tells two spirals apart."""
    turn, label = 9 * torch.rand(1000).sqrt(), torch.arange(1000) % 2
    angle = turn + torch.pi * label
    x = turn[:, None] * torch.stack([angle.cos(), angle.sin()], 1) / 3 + 0.1 * torch.randn(1000, 2)
    return Task(
        model=lambda: nn.Sequential(
            nn.Linear(2, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 2)
        ),
        train=(x[:800], label[:800]),
        validation=(x[800:], label[800:]),
        loss=nn.functional.cross_entropy,
        metrics={"accuracy": Metric(lambda outputs, target: (outputs.argmax(1) == target).float().mean())},
    )
