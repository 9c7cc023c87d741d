"""How each method's best step size moves along the numeric axes of a grid."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..errors import listing
from ..problem import Options
from ..results import MethodResult
from ..transfers import NO_RESULTS, Optimum, Transfer
from . import power_laws
from .optima import Valley, is_at_edge, valley_of
from .scores import Scores
from .sizes import point_in_words, sizes_by_axis

Sizes = dict[str, dict[str, float]]


def transfer_of(methods: Sequence[MethodResult], scores: Sequence[Scores]) -> list[Transfer]:
    """`scores` are in the plan's order."""
    in_order = sorted(methods, key=lambda method: method.index)
    numeric = sizes_by_axis(method.axes for method in in_order)
    groups: defaultdict[tuple[str, str], list[MethodResult]] = defaultdict(list)
    for method in in_order:
        if method.axes.keys() & numeric:
            groups[method.label, repr(_named_axes(method, numeric))].append(method)
    return [
        _transfer(group, scores, numeric)
        for group in groups.values()
        if len(group) > 1 and any(len(method.curve) > 2 for method in group)
    ]


def _named_axes(method: MethodResult, numeric: Sizes) -> Options:
    return {axis: value for axis, value in method.axes.items() if axis not in numeric}


def _transfer(group: list[MethodResult], scores: Sequence[Scores], numeric: Sizes) -> Transfer:
    found = [_optimum(method, scores[method.index], numeric) for method in group]
    found.sort(key=lambda each: sum(map(math.log, each[0].sizes.values())) if each[0].sizes else math.inf)
    optima, usable = [optimum for optimum, _ in found], [(optimum, valley) for optimum, valley in found if valley]
    sizes = [optimum.sizes for optimum, _ in usable]
    axes = power_laws.separable_axes(sizes)
    law, exponents = power_laws.fit(axes, sizes, [valley for _, valley in usable]) if axes else (None, {})
    reused_lr = scores[usable[0][0].method].best_lr if usable else None
    if reused_lr:
        for optimum in optima:
            optimum.reuse_cost = _cost_at(scores[optimum.method], reused_lr)
    return Transfer(
        label=group[0].label,
        axes=_named_axes(group[0], numeric),
        exponents=exponents,
        law=law,
        optima=optima,
        reused_lr=reused_lr,
        notes=_notes(optima, axes),
    )


def _optimum(method: MethodResult, scores: Scores, numeric: Sizes) -> tuple[Optimum, Valley | None]:
    """With its valley if the fit can use it."""
    axes = {axis: value for axis, value in method.axes.items() if axis in numeric}
    sizes = {axis: size for axis, value in axes.items() if (size := numeric[axis].get(repr(value)))}
    optimum = Optimum(method=method.index, axes=axes, sizes=sizes, lr=None)
    if method.best is None:
        optimum.left_out = "every run diverged" if scores.has_points else NO_RESULTS
    elif "no_progress" in method.flags:
        optimum.left_out = "the method made no progress"
    elif is_at_edge(scores):
        optimum.left_out = "the best step size is at an end of the swept range"
    else:
        valley = valley_of(scores, None if method.initial is None else abs(method.initial - method.best))
        optimum.lr = 10**valley.decade
        if sizes.keys() == axes.keys():
            return optimum, valley
        optimum.left_out = "a power law needs a number above 0"
    return optimum, None


def _cost_at(scores: Scores, lr: float) -> float | None:
    if not scores.has_points or scores.all_diverged or not scores.lrs[0] <= lr <= scores.lrs[-1]:
        return None
    return max(0.0, float(np.interp(np.log10(lr), scores.decades, scores.curve) - scores.curve.min()))


def _notes(optima: list[Optimum], fitted_axes: list[str]) -> list[str]:
    left_out: defaultdict[str, list[str]] = defaultdict(list)
    for optimum in optima:
        if optimum.left_out:
            point = point_in_words(optimum.axes)
            left_out[optimum.left_out].append(f"({point})" if len(optimum.axes) > 1 else point)
    notes = [f"left out at {listing(points, 4)}, where {reason}" for reason, points in left_out.items()]
    used = [each.sizes for each in optima if not each.left_out]
    if len(used) < 2:
        return [*notes, "a fit needs the optimum at two sizes"]
    for axis in (axis for axis in used[0] if axis not in fitted_axes):
        if len({each[axis] for each in used}) == 1:
            notes.append(f"optima are known at only one value of {axis}")
        else:
            notes.append(f"{axis} changes in step with {listing(fitted_axes)}, whose exponent includes its effect")
    return notes
