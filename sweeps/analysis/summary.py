"""Each method over all the settings of a grid."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from statistics import fmean

from ..problem import Options
from ..results import MethodResult
from ..transfers import MethodSummary, Range, SettingStanding
from .scores import Scores, Targets
from .ties import Width, is_wider


def summary_of(
    methods: Sequence[MethodResult], scores: Sequence[Scores], targets: Sequence[Targets]
) -> list[MethodSummary]:
    """Best first. Across settings, each value of an option is a method of its own; in one setting, a place to stand."""
    if len({repr(method.axes) for method in methods}) < 2 or all(len(method.curve) < 2 for method in methods):
        return []
    has_settings, ranks = len({method.setting for method in methods}) > 1, _ranks(methods, scores, targets)
    rows: defaultdict[tuple[str, str], list[MethodResult]] = defaultdict(list)
    for method in sorted(methods, key=lambda method: method.index):
        rows[method.label, repr(method.own_axes if has_settings else {})].append(method)
    summaries = [_summary(row, row[0].own_axes if has_settings else {}, ranks) for row in rows.values()]
    return sorted(summaries, key=lambda each: (each.mean_rank or math.inf, -(each.mean_good_decades or 0)))


def _ranks(methods: Sequence[MethodResult], scores: Sequence[Scores], targets: Sequence[Targets]) -> dict[int, float]:
    """By good decades within each setting. A method shares its place with those next that it is not separable from."""
    by_setting: defaultdict[int, list[tuple[int, Width]]] = defaultdict(list)
    for method in sorted(methods, key=lambda method: -(method.good_decades or 0)):
        if method.good_decades is not None:
            by_setting[method.setting].append((method.index, Width.of(scores[method.index], targets[method.index])))
    ranks: dict[int, float] = {}
    for ranking in by_setting.values():
        first = 0
        for after in range(1, len(ranking) + 1):
            if after == len(ranking) or is_wider(ranking[first][1], ranking[after][1]):
                ranks |= {index: (first + 1 + after) / 2 for index, _ in ranking[first:after]}
                first = after
    return ranks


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
            SettingStanding(
                method=method.index,
                axes={axis: value for axis, value in method.axes.items() if axis not in axes},
                good_decades=method.good_decades,
                rank=ranks.get(method.index),
                at_least=method.may_be_wider,
            )
            for method in row
        ],
    )


def _shared(first: list[Range], second: list[Range]) -> list[Range]:
    overlaps = ((max(one[0], other[0]), min(one[1], other[1])) for one in first for other in second)
    return [(low, high) for low, high in overlaps if low <= high]
