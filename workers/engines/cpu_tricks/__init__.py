"""What makes networks faster on a CPU. Each gives torch's own result up to rounding, and steps aside where it would
not win or under `torch_operators_only`. `python -m benchmarks cpu-tricks` times each against going without."""

from .padding import skip_padding
from .products import product
from .winograd import Convolution3x3

__all__ = ["Convolution3x3", "product", "skip_padding"]
