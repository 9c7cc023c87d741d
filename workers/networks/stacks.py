"""One model for each run, behind one forward pass."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap
from torch.utils._pytree import tree_map

LossFunction = Callable[[Any, Tensor], Tensor]
Precision = Callable[[], AbstractContextManager[Any]]


class Single:
    """One run, on the module as it is."""

    runs = 1

    def __init__(self, module: nn.Module, precision: Precision = nullcontext) -> None:
        self.module, self._precision = module, precision
        self.weights: list[Tensor] = [each for each in module.parameters() if each.requires_grad]

    def backward(self, inputs: Sequence[Any], target: Tensor, loss: LossFunction) -> Tensor:
        """Adds the batch's gradient to each weight's `grad`, and returns the loss."""
        with self._precision():
            value = loss(self.module(*inputs), target)
        value.backward()
        return value

    def outputs(self, inputs: Sequence[Any]) -> list[Any]:
        with self._precision():
            return [self.module(*inputs)]

    def keep(self, runs: Tensor) -> None:
        """There is no other run to drop."""

    def tensors(self) -> list[Tensor]:
        """All that training changes."""
        return [*self.weights, *self.module.buffers()]


class Stack:
    """Several runs, whose weights and buffers are stacked along a new first axis.

    The runs share a seed, so one draw of a dropout mask serves all, and equals what each would draw alone.
    """

    def __init__(self, module: nn.Module, runs: int, precision: Precision) -> None:
        self.module, self.runs, self._precision = module, runs, precision
        trained = {name: each for name, each in module.named_parameters() if each.requires_grad}
        self._trained = set(trained)
        self._stacked = {
            name: each.detach()
            .expand(runs, *each.shape)
            .clone(memory_format=torch.contiguous_format)
            .requires_grad_(name in trained)
            for name, each in (trained | dict(module.named_buffers())).items()
        }

    @property
    def weights(self) -> list[Tensor]:
        return [each for name, each in self._stacked.items() if name in self._trained]

    def backward(self, inputs: Sequence[Any], target: Tensor, loss: LossFunction) -> None:
        # The gradient of the sum over runs, in each run's weights, is that run's own.
        self._for_each_run(inputs, lambda outputs: loss(outputs, target)).sum().backward()

    def outputs(self, inputs: Sequence[Any]) -> list[Any]:
        stacked = self._for_each_run(inputs, lambda outputs: outputs)
        return [tree_map(lambda each, run=run: each[run], stacked) for run in range(self.runs)]

    def _for_each_run(self, inputs: Sequence[Any], then: Callable[[Any], Any]) -> Any:
        def one_run(tensors: dict[str, Tensor]) -> Any:
            return then(functional_call(self.module, tensors, tuple(inputs)))

        with self._precision():
            return vmap(one_run, randomness="same")(self._stacked)

    @torch.no_grad()
    def keep(self, runs: Tensor) -> None:
        self.runs = len(runs)
        self._stacked = {name: each[runs].requires_grad_(each.requires_grad) for name, each in self._stacked.items()}

    def tensors(self) -> list[Tensor]:
        return list(self._stacked.values())
