"""A model with two heads: outputs and targets are pairs."""

import torch
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss

from stepsweep.workers import Metric, Task


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.radius, self.side = nn.Linear(2, 32), nn.Linear(32, 1), nn.Linear(32, 2)

    def forward(self, x):
        features = self.body(x).relu()
        return self.radius(features)[:, 0], self.side(features)


def points():
    train, validation = ((x, (x.norm(dim=1), (x.prod(1) > 0).long())) for x in torch.randn(2, 500, 2))
    accuracy = Metric(lambda out, y: (out[1].argmax(1) == y[1]).float().mean())
    return Task(
        TwoHeads,
        train,
        lambda out, y: mse_loss(out[0], y[0]) + cross_entropy(out[1], y[1]),
        validation,
        {"accuracy": accuracy},
    )
