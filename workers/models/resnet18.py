from functools import partial
from itertools import pairwise

from torch import Tensor, nn

from ...sweeps.models.keys import ImageKeys
from ...sweeps.problem import ResolvedTask
from ..data.splits import Fetch, load_data
from ..engines.cpu_tricks import Convolution3x3
from ..task import Task
from .supervised import image_task


def build(task: ResolvedTask, fetch: Fetch, device: str) -> Task:
    data = load_data(task, fetch)
    model = partial(resnet18, data.splits["train"].x.shape[-1], max(1, data.classes))
    return image_task(model, data, ImageKeys.of(task).augment, device)


def _normalised_convolution(before: int, after: int, size: int, stride: int = 1) -> nn.Module:
    convolution = (
        Convolution3x3(before, after)
        if (size, stride) == (3, 1)
        else nn.Conv2d(before, after, size, stride, size // 2, bias=False)
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(after))


class _ResidualBlock(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = 1 if before == after else 2
        self.first = _normalised_convolution(before, after, 3, stride)
        self.second = _normalised_convolution(after, after, 3)
        self.shortcut = nn.Identity() if before == after else _normalised_convolution(before, after, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


def resnet18(colours: int, outputs: int) -> nn.Module:
    """He et al. 2016, with a 3×3 stem and no first pooling, as is usual for 32×32 images."""
    stem = _normalised_convolution(colours, 64, 3)
    blocks = [_ResidualBlock(*widths) for widths in pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512])]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, outputs)]
    return nn.Sequential(stem, nn.ReLU(inplace=True), *blocks, *head)
