"""The training and evaluation loops of linear models.

Weights are laid out as blocks × columns × outputs × lanes. A SIMD lane is one run, and never touches its neighbours.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import lru_cache
from typing import Any, NamedTuple

from ....optimizers.jit.kernel import Array, Kernel, Program
from ....optimizers.jit.values import FLOAT, INT, INT32, ON_VALUES, Value
from ....optimizers.terms import Formula
from ....optimizers.variant import Variant
from ..interface import CLIP_EPSILON
from .losses import LOSSES, VECTOR

_ITEMS_IN_CACHE_LINE = 8


class Shape(NamedTuple):
    loss: str
    """A key of `LOSSES`, or `quadratic`, whose eigenvalues are passed as `x`."""
    outputs: int
    sparse: bool
    prefetch: bool
    """For dense rows that outgrow the cache."""


class Segment(NamedTuple):
    """Weights that share their options and, for a rule's `norm()`, a parameter."""

    variant: Variant
    lr_scale: float = 1.0
    span: tuple[int, int] | None = None
    """None for all weights."""


class _Rows:
    """Writes the passes over the data."""

    def __init__(self, kernel: Kernel, shape: Shape) -> None:
        self.kernel, self.shape = kernel, shape
        self.x, self.y, self.columns = kernel.array("x", FLOAT), kernel.array("y", FLOAT), kernel.integer("columns")

    def tiles(self, rows: Array, count: Value) -> Iterator[list[Value]]:
        """Dense rows go several at a time, so that each weight is loaded once for all and their sums overlap."""
        widest = 1 if self.shape.sparse else min(5, max(1, 20 // self.shape.outputs))
        done = self.kernel.zeros(INT)
        for width in sorted({widest, 1}, reverse=True):
            for first in self.kernel.range(done[0], count - (width - 1), width):
                if self.shape.prefetch:
                    self._prefetch(rows, first + 2 * width, width, count)
                yield [rows[first + offset] for offset in range(width)]
                done[0] = first + width

    def _prefetch(self, rows: Array, first: Value, width: int, count: Value) -> None:
        """The processor sees no pattern in several rows that are read side by side."""
        for at in self.kernel.range(first, (first + width < count).choose(first + width, count)):
            for column in self.kernel.range(0, self.columns, _ITEMS_IN_CACHE_LINE):
                self.x.prefetch(rows[at] * self.columns + column)

    def entries(self, tile: list[Value]) -> Iterator[tuple[Value, list[Value]]]:
        """Each column that the tile uses, with its value in each row."""
        if self.shape.sparse:
            starts, indices = self.kernel.array("starts", INT), self.kernel.array("indices", INT32)
            for entry in self.kernel.range(starts[tile[0]], starts[tile[0] + 1]):
                yield indices[entry], [self.x[entry]]
        else:
            for column in self.kernel.range(0, self.columns):
                yield column, [self.x[row * self.columns + column] for row in tile]

    def outputs(self, w: Array, tile: list[Value]) -> list[Array]:
        count = self.shape.outputs
        sums = [self.kernel.zeros(VECTOR, count) for _ in tile]
        for column, values in self.entries(tile):
            for k in self.kernel.unrolled(count):
                weight = w[column * count + k]
                for z, value in zip(sums, values, strict=True):
                    z[k] += value * weight
        return sums


class _Gradient:
    """Writes one batch's gradient into `g`, which is all zero between steps, and knows where it may be non-zero."""

    def __init__(self, kernel: Kernel, shape: Shape, skip_untouched: bool) -> None:
        self.kernel, self.shape, self.skip_untouched = kernel, shape, skip_untouched
        self.data, self.g = _Rows(kernel, shape), kernel.array("g", VECTOR)
        self.touched, self.is_touched = kernel.array("touched", INT), kernel.array("is_touched", INT)
        self.touched_count = kernel.zeros(INT)

    def accumulate(self, w: Array, rows: Array, batch_size: Value) -> None:
        kernel, data, outputs = self.kernel, self.data, self.shape.outputs
        if self.shape.loss == "quadratic":
            for column in kernel.range(0, data.columns):
                self.g[column] = data.x[column] * w[column]
            return
        for tile in data.tiles(rows, batch_size):
            derivatives = data.outputs(w, tile)
            for row, z in zip(tile, derivatives, strict=True):
                LOSSES[self.shape.loss].differentiate(kernel, z, data.y[row], outputs)
                for k in kernel.unrolled(outputs):
                    z[k] *= 1.0 / batch_size
            for column, values in data.entries(tile):
                for k in kernel.unrolled(outputs):
                    terms = (value * z[k] for value, z in zip(values, derivatives, strict=True))
                    self.g[column * outputs + k] = sum(terms, self.g[column * outputs + k])
                if self.skip_untouched:  # Without a branch, which would be mispredicted half the time.
                    self.touched[self.touched_count[0]] = column
                    self.touched_count[0] += 1 - self.is_touched[column]
                    self.is_touched[column] = 1

    def coordinates(self, span: tuple[int, int] | None = None) -> Iterator[Value]:
        for index in self._all_coordinates():
            with self.kernel.when((index >= span[0]) * (index < span[1]) > 0) if span else nullcontext():
                yield index

    def clip(self, most: Value) -> None:
        squares = self.kernel.zeros(VECTOR)
        for index in self.coordinates():
            squares[0] += self.g[index] ** 2
        factor = most / (squares[0] ** 0.5 + CLIP_EPSILON)
        factor = (factor > 1.0).choose(1.0, factor)
        for index in self.coordinates():
            self.g[index] *= factor

    def _all_coordinates(self) -> Iterator[Value]:
        if not self.skip_untouched:
            yield from self.kernel.range(0, self.data.columns * self.shape.outputs)
            return
        for position in self.kernel.range(0, self.touched_count[0]):
            column = self.touched[position]
            self.is_touched[column] = 0
            yield from self.kernel.range(column * self.shape.outputs, (column + 1) * self.shape.outputs)


@lru_cache(maxsize=256)
def training_program(
    segments: tuple[Segment, ...], shape: Shape, per_run: tuple[str, ...], per_weight: tuple[str, ...], clips: bool
) -> Program:
    kernel = Kernel()
    gradient = _Gradient(kernel, shape, skip_untouched=shape.sparse and all(each.variant.lazy for each in segments))
    size = kernel.integer("columns") * shape.outputs
    for block in kernel.range(0, kernel.integer("blocks")):
        arrays = {name: kernel.array(f"stored {name}", VECTOR).offset(block * size) for name in stored_names(segments)}
        arrays |= {name: kernel.array(f"option {name}", FLOAT) for name in per_weight} | {"g": gradient.g}
        options = {name: kernel.array(f"option {name}", VECTOR)[block] for name in per_run}
        for step in kernel.range(0, kernel.integer("steps")):
            rows = kernel.array("batches", INT).offset(step * kernel.integer("batch_stride"))
            gradient.accumulate(arrays["w"], rows, kernel.integer("batch_size"))
            if clips:
                gradient.clip(kernel.array("clip_norm", FLOAT)[0])
            inputs: dict[str, Any] = options | {
                "lr": options["lr"] * kernel.array("lr_factors", FLOAT)[step],
                "t": kernel.integer("steps_done") + step + 1.0,
            }
            if segments[0].variant.rule.needs_norm:
                total = kernel.array("g_norm2_sum", VECTOR)
                norm2 = sum(_squares(each.variant.gradient, gradient, each, arrays, inputs) for each in segments)
                total[block] += norm2
                inputs |= {"g_norm2": norm2, "g_norm2_sum": total[block]}
            for segment in segments:
                _update(segment, gradient, arrays, inputs | {"lr": inputs["lr"] * segment.lr_scale})
            gradient.touched_count[0] = 0
    return kernel.compile()


def stored_names(segments: tuple[Segment, ...]) -> list[str]:
    return list(dict.fromkeys(["w", *(name for each in segments for name in each.variant.state)]))


def _update(segment: Segment, gradient: _Gradient, arrays: dict[str, Array], inputs: dict[str, Any]) -> None:
    for name, formula in segment.variant.norms.items():
        inputs[name] = _squares(formula, gradient, segment, arrays, inputs) ** 0.5
    for index in gradient.coordinates(segment.span):
        for name, value in _at(index, segment.variant.step, arrays, inputs).items():
            arrays[name][index] = value
        gradient.g[index] = 0


def _squares(
    formula: Formula, gradient: _Gradient, segment: Segment, arrays: dict[str, Array], inputs: dict[str, Any]
) -> Any:
    """The sum of the squares of the formula's one result."""
    total = gradient.kernel.zeros(VECTOR)
    for index in gradient.coordinates(segment.span):
        (value,) = _at(index, formula, arrays, inputs).values()
        total[0] += value**2
    return total[0]


def _at(index: Value, formula: Formula, arrays: dict[str, Array], inputs: dict[str, Any]) -> dict[str, Any]:
    return formula.compute(inputs | {name: array[index] for name, array in arrays.items()}, ON_VALUES)


@lru_cache(maxsize=64)
def evaluation_program(shape: Shape) -> Program:
    """Sums the losses and the right predictions over `rows`."""
    kernel = Kernel()
    data = _Rows(kernel, shape)
    size = data.columns * shape.outputs
    for block in kernel.range(0, kernel.integer("blocks")):
        w = kernel.array("w", VECTOR).offset(block * size)
        loss, right = kernel.zeros(VECTOR), kernel.zeros(VECTOR)
        for index in kernel.range(0, size):
            # w - w is 0, or NaN for a weight that is not finite.
            loss[0] += 0.5 * data.x[index] * w[index] ** 2 if shape.loss == "quadratic" else w[index] - w[index]
        if shape.loss != "quadratic":
            for tile in data.tiles(kernel.array("rows", INT), kernel.integer("count")):
                for row, z in zip(tile, data.outputs(w, tile), strict=True):
                    row_loss, is_right = LOSSES[shape.loss].measure(kernel, z, data.y[row], shape.outputs)
                    loss[0] += row_loss
                    right[0] += is_right
        kernel.array("loss", VECTOR)[block], kernel.array("right", VECTOR)[block] = loss[0], right[0]
    return kernel.compile()
