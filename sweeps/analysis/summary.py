"""Each method over all the settings of a grid."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from statistics import fmean

from ..plan import Options
from ..results import MethodResult
from ..transfers import MethodSummary, Range, Standing


def summary_of(methods: Sequence[MethodResult]) -> list[MethodSummary]:
    """Best first. Across settings, each value of an option is a method of its own; in one setting, a place to stand."""
    if len({repr(method.axes) for method in methods}) < 2 or all(len(method.curve) < 2 for method in methods):
        return []
    has_settings, ranks = len({method.setting for method in methods}) > 1, _ranks(methods)
    rows: defaultdict[tuple[str, str], list[MethodResult]] = defaultdict(list)
    for method in sorted(methods, key=lambda method: method.index):
        rows[method.label, repr(_options(method) if has_settings else {})].append(method)
    summaries = [_summary(row, _options(row[0]) if has_settings else {}, ranks) for row in rows.values()]
    return sorted(summaries, key=lambda each: (each.mean_rank or math.inf, -(each.mean_good_decades or 0)))


def _options(method: MethodResult) -> Options:
    return {axis: value for axis, value in method.axes.items() if axis.startswith("optimizer.")}


def _ranks(methods: Sequence[MethodResult]) -> dict[int, float]:
    """By good decades within each setting. Methods that tie share the mean of their places."""
    by_setting: defaultdict[int, list[MethodResult]] = defaultdict(list)
    for method in methods:
        if method.good_decades is not None:
            by_setting[method.setting].append(method)
    ranks = {}
    for rivals in by_setting.values():
        places: defaultdict[float, list[int]] = defaultdict(list)
        for place, method in enumerate(sorted(rivals, key=_width, reverse=True), 1):
            places[_width(method)].append(place)
        shared = {width: fmean(each) for width, each in places.items()}
        ranks |= {method.index: shared[_width(method)] for method in rivals}
    return ranks


def _width(method: MethodResult) -> float:
    """As tables show it."""
    return round(method.good_decades or 0, 2)


def _summary(row: list[MethodResult], axes: Options, ranks: dict[int, float]) -> MethodSummary:
    known = [method for method in row if method.good_decades is not None]
    widths = [method.good_decades or 0 for method in known]
    everywhere = reduce(_shared, (method.good_ranges for method in row))
    return MethodSummary(
        label=row[0].label,
        axes=axes,
        mean_good_decades=fmean(widths) if known else None,
        least_good_decades=min(widths, default=None),
        mean_own_good_decades=fmean(method.own_good_decades or 0 for method in known) if known else None,
        mean_rank=fmean(ranks[method.index] for method in known) if known else None,
        good_everywhere=max(everywhere, key=lambda ends: ends[1] / ends[0], default=None),
        standings=[
            Standing(
                method=method.index,
                axes={axis: value for axis, value in method.axes.items() if axis not in axes},
                good_decades=method.good_decades,
                rank=ranks.get(method.index),
                at_least=bool(method.good_decades) and "edge" in method.flags,
            )
            for method in row
        ],
    )


def _shared(first: list[Range], second: list[Range]) -> list[Range]:
    overlaps = ((max(one[0], other[0]), min(one[1], other[1])) for one in first for other in second)
    return [(low, high) for low, high in overlaps if low <= high]
