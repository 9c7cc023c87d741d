from typing import Any

from .keys import ImageKeys
from .layout import Layout
from .supervised import Supervised


class ResNet18(Supervised):
    """ResNet18 with the 3×3 stem for small images."""

    name, keys, inputs = "resnet18", ImageKeys, "images"
    steps, batch_size, gpu_precision = 2000, 128, "bfloat16"

    def size(self, keys: ImageKeys, layout: Layout, rows: int) -> dict[str, Any]:
        return {"weights": 11 * 10**6, "row_cost": 6 * 10**8, "packable": False}


MODEL = ResNet18()
