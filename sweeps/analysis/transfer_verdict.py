"""What the verdict says of transfer."""

from collections import defaultdict
from collections.abc import Sequence

from ..errors import listing
from ..transfers import NO_RESULTS, Exponent, Optimum, Transfer, short_name
from ..wording import number
from .sizes import point_in_words

MOST_SPELLED_OUT, MOST_REUSES = 6, 2


def transfer_verdict(transfers: Sequence[Transfer]) -> str:
    """How each best step size moves, and what reusing the smallest setting's costs. Empty without a numeric axis."""
    fitted = [each for each in transfers if each.exponents]
    if not fitted:
        return _unfitted(transfers)
    shown = fitted[: max(1, MOST_SPELLED_OUT // max(len(each.exponents) for each in fitted))]
    axes = dict.fromkeys(axis for each in shown for axis in each.exponents)
    sentences = [*(_movement(axis, shown) for axis in axes), *_reuse(shown)]
    if more := len(fitted) - len(shown):
        sentences.append(f"The transfer table has {more:,} more.")
    return " ".join(filter(None, [*sentences, _unfitted(transfers)]))


def _movement(axis: str, transfers: Sequence[Transfer]) -> str:
    name = short_name(axis)
    moves = [f"{each.title} {_trend(name, each.exponents[axis])}" for each in transfers if axis in each.exponents]
    return f"As {name} grows, the best step size of {'; that of '.join(moves)}."


def _trend(name: str, exponent: Exponent) -> str:
    power = f"{name}^{exponent.value:z.2f}"
    if exponent.trend == "steady":
        return "stays put"
    if exponent.interval is None:
        return f"goes as {power}, from too few runs for an interval"
    ends = " to ".join(dict.fromkeys(f"{end:z.2f}" for end in exponent.interval))
    if exponent.trend == "unclear":
        return f"may or may not move ({power}, {ends})"
    return f"{'rises' if exponent.value > 0 else 'falls'} as {power} ({ends})"


def _reuse(transfers: Sequence[Transfer]) -> list[str]:
    costs: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for each in transfers:
        if where := each.telling_reuse:
            cost = number(where.reuse_cost, 2) if where.reuse_cost else "nothing"
            costs[point_in_words(each.fitted[0].axes), point_in_words(where.axes)].append(f"{each.title} {cost}")
    return [
        f"At {where}, reusing the best step size of {smallest} costs {listing(each)} in score."
        for (smallest, where), each in list(costs.items())[:MOST_REUSES]
    ]


def _unfitted(transfers: Sequence[Transfer]) -> str:
    names = [each.title for each in transfers if not each.exponents and any(map(_was_tried, each.optima))]
    return f"Too few optima of {listing(names, 4)} were found to tell how they move." if names else ""


def _was_tried(optimum: Optimum) -> bool:
    return optimum.left_out != NO_RESULTS
