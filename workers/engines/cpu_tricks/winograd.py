"""3×3 convolutions on a CPU with a quarter of the multiplications (Lavin and Gray 2016, F(4×4, 3×3)).

A convolution multiplies polynomials. Evaluated at 6×6 points, a filter and a tile of the image multiply point by point,
which over all channels is one matrix product for each point.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product as pairs
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ....optimizers.jit.kernel import Array, Kernel, Program
from ....optimizers.jit.switch import jit_is_on
from ....optimizers.jit.values import FLOAT32, INT
from .products import product

# Infinity is the sixth. These round less than the usual 0, ±1, ±2.
_POINTS = (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2)
_LANES = 16
# With fewer pixels in a batch, transforming the filters costs more than the products save.
_FEWEST_PIXELS = 512


def _evaluation(coefficients: int) -> np.ndarray:
    """From a polynomial's coefficients to its values at the points."""
    return np.vstack([np.vander(_POINTS, coefficients, increasing=True), np.eye(coefficients)[-1]])


@dataclass(frozen=True, eq=False)
class _Tiling:
    """A linear map from images to a matrix of tiles × channels for each point."""

    matrix: np.ndarray
    step: int
    padding: int = 0

    def to_points(self, images: Tensor) -> Sequence[Tensor]:
        count, channels, height, width = images.shape
        tiles = count * -(-height // self.step) * -(-width // self.step)
        # The spare row keeps the matrices from sharing cache sets.
        points = images.new_empty(len(self.matrix) ** 2, tiles + 1, channels)[:, :tiles].unbind()
        self._run(images.contiguous(memory_format=torch.channels_last), points, transposed=False)
        return points

    def from_points(self, points: Sequence[Tensor], shape: Sequence[int]) -> Tensor:
        """The transpose of `to_points`, and so also its gradient."""
        images = torch.empty(shape, dtype=torch.float32, memory_format=torch.channels_last)
        self._run(images.zero_() if self.padding else images, points, transposed=True)
        return images

    def _run(self, images: Tensor, points: Sequence[Tensor], transposed: bool) -> None:
        _program(self, transposed)(
            **dict(zip(("count", "channels", "height", "width"), images.shape, strict=True)),
            images=images.data_ptr(),
            points=np.array([each.data_ptr() for each in points]),
            outside=np.zeros(images.shape[1], np.float32),
        )


_INPUT = _Tiling(np.linalg.inv(_evaluation(6)).T.round(12), step=4, padding=1)
_FILTER = _Tiling(_evaluation(3), step=3)
_OUTPUT = _Tiling(_evaluation(4), step=4)


@cache
def _program(tiling: _Tiling, transposed: bool) -> Program:
    kernel, (point_count, side) = Kernel(), tiling.matrix.shape
    height, width, channels = kernel.integer("height"), kernel.integer("width"), kernel.integer("channels")
    matrix, tile = (tiling.matrix.T if transposed else tiling.matrix).astype(object), kernel.zeros(INT)

    def pixel(image: Any, row: Any, column: Any) -> Array:
        """Beyond the edge it is a spare one, which reads as zeros and takes what would be written there."""
        inside = (row >= 0) * (row < height) * (column >= 0) * (column < width) > 0
        address = (
            kernel.integer("images") + ((image * height + row) * width + column) * channels * torch.float32.itemsize
        )
        return kernel.array_at(inside.choose(address, kernel.integer("outside")), FLOAT32)

    for image in kernel.range(0, kernel.integer("count")):
        for top in kernel.range(-tiling.padding, height - tiling.padding, tiling.step):
            for left in kernel.range(-tiling.padding, width - tiling.padding, tiling.step):
                pixels = [pixel(image, top + down, left + right) for down, right in pairs(range(side), repeat=2)]
                points = [
                    kernel.array_at(kernel.array("points", INT)[at], FLOAT32).offset(tile[0] * channels)
                    for at in range(point_count**2)
                ]
                sources, targets = (points, pixels) if transposed else (pixels, points)
                for channel in kernel.range(0, channels, _LANES):
                    values = np.array([each.offset(channel, _LANES)[0] for each in sources], object)
                    results = matrix @ values.reshape(matrix.shape[1], -1) @ matrix.T
                    for target, result in zip(targets, results.flat, strict=True):
                        place = target.offset(channel, _LANES)
                        # Padded tiles overlap.
                        place[0] = place[0] + result if transposed and tiling.padding else result
                tile[0] += 1
    return kernel.compile()


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor) -> Tensor:
        ctx.filters = _FILTER.to_points(weight)
        ctx.save_for_backward(images)
        outputs = [product(tiles, each.T) for tiles, each in zip(_INPUT.to_points(images), ctx.filters, strict=True)]
        return _OUTPUT.from_points(outputs, (len(images), len(weight), *images.shape[2:]))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        (images,), errors = ctx.saved_tensors, _OUTPUT.to_points(gradient)
        of_filters = [product(error.T, tiles) for error, tiles in zip(errors, _INPUT.to_points(images), strict=True)]
        of_weight = _FILTER.from_points(of_filters, (gradient.shape[1], images.shape[1], 3, 3))
        return _INPUT.from_points(list(map(product, errors, ctx.filters)), images.shape), of_weight


class Convolution3x3(nn.Conv2d):
    """With stride 1, padding 1 and no bias."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__(before, after, 3, padding=1, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        count, _, height, width = input.shape
        # The transforms run on one thread, so with more, torch's own convolution catches up.
        on_one_core = input.is_cpu and jit_is_on() and torch.get_num_threads() == 1
        in_float32 = input.dtype == self.weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        fills_vectors = self.in_channels % _LANES == self.out_channels % _LANES == 0
        is_large = min(height, width) >= _OUTPUT.step and count * height * width >= _FEWEST_PIXELS
        if on_one_core and in_float32 and fills_vectors and is_large:
            return _Convolve.apply(input, self.weight)
        return super().forward(input)
