"""A model together with its loss, which may have weights too."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from typing import Any

from torch import Tensor, nn

from ...task import Task

TARGET_KEYS = ("labels", "label", "target", "targets", "y")

MappingCall = Callable[[Any, Mapping[str, Any], Mapping[str, Any]], Any]
"""How a model takes a batch that is a mapping: from the model, the batch without its target, and the whole batch."""


def _by_keywords(model: Any, inputs: Mapping[str, Any], batch: Mapping[str, Any]) -> Any:
    parameters = inspect.signature(model.forward).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return model(**{key: value for key, value in inputs.items() if takes_any or key in parameters})


def _by_only_input(model: Any, inputs: Mapping[str, Any], batch: Mapping[str, Any]) -> Any:
    (only,) = inputs.values()
    return model(only)


CALLS: tuple[MappingCall, ...] = (_by_keywords, _by_only_input, lambda model, inputs, batch: model(batch))


def target_of(batch: Any) -> Any:
    """A tuple's last item, or what a mapping holds under one of `TARGET_KEYS`; else the whole batch."""
    if isinstance(batch, Mapping):
        return next((batch[key] for key in TARGET_KEYS if key in batch), batch)
    return batch[-1] if isinstance(batch, tuple | list) and len(batch) > 1 else batch


class Learner(nn.Module):
    def __init__(self, model: nn.Module, task: Task, call: MappingCall = _by_keywords) -> None:
        super().__init__()
        if not isinstance(model, nn.Module):
            raise TypeError(f"the task's model must return a torch.nn.Module, not {type(model).__name__}")
        criterion: Any = task.loss or task.batch_loss
        self.model, self.loss = model, deepcopy(criterion) if isinstance(criterion, nn.Module) else criterion
        self.takes_batch, self.call = task.batch_loss is not None, call
        is_wholly_in_eval = not any(each.training for each in model.modules())
        self._kept_in_eval = [] if is_wholly_in_eval else list(_frozen_in_eval(model))

    def forward(self, function: Callable[["Learner"], Any]) -> Any:
        """So that `functional_call` can run anything on other weights."""
        return function(self)

    def train(self, mode: bool = True) -> "Learner":
        super().train(mode)
        for part in self._kept_in_eval:
            part.eval()
        return self

    def named_weights(self) -> dict[str, Tensor]:
        """What is trained, by the names that groups match."""
        return {name.removeprefix("model."): each for name, each in self.named_parameters() if each.requires_grad}

    def outputs(self, batch: Any) -> Any:
        target = target_of(batch)
        if isinstance(batch, Mapping):
            return self.call(self.model, {key: each for key, each in batch.items() if each is not target}, batch)
        if target is batch and not self.takes_batch:
            raise TypeError("each example must be the inputs and then the target, or a mapping; else give `batch_loss`")
        inputs = batch[:-1] if target is not batch else batch if isinstance(batch, tuple | list) else [batch]
        return self.model(*inputs)

    def batch_loss(self, batch: Any) -> tuple[Tensor, Any]:
        """The mean loss, and what it is a mean over if the task says so."""
        return loss_and_count(
            self.loss(self.model, batch) if self.takes_batch else self.loss(self.outputs(batch), target_of(batch))
        )


def loss_and_count(returned: Any) -> tuple[Tensor, Any]:
    loss, count = returned if isinstance(returned, tuple) and len(returned) == 2 else (returned, None)
    loss = loss["loss"] if isinstance(loss, Mapping) and "loss" in loss else loss
    if not isinstance(loss, Tensor) or loss.numel() != 1:
        given = f"a tensor of shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
        raise TypeError(f"the loss must be a tensor with one value, or (loss, count), not {given}")
    return loss.reshape(()) if loss.dim() else loss, count


def _frozen_in_eval(module: nn.Module) -> Iterator[nn.Module]:
    """A larger part that is in eval mode but has weights to train came so from `from_pretrained`, and is not one."""
    if module.training:
        for child in module.children():
            yield from _frozen_in_eval(child)
    elif not any(each.requires_grad for each in module.parameters()) or not any(True for _ in module.children()):
        yield module
