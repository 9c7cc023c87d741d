"""A rule's arithmetic as a graph of a few operations. Every engine computes this graph, so a rule has one meaning."""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

WHAT_A_RULE_MAY_USE = (
    "A rule may use + - * / ** and abs; comparisons, which count as 0 or 1; sign, sqrt, exp, log, tanh, maximum, "
    "minimum, clamp and where, as torch's functions or as methods; norm() of one parameter; and `if` on boolean options"
)

Operations = Mapping[str, Callable[..., Any]]
"""How one engine computes each operation. Comparisons give 0 or 1, and `where` takes anything but 0 as true."""

ARITHMETIC: Operations = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": operator.pow,
    "abs": abs,
}
COMPARISONS: Operations = {"gt": operator.gt, "ge": operator.ge, "eq": operator.eq, "ne": operator.ne}
FUNCTIONS = ("sqrt", "exp", "log", "tanh")
_ON_NUMBERS: Operations = {**ARITHMETIC, **COMPARISONS, **{name: getattr(np, name) for name in (*FUNCTIONS, "where")}}
_TORCH_NAMES = {"vector_norm": "norm", "linalg_vector_norm": "norm", "linalg_norm": "norm"}


def on_numbers(operation: str, *numbers: float) -> float:
    with np.errstate(all="ignore"):
        return float(_ON_NUMBERS[operation](*map(np.float64, numbers)))


def _binary(operation: str, swapped: bool = False) -> Callable[["Term", Any], "Term"]:
    return lambda self, other: _combine(operation, *((other, self) if swapped else (self, other)))


def _unary(operation: str) -> Callable[["Term"], "Term"]:
    return lambda self: _combine(operation, self)


class Term:
    """An `input` with a name, a `constant` with a number, a `norm`, or an operation on other terms."""

    __array_ufunc__ = None

    def __init__(self, operation: str, *operands: "Term", label: Any = None) -> None:
        self.operation, self.operands, self.label = operation, operands, label

    @classmethod
    def of(cls, value: Any) -> "Term":
        return value if isinstance(value, Term) else cls("constant", label=float(value))

    def is_number(self, number: float) -> bool:
        return self.operation == "constant" and self.label == number

    def sign(self) -> "Term":
        return (self > 0) - (self < 0)

    def maximum(self, other: Any) -> "Term":
        return self.where((self > other) + (self != self), other)  # NaN wins, as in torch.

    def minimum(self, other: Any) -> "Term":
        return self.where((self < other) + (self != self), other)

    def clamp(self, min: Any = None, max: Any = None) -> "Term":
        raised = self if min is None else self.maximum(min)
        return raised if max is None else raised.minimum(max)

    def where(self, condition: Any, other: Any) -> "Term":
        return _combine("where", condition, self, other)

    def norm(self, p: Any = 2) -> "Term":
        if p not in (2, "fro", None):
            raise TypeError("only the Euclidean norm is defined")
        return abs(self) if self.operation == "constant" else Term("norm", self)

    def lerp(self, end: Any, weight: Any) -> "Term":
        return self + weight * (end - self)

    def square(self) -> "Term":
        return self * self

    def rsqrt(self) -> "Term":
        return 1 / self.sqrt()

    def zeros_like(self) -> "Term":
        return Term.of(0)

    def ones_like(self) -> "Term":
        return Term.of(1)

    def __neg__(self) -> "Term":
        return self * -1

    def __invert__(self) -> "Term":
        return self == 0

    def __and__(self, other: Any) -> "Term":
        return (self != 0) * (other != 0)

    def __or__(self, other: Any) -> "Term":
        return (self != 0) + (other != 0) > 0

    def __bool__(self) -> bool:
        if self.operation != "constant":
            raise TypeError("it branches on a number; write `torch.where(x > 0, a, b)` in place of `a if x > 0 else b`")
        return bool(self.label)

    def __float__(self) -> Any:
        if self.operation != "constant":
            raise TypeError("it takes a value for a Python number, as `math`'s functions do")
        return self.label

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> "Term":
        name, keywords = _TORCH_NAMES.get(function.__name__, function.__name__), keywords or {}
        if name == "where":
            return _combine("where", *arguments, *keywords.values())
        if name == "norm":  # `torch.norm` passes on its defaults.
            keywords = {key: value for key, value in keywords.items() if value not in (None, False)}
        if not hasattr(cls, name):
            raise TypeError(f"it calls torch.{name}")
        return getattr(cls.of(arguments[0]), name)(*arguments[1:], **keywords)

    __add__ = __radd__ = add = _binary("add")
    __mul__ = __rmul__ = mul = _binary("mul")
    __sub__ = sub = _binary("sub")
    __truediv__ = div = _binary("div")
    __pow__ = pow = _binary("pow")
    __rsub__, __rtruediv__, __rpow__ = _binary("sub", True), _binary("div", True), _binary("pow", True)
    __gt__, __ge__, __lt__, __le__ = _binary("gt"), _binary("ge"), _binary("gt", True), _binary("ge", True)
    __eq__, __ne__ = _binary("eq"), _binary("ne")  # type: ignore[assignment]
    __hash__ = object.__hash__
    __abs__ = abs = _unary("abs")
    sqrt, exp, log, tanh = _unary("sqrt"), _unary("exp"), _unary("log"), _unary("tanh")
    clip, clamp_min, clamp_max = clamp, maximum, minimum

    def to(self, *kind: Any) -> "Term":
        """A comparison is a number already."""
        return self

    float = double = to


def _combine(operation: str, *values: Any) -> Term:
    """Terms with a constant 0 or 1 fold away, so an option that is off costs nothing."""
    terms = [Term.of(value) for value in values]
    if all(term.operation == "constant" for term in terms):
        return Term.of(on_numbers(operation, *(term.label for term in terms)))
    first, last = terms[0], terms[-1]
    match operation:
        case "add" | "sub" if last.is_number(0):
            return first
        case "add" if first.is_number(0):
            return last
        case "mul" if first.is_number(0) or last.is_number(1):
            return first
        case "mul" if last.is_number(0) or first.is_number(1):
            return last
        case "div" if first.is_number(0):
            return first
        case "pow" if last.is_number(0.5):
            return first.sqrt()
        case "pow" if last.is_number(2):
            return first * first
        case "where" if first.operation == "constant":
            return terms[1] if first.label else last
    return Term(operation, *terms)


def in_order(results: Iterable[Term], through_norms: bool = True) -> list[Term]:
    """Every term that the results need, each once and after its operands."""
    found: dict[int, Term] = {}

    def visit(term: Term) -> None:
        if id(term) not in found:
            for operand in term.operands if through_norms or term.operation != "norm" else ():
                visit(operand)
            found[id(term)] = term

    for result in results:
        visit(result)
    return list(found.values())


class Formula:
    """Some results, ready to be computed. Inputs and norms are looked up by their labels."""

    def __init__(self, results: Mapping[str, Term]) -> None:
        self._results, self._terms = results, in_order(results.values(), through_norms=False)
        self.inputs = {term.label for term in self._terms if term.operation in ("input", "norm")}

    def compute(self, values: Mapping[str, Any], operations: Operations) -> dict[str, Any]:
        known: dict[int, Any] = {}
        for term in self._terms:
            if term.operation == "constant":
                known[id(term)] = term.label
            elif term.operation in ("input", "norm"):
                known[id(term)] = values[term.label]
            else:
                known[id(term)] = operations[term.operation](*(known[id(each)] for each in term.operands))
        return {name: known[id(term)] for name, term in self._results.items()}
