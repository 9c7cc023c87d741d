"""How a verdict ends: which step size to use for which method, and how far off it may be."""

from ..results import MethodResult, Results
from ..wording import interval, number


def _is_usable(method: MethodResult) -> bool:
    """Whether it has a step size to recommend. One step size alone was not chosen by the sweep."""
    return bool(method.recommended_lr and len(method.curve) > 1 and not {"no_progress", "mixed_data"} & {*method.flags})


def advice_for_setting(results: Results, ranking: list[MethodResult]) -> str:
    if not (usable := [each for each in ranking if _is_usable(each)]):
        return ""
    first, best = usable[0], results.top_scorer(usable)
    assert first.recommended_lr and first.recommended_range
    low, high = first.recommended_range
    text = f"Use {_at(first)}" if first.good_ranges else f"The nearest is {_at(first)}"
    if "best" not in first.leads and best is not first:
        text += f" (or, for the best score, {best.name_in_setting} at {number(best.best_lr, 3)})"
    room = min(first.recommended_lr / low, high / first.recommended_lr)
    if room < 1.005:
        return f"{text}; sweep more step sizes near it to learn how far off it may be."
    stays = "stays good" if first.good_ranges else "stays near its own best"
    factor = number(room, 2 if room >= 1.1 else 3)
    return f"{text}; it may be off by a factor of {factor}, and {stays} from {interval((low, high), 2)}."


def _at(method: MethodResult) -> str:
    return f"{method.name_in_setting} at a step size of {number(method.recommended_lr, 3)}"


def advice_for_grid(results: Results) -> str:
    """For the method with the best mean rank."""
    if not results.summary:
        return ""
    first, by_index = results.summary[0], {each.index: each for each in results.methods}
    row = [by_index[each.method] for each in first.standings]
    lrs = [each.recommended_lr or 0.0 for each in row if each.good_ranges and _is_usable(each)]
    if not lrs:
        return ""
    if len(lrs) == len(row) and first.good_everywhere:
        low, high = first.good_everywhere
        return (
            f"For one choice throughout, use {first.title} at a step size of {number(low**0.5 * high**0.5, 3)}; "
            f"it stays good in every setting from {interval((low, high), 2)}."
        )
    where = "every setting" if len(lrs) == len(row) else f"{len(lrs):,} of the {len(row):,} settings"
    return (
        f"For one method throughout, use {first.title}, which is good in {where}, "
        f"at the step size recommended for each ({interval((min(lrs), max(lrs)), 3)})."
    )
