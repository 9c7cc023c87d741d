"""The built-in architectures."""

from itertools import pairwise

from torch import Tensor, nn

from .winograd import Convolution3x3


def mlp(inputs: int, hidden: list[int], outputs: int, batch_norm: bool, dropout: float) -> nn.Module:
    layers: list[nn.Module] = []
    for before, after in pairwise([inputs, *hidden]):
        layers += [nn.Linear(before, after), *[nn.BatchNorm1d(after)] * batch_norm, nn.ReLU(inplace=True)]
        layers += [nn.Dropout(dropout)] * bool(dropout)
    return nn.Sequential(*layers, nn.Linear(hidden[-1], outputs))


def cnn(image: tuple[int, int, int], channels: list[int], outputs: int, batch_norm: bool, dropout: float) -> nn.Module:
    height, width, colours = image
    layers: list[nn.Module] = []
    for before, after in pairwise([colours, *channels]):
        # Pooling before ReLU gives the same values for a quarter of the work.
        layers += [nn.Conv2d(before, after, 3, padding=1), *[nn.BatchNorm2d(after)] * batch_norm]
        layers += [nn.MaxPool2d(2), nn.ReLU(inplace=True)]
    features = channels[-1] * (height >> len(channels)) * (width >> len(channels))
    return nn.Sequential(*layers, nn.Flatten(), *[nn.Dropout(dropout)] * bool(dropout), nn.Linear(features, outputs))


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
