"""The networks as they are usually written. With one seed they start from the same weights as stepsweep's."""

from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, relu


def plain_mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def plain_cnn() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(64 * 8 * 8, 10)),
    )


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.norm1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.norm2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.skip = nn.Sequential()
        if stride > 1:
            self.skip = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return relu(self.norm2(self.conv2(relu(self.norm1(self.conv1(x))))) + self.skip(x))


class PlainResNet18(nn.Module):
    def __init__(self, colours: int, classes: int) -> None:
        super().__init__()
        self.conv, self.norm = nn.Conv2d(colours, 64, 3, 1, 1, bias=False), nn.BatchNorm2d(64)
        self.blocks, inputs = nn.Sequential(), 64
        for width, stride in ((64, 1), (128, 2), (256, 2), (512, 2)):
            self.blocks.extend([BasicBlock(inputs, width, stride), BasicBlock(width, width, 1)])
            inputs = width
        self.head = nn.Linear(512, classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(adaptive_avg_pool2d(self.blocks(relu(self.norm(self.conv(x)))), 1).flatten(1))
