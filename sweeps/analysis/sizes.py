"""A grid's values as sizes: numbers above 0, of which a power law can be fitted."""

from collections.abc import Iterable
from typing import Any

from ..plan import describe_axes, describe_value
from ..problem import Options
from ..wording import number


def is_size(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < 1e300


def size_in_words(value: Any) -> str:
    """Counts of weights and tokens are too long to read in full."""
    return number(value) if is_size(value) and value >= 1e6 else describe_value(value)


def point_in_words(axes: Options) -> str:
    return describe_axes({axis: size_in_words(value) for axis, value in axes.items()})


def sizes_by_axis(points: Iterable[Options]) -> dict[str, dict[str, float]]:
    """For each numeric axis, the size of each value that has one, by the value's `repr`."""
    values: dict[str, dict[str, Any]] = {}
    for point in points:
        for axis, value in point.items():
            values.setdefault(axis, {})[repr(value)] = value
    # A seed is a name that happens to be a number.
    found = {axis: _sizes(each) for axis, each in values.items() if not axis.lower().endswith("seed")}
    return {axis: sizes for axis, sizes in found.items() if len(set(sizes.values())) > 1}


def _sizes(values: dict[str, Any]) -> dict[str, float]:
    """Lists of layers count by their length if only that differs, and by their first entry if they keep one shape."""
    layers = list(values.values())
    if not all(isinstance(each, list) and each and all(map(is_size, each)) for each in layers):
        return {key: float(value) for key, value in values.items() if is_size(value)}
    if len({width for each in layers for width in each}) == 1:
        return {key: float(len(each)) for key, each in values.items()}
    if len({tuple(round(width / each[0], 9) for width in each) for each in layers}) == 1:
        return {key: float(each[0]) for key, each in values.items()}
    return {}
