"""Numbers whose arithmetic writes LLVM instructions, so that running a formula once compiles it."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from ..terms import ARITHMETIC, COMPARISONS, FUNCTIONS, Operations

INT32, INT, FLOAT32, FLOAT = ir.IntType(32), ir.IntType(64), ir.FloatType(), ir.DoubleType()

# Fused multiply-add is the only liberty taken: NaN and infinity behave as IEEE 754 says.
_FLAGS = ("contract",)


def element(kind: ir.Type) -> ir.Type:
    return kind.element if isinstance(kind, ir.VectorType) else kind


def _like(kind: ir.Type, new_element: ir.Type) -> ir.Type:
    return ir.VectorType(new_element, kind.count) if isinstance(kind, ir.VectorType) else new_element


def _is_integer(kind: ir.Type) -> bool:
    return isinstance(element(kind), ir.IntType)


def _is(number: Any, constant: float) -> bool:
    return not isinstance(number, Value) and number == constant


def convert(builder: ir.IRBuilder, number: Any, kind: ir.Type) -> ir.Value:
    """`number` as an LLVM value of type `kind`; a scalar is repeated across a vector."""
    if not isinstance(number, Value):
        constant = int(number) if _is_integer(kind) else float(number)
        return ir.Constant(kind, [constant] * kind.count if isinstance(kind, ir.VectorType) else constant)
    value, target = number.llvm, _like(number.llvm.type, element(kind))
    if _is_integer(value.type):
        value = builder.zext(value, target) if _is_integer(target) else builder.uitofp(value, target)
    elif value.type != target:
        value = builder.fpext(value, target) if element(target) == FLOAT else builder.fptrunc(value, target)
    if value.type == kind:
        return value
    first = builder.insert_element(ir.Constant(kind, None), value, INT32(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(INT32, kind.count), None))


def _common_type(*numbers: Any) -> ir.Type:
    """As in torch, vectors decide the precision and scalars follow."""
    kinds = [number.llvm.type for number in numbers if isinstance(number, Value)]
    widest = max(kinds, key=lambda kind: (isinstance(kind, ir.VectorType), not _is_integer(kind)))
    if not _is_integer(widest):
        return widest
    is_index = widest == INT and all(map(_is_integer, kinds)) and not any(isinstance(n, float) for n in numbers)
    return INT if is_index else _like(widest, FLOAT)


def _comparison(operator: str) -> Callable[["Value", Any], "Value"]:
    def compare(self: "Value", other: Any) -> "Value":
        left, right = self._operands(self, other)
        if _is_integer(left.type):
            return self._new(self.builder.icmp_signed(operator, left, right))
        emit = self.builder.fcmp_unordered if operator == "!=" else self.builder.fcmp_ordered
        return self._new(emit(operator, left, right))

    return compare


class Value:
    """A scalar or a SIMD vector. Products and sums with a constant 0 or 1 fold away."""

    def __init__(self, builder: ir.IRBuilder, llvm: ir.Value) -> None:
        self.builder, self.llvm = builder, llvm

    def _new(self, llvm: ir.Value) -> "Value":
        return Value(self.builder, llvm)

    def _operands(self, *numbers: Any) -> list[ir.Value]:
        kind = _common_type(*numbers)
        return [convert(self.builder, number, kind) for number in numbers]

    def _arithmetic(self, name: str, *numbers: Any) -> "Value":
        left, right = self._operands(*numbers)
        if _is_integer(left.type):
            return self._new(getattr(self.builder, name)(left, right))
        return self._new(getattr(self.builder, "f" + name)(left, right, flags=_FLAGS))

    def intrinsic(self, name: str, *numbers: Any) -> "Value":
        operands = self._operands(*numbers)
        kind = operands[0].type
        lanes = f"v{kind.count}" if isinstance(kind, ir.VectorType) else ""
        signature = ir.FunctionType(kind, [kind] * len(operands))
        full_name = f"llvm.{name}.{lanes}{element(kind).intrinsic_name}"
        return self._new(self.builder.call(self.builder.module.declare_intrinsic(full_name, (), signature), operands))

    def choose(self, if_true: Any, if_false: Any) -> "Value":
        return self._new(self.builder.select(self.llvm, *self._operands(if_true, if_false)))

    def __add__(self, other: Any) -> Any:
        return self if _is(other, 0) else self._arithmetic("add", self, other)

    def __sub__(self, other: Any) -> Any:
        return self if _is(other, 0) else self._arithmetic("sub", self, other)

    def __rsub__(self, other: Any) -> Any:
        return self._arithmetic("sub", other, self)

    def __mul__(self, other: Any) -> Any:
        if _is(other, 0):
            return other
        return self if _is(other, 1) else self._arithmetic("mul", self, other)

    def __truediv__(self, other: Any) -> Any:
        return self._arithmetic("div", self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return other if _is(other, 0) else self._arithmetic("div", other, self)

    def __pow__(self, exponent: Any) -> Any:
        if _is(exponent, 0.5):
            return self.intrinsic("sqrt", self)
        return self * self if _is(exponent, 2) else self.intrinsic("pow", self, exponent)

    def __rpow__(self, base: Any) -> Any:
        return self.intrinsic("pow", base, self)

    def __abs__(self) -> Any:
        return self.intrinsic("fabs", self)

    def __neg__(self) -> Any:
        return self * -1

    def __bool__(self) -> bool:
        raise TypeError("a kernel branches with `when` or `choose`, not with `if`")

    __radd__, __rmul__ = __add__, __mul__
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    __eq__, __ne__ = _comparison("=="), _comparison("!=")  # type: ignore[assignment]


def _as_number(compare: Callable[[Any, Any], Value]) -> Callable[[Any, Any], Value]:
    def zero_or_one(left: Any, right: Any) -> Value:
        truth = compare(left, right)
        return Value(truth.builder, convert(truth.builder, truth, _common_type(left, right)))

    return zero_or_one


def _where(condition: Value, chosen: Any, other: Any) -> Value:
    builder, kind = condition.builder, _common_type(condition, chosen, other)
    condition, chosen, other = (Value(builder, convert(builder, each, kind)) for each in (condition, chosen, other))
    return (condition != 0).choose(chosen, other)


ON_VALUES: Operations = {
    **ARITHMETIC,
    **{name: _as_number(compare) for name, compare in COMPARISONS.items()},
    **{name: lambda x, name=name: x.intrinsic(name, x) for name in FUNCTIONS},
    "where": _where,
}
