"""A linear model's objective in torch, for optimizers that exist only as `torch.optim` classes."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..engines.networks.perceptron import squared_error
from ..engines.simd.objective import Objective


class LinearModule(nn.Module):
    def __init__(self, objective: Objective) -> None:
        super().__init__()
        features, outputs = objective.columns - objective.has_intercept, objective.shape.outputs
        self.linear = nn.Linear(features, outputs, objective.has_intercept, dtype=torch.float64)
        for weight in self.parameters():
            nn.init.constant_(weight, objective.start)
        self._is_quadratic = objective.shape.loss == "quadratic"

    def forward(self, x: Tensor) -> Tensor:
        """The intercept's column of ones is left to the layer's bias."""
        return (
            x @ self.linear.weight.square().T / 2
            if self._is_quadratic
            else self.linear(x[:, : self.linear.in_features])
        )

    def coefficients(self) -> np.ndarray:
        return np.vstack([each.detach().numpy().T for each in self.parameters()])


def loss(objective: Objective, z: Tensor, y: Tensor) -> Tensor:
    match objective.shape.loss:
        case "quadratic":
            return z.mean()
        case "squared":
            return squared_error(z, y)
        case "logistic":
            return -functional.logsigmoid((2 * y - 1) * z[:, 0]).mean()
    return functional.cross_entropy(z, y.long())


def accuracy(objective: Objective, z: Tensor, y: Tensor) -> Tensor:
    return ((z[:, 0] > 0 if objective.shape.loss == "logistic" else z.argmax(1)) == y).double().mean()
