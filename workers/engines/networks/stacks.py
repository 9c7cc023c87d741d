"""One learner for each run, behind one forward pass."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call, vmap

from .learner import Learner

Autocast = Callable[[], AbstractContextManager[Any]]
Weigh = Callable[[Any], Any]
"""From the count that a loss returned, or None, to the weight of its part in the step."""


class Single:
    """One run, on the learner as it is."""

    runs = 1

    def __init__(self, learner: Learner, autocast: Autocast = nullcontext) -> None:
        self.learner, self.autocast = learner, autocast
        named = learner.named_weights()
        self.names, self.weights = list(named), list(named.values())
        self.batch_loss: Callable[[Learner, Any], tuple[Tensor, Any]] = Learner.batch_loss

    def backward(self, batch: Any, weigh: Weigh | None = None) -> tuple[Tensor | None, Any]:
        """Adds the batch's gradient to each weight's `grad`. Returns the loss of each run, and the part's weight."""
        given: list[Any] = []

        def loss_of(learner: Learner) -> Tensor:
            loss, count = self.batch_loss(learner, batch)
            given.append(weigh(count) if weigh else 1)
            return loss * given[0] if weigh else loss

        with self.autocast():
            losses = self._each(loss_of)
        # The gradient of the sum over runs, in each run's weights, is that run's own.
        (losses.sum() if losses.dim() else losses).backward()
        return losses.detach(), given[0]

    def map(self, function: Callable[[Learner], Tensor]) -> Tensor:
        """Its result for each run, along a first axis."""
        return function(self.learner)[None]

    def keep(self, runs: Tensor) -> None:
        """There is no other run to drop."""

    def tensors(self) -> list[Tensor]:
        """All that training changes."""
        return [*self.weights, *self.learner.buffers()]

    def state_dict(self, run: int) -> dict[str, Any]:
        return self.learner.model.state_dict()

    def _each(self, function: Callable[[Learner], Tensor]) -> Tensor:
        return function(self.learner)


class Stack(Single):
    """Several runs, whose weights and buffers are stacked along a new first axis.

    The runs share a seed, so one draw of a dropout mask serves all, and equals what each would draw alone.
    """

    def __init__(self, learner: Learner, runs: int, autocast: Autocast) -> None:
        super().__init__(learner, autocast)
        trained = {name: each for name, each in learner.named_parameters() if each.requires_grad}
        self._can_vmap_scores = True
        self._hold(
            {
                name: each.detach()
                .expand(runs, *each.shape)
                .clone(memory_format=torch.contiguous_format)
                .requires_grad_(name in trained)
                for name, each in (trained | dict(learner.named_buffers())).items()
            }
        )

    def map(self, function: Callable[[Learner], Tensor]) -> Tensor:
        if self._can_vmap_scores:
            try:
                return self._each(function)
            except (RuntimeError, TypeError, ValueError):  # A metric may use NumPy, or branch on a value.
                self._can_vmap_scores = False
        alone = ({name: each[run] for name, each in self._stacked.items()} for run in range(self.runs))
        return torch.stack([functional_call(self.learner, tensors, (function,)) for tensors in alone])

    @torch.no_grad()
    def keep(self, runs: Tensor) -> None:
        self._hold({name: each[runs].requires_grad_(each.requires_grad) for name, each in self._stacked.items()})

    def tensors(self) -> list[Tensor]:
        return list(self._stacked.values())

    def state_dict(self, run: int) -> dict[str, Any]:
        own = {name: each[run] for name, each in self._stacked.items()}
        return functional_call(self.learner, own, (lambda learner: learner.model.state_dict(),))

    def _hold(self, stacked: dict[str, Tensor]) -> None:
        self._stacked, self.weights = stacked, [each for each in stacked.values() if each.requires_grad]
        self.runs = len(self.weights[0])

    def _each(self, function: Callable[[Learner], Tensor]) -> Tensor:
        return vmap(lambda own: functional_call(self.learner, own, (function,)), randomness="same")(self._stacked)
