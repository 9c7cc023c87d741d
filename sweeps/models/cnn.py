from itertools import pairwise
from typing import Annotated, Any

from pydantic import Field

from ..errors import InputError
from ..spec.fields import OneOrMany
from .keys import ImageKeys, LayerKeys, LayerSize
from .layout import Layout
from .supervised import Supervised


class CnnKeys(LayerKeys, ImageKeys):
    channels: Annotated[list[LayerSize], Field(min_length=1, max_length=8), OneOrMany] = [32, 64]
    """The channels of each block of convolution, ReLU and 2×2 pooling."""


class Cnn(Supervised):
    """A small convolutional network."""

    name, keys, inputs = "cnn", CnnKeys, "images"
    steps, batch_size, gpu_precision = 2000, 64, "bfloat16"

    def size(self, keys: CnnKeys, layout: Layout, rows: int) -> dict[str, Any]:
        side = min(layout.features[0].shape[:2])
        if side >> len(keys.channels) == 0:
            raise InputError("task.channels", f"{len(keys.channels)} blocks would pool {side} pixels away to nothing")
        layers = [9 * before * after for before, after in pairwise([3, *keys.channels])]
        pixels = [max(1, side * side // 4**depth) for depth in range(len(layers))]
        return {"weights": sum(layers), "row_cost": sum(map(int.__mul__, layers, pixels))}


MODEL = Cnn()
