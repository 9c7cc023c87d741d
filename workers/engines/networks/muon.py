"""Muon as its authors use it: on hidden matrices and flattened kernels, with AdamW for all other weights."""

from typing import Any

import torch
from torch import Tensor, nn

from ....sweeps.errors import InputError
from .learner import Learner

_PRODUCTS = (
    "MmBackward",
    "AddmmBackward",
    "BmmBackward",
    "MvBackward",
    "AddmvBackward",
    "Convolution",
    "LinearBackward",
)
_EMBEDDINGS = (nn.Embedding, nn.EmbeddingBag)
_EMBEDDING_WORDS = ("emb", "pos", "token")


class FlatMuon(torch.optim.Muon):
    """torch's Muon takes matrices only, so it gets a matrix that stands in for each weight."""

    def __init__(self, params: list[Any], **options: Any) -> None:
        groups = params if isinstance(params[0], dict) else [{"params": params}]
        self._pairs = [(weight, weight.detach().flatten(1)) for group in groups for weight in group["params"]]
        flat = {id(weight): matrix for weight, matrix in self._pairs}
        super().__init__(
            [group | {"params": [flat[id(each)] for each in group["params"]]} for group in groups], **options
        )

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        # Flattening a channels-last kernel copies it.
        copies = [(weight, matrix) for weight, matrix in self._pairs if matrix.data_ptr() != weight.data_ptr()]
        for weight, matrix in self._pairs:
            matrix.grad = None if weight.grad is None else weight.grad.flatten(1)
        for weight, matrix in copies:
            matrix.copy_(weight.flatten(1))
        super().step()
        for weight, matrix in copies:
            weight.copy_(matrix.view(weight.shape))


def muon_parts(
    matrices: set[int], weights: list[Tensor], lr: float, options: dict[str, Any]
) -> dict[str, tuple[type, list[Tensor], float, dict[str, Any]]]:
    """Each part's class, weights, step size and options."""
    if not matrices:
        message = (
            "this model has no hidden matrix, only an output layer, embeddings or vectors, so Muon would train nothing"
        )
        raise InputError("", message)
    # Scaled to AdamW's size, Muon's update can share its step size.
    own: dict[str, Any] = {"adjust_lr_fn": "match_rms_adamw"} | options
    adamw_lr = own.pop("adamw_lr", None)
    shared = {name: value for name, value in options.items() if name == "weight_decay"}
    parts: dict[str, Any] = {
        "muon": (FlatMuon, [each for each in weights if id(each) in matrices], lr, own),
        "adamw": (
            torch.optim.AdamW,
            [each for each in weights if id(each) not in matrices],
            lr if adamw_lr is None else adamw_lr,
            shared,
        ),
    }
    return {name: part for name, part in parts.items() if part[1]}


def hidden_matrices(learner: Learner, loss: Tensor) -> set[str]:
    left_out = _output_weights(loss)
    for module in learner.modules():
        for name, each in module.named_parameters(recurse=False):
            if isinstance(module, _EMBEDDINGS) or any(word in name.lower() for word in _EMBEDDING_WORDS):
                left_out.add(id(each))
    return {name for name, each in learner.named_weights().items() if _is_matrix(each) and id(each) not in left_out}


def _is_matrix(weight: Tensor) -> bool:
    return sum(size > 1 for size in weight.shape) >= 2


def _output_weights(loss: Tensor) -> set[int]:
    """Those of the first layer on each path back from the loss, so that every head is found, whatever its name."""
    found, seen, waiting = set(), set(), [loss.grad_fn]
    while waiting:
        if (node := waiting.pop()) is None or node in seen:
            continue
        seen.add(node)
        inputs = [each for each, _ in node.next_functions]
        if node.name().startswith(_PRODUCTS):
            own = [weight for each in inputs if (weight := _weight_behind(each)) is not None]
            if own or None in inputs:  # A frozen layer ends the path too.
                found |= set(map(id, own))
                continue
        waiting += inputs
    return found


def _weight_behind(node: Any) -> Tensor | None:
    """Through transposes, views and casts."""
    while node is not None and len(node.next_functions) == 1:
        node = node.next_functions[0][0]
    return getattr(node, "variable", None)
