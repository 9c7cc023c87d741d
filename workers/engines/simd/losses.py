"""The losses of linear models, written for traced vectors. `z` is one row's outputs and `y` its target."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir

from ....optimizers.jit.kernel import Array, Kernel
from ....optimizers.jit.values import FLOAT, INT, Value, convert
from ....sweeps.planning.widths import SIMD_WIDTH

VECTOR = ir.VectorType(FLOAT, SIMD_WIDTH)
_INTEGERS = ir.VectorType(INT, SIMD_WIDTH)
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# Adding this rounds a small number to an integer and leaves it, with the exponent's bias, in the lowest bits.
_ROUNDER = 1.5 * 2.0**52 + 1023


def _polynomial(x: Value, coefficients: list[float]) -> Value:
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def exp_of_negative(x: Value) -> Value:
    """e^x for x ≤ 0, to an ulp or two. The C library's takes one number at a time, and would dominate each step."""
    builder = x.builder
    rounded = x * (1 / math.log(2)) + _ROUNDER
    twos = rounded - _ROUNDER
    exponent = builder.shl(builder.bitcast(rounded.llvm, _INTEGERS), convert(builder, 52, _INTEGERS))
    rest = x - twos * _LN2_HIGH - twos * _LN2_LOW
    series = _polynomial(rest, [1 / math.factorial(n) for n in range(14)])
    return (x < -700.0).choose(0.0, series * Value(builder, builder.bitcast(exponent, VECTOR)))


def log1p_of_fraction(x: Value) -> Value:
    """log(1 + x) for 0 ≤ x ≤ 1, from the series of artanh."""
    s = x / (x + 2.0)
    return s * _polynomial(s * s, [2 / (2 * n + 1) for n in range(17)])


class Loss(NamedTuple):
    differentiate: Callable[[Kernel, Array, Value, int], None]
    """Replaces the outputs with the loss's derivative in each."""
    measure: Callable[[Kernel, Array, Value, int], tuple[Value, Any]]
    """The loss, and whether the prediction is right."""


def _squared_derivative(kernel: Kernel, z: Array, y: Value, outputs: int) -> None:
    z[0] = 2.0 * (z[0] - y)


def _squared_loss(kernel: Kernel, z: Array, y: Value, outputs: int) -> tuple[Value, Any]:
    return (z[0] - y) ** 2, 0


def _logistic_derivative(kernel: Kernel, z: Array, y: Value, outputs: int) -> None:
    sign = 2.0 * y - 1.0
    margin = sign * z[0]
    odds = exp_of_negative(-abs(margin))
    z[0] = -sign * (margin > 0.0).choose(odds, 1.0) / (1.0 + odds)


def _logistic_loss(kernel: Kernel, z: Array, y: Value, outputs: int) -> tuple[Value, Any]:
    margin = (2.0 * y - 1.0) * z[0]
    loss = log1p_of_fraction(exp_of_negative(-abs(margin))) - (margin < 0.0).choose(margin, 0.0)
    return loss, (z[0] > 0.0) == y


def _exponentiate(kernel: Kernel, z: Array, y: Value, outputs: int) -> tuple[Value, Value, Value]:
    """Replaces z with exp(z - max). Returns their sum, the target's z - max, and the largest output's class."""
    largest, predicted, targets, total = (kernel.zeros(VECTOR) for _ in range(4))
    largest[0] = -math.inf
    for k in kernel.unrolled(outputs):
        is_larger = z[k] > largest[0]
        largest[0], predicted[0] = is_larger.choose(z[k], largest[0]), is_larger.choose(k, predicted[0])
        targets[0] = (y == k).choose(z[k], targets[0])
    for k in kernel.unrolled(outputs):
        z[k] = exp_of_negative(z[k] - largest[0])
        total[0] += z[k]
    return total[0], targets[0] - largest[0], predicted[0]


def _softmax_derivative(kernel: Kernel, z: Array, y: Value, outputs: int) -> None:
    share = 1.0 / _exponentiate(kernel, z, y, outputs)[0]
    for k in kernel.unrolled(outputs):
        z[k] = z[k] * share - (y == k)


def _softmax_loss(kernel: Kernel, z: Array, y: Value, outputs: int) -> tuple[Value, Any]:
    total, target, predicted = _exponentiate(kernel, z, y, outputs)
    return total.intrinsic("log", total) - target, predicted == y


LOSSES = {
    "squared": Loss(_squared_derivative, _squared_loss),
    "logistic": Loss(_logistic_derivative, _logistic_loss),
    "softmax": Loss(_softmax_derivative, _softmax_loss),
}
