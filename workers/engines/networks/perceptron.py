"""A stack of plain MLPs with its backward pass written out. For small ones, autograd and `vmap` cost more than it."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from ..cpu_tricks import product
from .learner import Learner
from .stacks import Stack, Weigh


def squared_error(outputs: Tensor, target: Tensor) -> Tensor:
    return mse_loss(outputs.squeeze(-1), target)


def is_perceptron(learner: Learner) -> bool:
    """Whether it is linear layers with a bias and ReLU between them, all trained, under one of the two losses below."""
    layers = list(learner.model.children())
    kinds = [nn.Linear, nn.ReLU] * (len(layers) // 2) + [nn.Linear]
    return (
        type(learner.model) is nn.Sequential
        and list(map(type, layers)) == kinds
        and len(learner.named_weights()) == len(layers) + 1
        and learner.loss in (cross_entropy, squared_error)
    )


class Perceptron(Stack):
    """For cross-entropy if the target is classes, else for squared error. Activations are runs × units × rows."""

    @torch.no_grad()
    def backward(self, batch: Any, weigh: Weigh | None = None) -> tuple[None, int]:
        assert weigh is None, "it takes whole batches only"
        weights, (inputs, target) = self.weights, batch
        activations = self._forward(inputs)
        error = activations.pop()
        if target.is_floating_point():
            error = error.sub_(target).mul_(2 / len(target))
        else:
            one_hot = error.new_zeros(error.shape[1:]).scatter_(0, target[None], 1)
            error = error.softmax(1).sub_(one_hot).div_(len(target))
        for matrix, bias in zip(weights[-2::-2], weights[::-2], strict=True):
            below = activations.pop()
            bias.grad = error.sum(2)
            if activations:
                matrix.grad = torch.bmm(error, below.mT)
                error = torch.ops.aten.threshold_backward.default(torch.bmm(matrix.mT, error), below, 0)
            else:
                matrix.grad = product(error.flatten(0, 1), below).view_as(matrix)
        return None, 1

    def _forward(self, x: Tensor) -> list[Tensor]:
        first, first_bias, *rest = self.weights
        # Every run sees the same rows, so the first layer of all is one product.
        activations = [x, product(first.flatten(0, 1), x.T).view(self.runs, -1, len(x)).add_(first_bias[..., None])]
        for matrix, bias in zip(rest[::2], rest[1::2], strict=True):
            activations.append(torch.bmm(matrix, activations[-1].relu_()).add_(bias[..., None]))
        return activations
