"""A grid cut along one axis, with the others held: what each transfer chart draws."""

from collections import defaultdict
from typing import NamedTuple

from ..analysis.sizes import point_in_words, sizes_by_axis
from ..plan import titled
from ..problem import Options
from ..results import MethodResult, Results
from ..transfers import short_name


class Slice(NamedTuple):
    axis: str
    held: Options
    lines: dict[str, list[MethodResult]]
    """By name, one method at each value of the axis, in order."""
    is_numeric: bool

    @property
    def title(self) -> str:
        return short_name(self.axis) + f" at {point_in_words(self.held)}" * bool(self.held)


def slices(results: Results) -> list[Slice]:
    """Numeric axes first, and the longest first among them. Other options name a line, since not all have them."""
    in_order = sorted(results.methods, key=lambda method: method.index)
    numeric = sizes_by_axis(method.axes for method in in_order)
    held_at: dict[tuple[str, str], Options] = {}
    lines: defaultdict[tuple[str, str], dict[str, list[MethodResult]]] = defaultdict(dict)
    for method in in_order:
        for axis in method.axes:
            others = {name: value for name, value in method.axes.items() if name != axis}
            options = {name: value for name, value in others.items() if name in method.own_axes}
            held = {name: value for name, value in others.items() if name not in options}
            held_at[axis, repr(held)] = held
            lines[axis, repr(held)].setdefault(titled(method.label, options), []).append(method)
    found = []
    for (axis, key), by_name in lines.items():
        drawn = {name: _by_size(line, axis, numeric.get(axis, {})) for name, line in by_name.items() if len(line) > 1}
        if any(len(method.curve) > 1 for line in drawn.values() for method in line):
            found.append(Slice(axis, held_at[axis, key], drawn, axis in numeric))
    return sorted(found, key=lambda each: (not each.is_numeric, -max(map(len, each.lines.values()))))


def _by_size(line: list[MethodResult], axis: str, sizes: dict[str, float]) -> list[MethodResult]:
    """A weight decay of 0 comes first, and a batch size of `full` last."""

    def place(method: MethodResult) -> float:
        value = method.axes[axis]
        return sizes.get(repr(value)) or (value if isinstance(value, int | float) else float("inf"))

    return sorted(line, key=place)
