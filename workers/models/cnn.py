from functools import partial
from itertools import pairwise

from torch import nn

from ...sweeps.models.cnn import CnnKeys
from ...sweeps.problem import ResolvedTask
from ..data.splits import Fetch, load_data
from ..task import Task
from .supervised import image_task


def build(task: ResolvedTask, fetch: Fetch, device: str) -> Task:
    data, keys = load_data(task, fetch), CnnKeys.of(task)
    model = partial(cnn, data.splits["train"].x.shape[1:], max(1, data.classes), keys)
    return image_task(model, data, keys.augment, device)


def cnn(image: tuple[int, int, int], outputs: int, keys: CnnKeys) -> nn.Module:
    (height, width, colours), blocks = image, len(keys.channels)
    layers: list[nn.Module] = []
    for before, after in pairwise([colours, *keys.channels]):
        # Pooling before ReLU gives the same values for a quarter of the work.
        layers += [nn.Conv2d(before, after, 3, padding=1), *[nn.BatchNorm2d(after)] * keys.batch_norm]
        layers += [nn.MaxPool2d(2), nn.ReLU(inplace=True)]
    layers += [nn.Flatten(), *[nn.Dropout(keys.dropout)] * bool(keys.dropout)]
    return nn.Sequential(*layers, nn.Linear(keys.channels[-1] * (height >> blocks) * (width >> blocks), outputs))
