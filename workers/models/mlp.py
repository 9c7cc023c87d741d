from dataclasses import replace
from functools import partial
from itertools import pairwise

import torch
from torch import nn

from ...sweeps.models.mlp import MlpKeys
from ...sweeps.models.parametrization import Family
from ...sweeps.problem import ResolvedTask
from ..data.splits import Fetch, load_data
from ..task import Task
from .supervised import supervised_task


def build(task: ResolvedTask, fetch: Fetch, device: str) -> Task:
    data, keys = load_data(task, fetch), MlpKeys.of(task)
    model = partial(mlp, data.splits["train"].x.shape[1], max(1, data.classes), keys)
    built = supervised_task(model, data, lambda x, target: (x, target))
    return replace(built, lr_scales=partial(_lr_scales, keys)) if keys.parametrization == "mup" else built


def mlp(inputs: int, outputs: int, keys: MlpKeys) -> nn.Module:
    layers: list[nn.Module] = []
    for before, after in pairwise([inputs, *keys.hidden]):
        layers += [nn.Linear(before, after), *[nn.BatchNorm1d(after)] * keys.batch_norm, nn.ReLU(inplace=True)]
        layers += [nn.Dropout(keys.dropout)] * bool(keys.dropout)
    model = nn.Sequential(*layers, nn.Linear(keys.hidden[-1], outputs))
    if keys.parametrization == "mup":
        _rescale([each for each in model if isinstance(each, nn.Linear)], _widenings(keys))
    return model


def _widenings(keys: MlpKeys) -> list[tuple[float, float]]:
    """How much wider than at the base each linear layer's input and output are."""
    return list(pairwise([1.0, *(width / keys.base_width for width in keys.hidden), 1.0]))


@torch.no_grad()
def _rescale(layers: list[nn.Linear], widenings: list[tuple[float, float]]) -> None:
    """torch draws both weights and biases in proportion to 1/√inputs. μP wants 1/inputs at the output, and biases of
    one size."""
    for layer, (of_input, _) in zip(layers, widenings, strict=True):
        layer.bias.mul_(of_input**0.5)
    layers[-1].weight /= widenings[-1][0] ** 0.5


def _lr_scales(keys: MlpKeys, family: Family) -> dict[str, float]:
    """Table 3 of arXiv:2203.03466, the form of μP that leaves the forward pass as it is."""
    scales: dict[str, float] = {}
    modules_in_layer = 2 + keys.batch_norm + bool(keys.dropout)
    for layer, (of_input, of_output) in enumerate(_widenings(keys)):
        at, of_vectors = layer * modules_in_layer, of_output if family == "sgd" else 1.0
        scales |= {f"{at}.weight": of_vectors / of_input, f"{at}.bias": of_vectors}
        scales |= {f"{at + 1}.{name}": of_vectors for name in ("weight", "bias") if keys.batch_norm}
    return scales
