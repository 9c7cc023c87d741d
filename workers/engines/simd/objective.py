"""A linear model's data, and what KATE's automatic options need to know of its loss."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from ....sweeps.models.linear import parameter_names
from ...data.encoding import mean_square_of_nonzeros
from ...data.splits import Data, Split
from .kernels import Shape

# A gradient this much smaller than its terms is zero up to rounding.
ROUNDING = 1e-12
CACHED_ITEMS = 1 << 21


class Objective:
    def __init__(self, data: Data, loss: str, has_intercept: bool) -> None:
        """`loss` is as in `Shape`."""
        self.has_intercept = has_intercept
        self.splits = {
            name: Split(_design(x, has_intercept), y.astype(np.float64)) for name, (x, y) in data.splits.items()
        }
        self.rows, self.columns = self.splits["train"].x.shape
        x, outputs = self.splits["train"].x, data.classes if loss == "softmax" else 1
        self.shape = Shape(loss, outputs, sparse.issparse(x), prefetch=not sparse.issparse(x) and x.size > CACHED_ITEMS)
        self.classes = data.classes
        self.start = 1.0 if loss == "quadratic" else 0.0
        self._scales = np.append([] if data.scales is None else data.scales, [1.0] * has_intercept)

    @property
    def parameters(self) -> dict[str, tuple[int, int]]:
        """Where each lies among the weights, by the name that it has in torch."""
        ends = [0, *((self.columns - left) * self.shape.outputs for left in range(self.has_intercept, -1, -1))]
        return dict(zip(parameter_names(self.has_intercept), pairwise(ends), strict=True))

    def output_derivatives(self, w: np.ndarray) -> np.ndarray:
        """Of each training row's loss, in each of its outputs."""
        x, y = self.splits["train"]
        z, y = x @ w.reshape(self.columns, -1), y[:, None]
        if self.shape.loss == "softmax":
            odds = np.exp(z - z.max(axis=1, keepdims=True))
            return odds / odds.sum(axis=1, keepdims=True) - (y == np.arange(self.classes))
        return np.exp(-np.logaddexp(0, -z)) - y if self.shape.loss == "logistic" else 2 * (z - y)

    def unscaled_gradient_norm(self, w: np.ndarray) -> float:
        with np.errstate(all="ignore"):
            gradient = self.splits["train"].x.T @ self.output_derivatives(w) / self.rows
            return float(np.square(gradient / self._scales[:, None]).sum())

    def per_weight(self, name: str, value: Any) -> np.ndarray:
        """An option given as `auto` or as a list, with one value for each weight."""
        values = np.array(value, np.float64)[:, None] if isinstance(value, list) else self._automatic[name]
        return np.ascontiguousarray(np.broadcast_to(values, (self.columns, self.shape.outputs)))

    @cached_property
    def _automatic(self) -> dict[str, np.ndarray]:
        x = self.splits["train"].x
        if self.shape.loss == "quadratic":
            return {"eta": 1 / x.T**2, "delta": x.T**2}
        derivatives = self.output_derivatives(np.zeros((self.columns, self.shape.outputs)))
        mean_squares = mean_square_of_nonzeros(x)[:, None]
        gradient, mean_square_derivative = x.T @ derivatives / self.rows, np.square(derivatives).mean()
        is_zero = np.abs(gradient) <= ROUNDING * np.sqrt(mean_squares * mean_square_derivative)
        return {
            "eta": np.where(is_zero, 0, 1 / np.where(is_zero, 1, gradient) ** 2),
            "delta": mean_square_derivative * mean_squares,
        }


def _design(x: Any, intercept: bool) -> Any:
    ones = np.ones((x.shape[0], int(intercept)))
    if not sparse.issparse(x):
        return np.hstack([x, ones]) if intercept else np.ascontiguousarray(x)
    return sparse.hstack([x, sparse.csr_array(ones)], "csr", np.float64)
