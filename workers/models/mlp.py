from functools import partial
from itertools import pairwise

from torch import nn

from ...sweeps.models.mlp import MlpKeys
from ...sweeps.problem import ResolvedTask
from ..data.splits import Fetch, load_data
from ..task import Task
from .supervised import supervised_task


def build(task: ResolvedTask, fetch: Fetch, device: str) -> Task:
    data = load_data(task, fetch)
    model = partial(mlp, data.splits["train"].x.shape[1], max(1, data.classes), MlpKeys.of(task))
    return supervised_task(model, data, lambda x, target: (x, target))


def mlp(inputs: int, outputs: int, keys: MlpKeys) -> nn.Module:
    layers: list[nn.Module] = []
    for before, after in pairwise([inputs, *keys.hidden]):
        layers += [nn.Linear(before, after), *[nn.BatchNorm1d(after)] * keys.batch_norm, nn.ReLU(inplace=True)]
        layers += [nn.Dropout(keys.dropout)] * bool(keys.dropout)
    return nn.Sequential(*layers, nn.Linear(keys.hidden[-1], outputs))
