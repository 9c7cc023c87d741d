"""A stack of plain MLPs with its backward pass written out. For small ones, autograd and `vmap` cost more than it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .products import product
from .stacks import LossFunction, Stack


class Perceptron(Stack):
    """For cross-entropy if the target is classes, else for squared error. Activations are runs × units × rows."""

    @torch.no_grad()
    def backward(self, inputs: Sequence[Any], target: Tensor, loss: LossFunction) -> None:
        weights = self.weights
        activations = self._forward(inputs[0])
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

    def outputs(self, inputs: Sequence[Any]) -> list[Any]:
        return list(self._forward(inputs[0])[-1].mT)

    def _forward(self, x: Tensor) -> list[Tensor]:
        first, first_bias, *rest = self.weights
        # Every run sees the same rows, so the first layer of all is one product.
        activations = [x, product(first.flatten(0, 1), x.T).view(self.runs, -1, len(x)).add_(first_bias[..., None])]
        for matrix, bias in zip(rest[::2], rest[1::2], strict=True):
            activations.append(torch.bmm(matrix, activations[-1].relu_()).add_(bias[..., None]))
        return activations
