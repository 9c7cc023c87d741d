"""Matrix products by the faster of torch's two libraries."""

import math
from typing import Any

import torch
from torch import Tensor

from ....optimizers.jit.switch import jit_is_on

# From this many multiplications on, a product repays oneDNN's set-up. Without AVX-512 it never does.
_LARGE_PRODUCT = 2 * 10**6 if torch.backends.cpu.get_cpu_capability() == "AVX512" else math.inf


def product(left: Tensor, right: Tensor) -> Tensor:
    """torch's own BLAS leaves AVX-512 unused on AMD processors, where oneDNN is twice as fast."""
    is_large = left.numel() * right.shape[1] >= _LARGE_PRODUCT
    if left.is_cpu and is_large and jit_is_on() and torch.backends.mkldnn.is_available():
        return torch.ops.mkldnn._linear_pointwise(left, right.T, None, "none", [], "")
    return left @ right


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return product(rows, weight.T)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        rows, weight = ctx.saved_tensors
        return product(gradient, weight), product(gradient.T, rows)


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """As `torch.nn.functional.linear`, which in bfloat16 already uses oneDNN."""
    if torch.is_autocast_enabled("cpu"):
        return torch.nn.functional.linear(rows, weight, bias)
    outputs = _Product.apply(rows, weight)
    return outputs if bias is None else outputs + bias
