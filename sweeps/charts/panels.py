"""Which methods are drawn together."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ..plan import describe_axes
from ..problem import Options
from ..results import MethodResult, Results

MOST_DRAWN = 24


class Panel(NamedTuple):
    """The methods at one point of the further axes, in the plan's order."""

    title: str
    methods: list[MethodResult]
    drawn: list[MethodResult]
    """Those that rank highest, if there are more than lines can tell apart."""

    @property
    def caption(self) -> str:
        cut = f"the first {len(self.drawn)} of {len(self.methods):,} methods" * (len(self.drawn) < len(self.methods))
        return ": ".join(filter(None, [self.title, cut]))


def panels(results: Results) -> list[Panel]:
    """A method that lacks an option's axis appears at each of its values."""
    places = {method.index: place for place, method in enumerate(results.methods)}
    at_point: defaultdict[str, list[MethodResult]] = defaultdict(list)
    for method in _in_order(results.methods):
        at_point[_key(method.axes, method.axes)].append(method)
    points = [methods[0].axes for methods in at_point.values()]
    axis_sets = {frozenset(axes) for axes in points}

    def panel(axes: Options) -> Panel:
        keys = (_key(axes, names) for names in axis_sets if names <= axes.keys())
        methods = _in_order(method for key in keys for method in at_point.get(key, ()))
        first = sorted(methods, key=lambda method: places[method.index])[:MOST_DRAWN]
        return Panel(describe_axes(axes), methods, _in_order(first))

    return [panel(axes) for axes in points if not any(axes.keys() < names for names in axis_sets)]


def _key(axes: Options, names: Iterable[str]) -> str:
    return repr([(name, axes[name]) for name in sorted(names)])


def _in_order(methods: Iterable[MethodResult]) -> list[MethodResult]:
    return sorted(methods, key=lambda method: method.index)
