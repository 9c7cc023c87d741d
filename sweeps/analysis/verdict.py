"""The answer in words."""

from collections import Counter

from ..errors import listing
from ..plan import View, describe_axes
from ..results import Interval, MethodResult, SettingResult
from ..wording import number

NOTABLE_SCALE_SPREAD = 100
MOST_SETTINGS_SPELLED_OUT = 2


def verdict(methods: list[MethodResult], view: View, sign: float, scale_spread: float | None) -> str:
    """For the methods on one problem, best first."""
    measured = [each for each in methods if each.curve]
    scored = [each for each in measured if each.best is not None]
    if not measured:
        return "There are no results yet."
    if not scored:
        return "Every run diverged; try smaller step sizes."
    if all("no_progress" in each.flags for each in scored):
        return f"No method made progress on {view.metric} at any step size tried."
    best = min(scored, key=lambda each: sign * (each.best or 0.0))
    reached = [each for each in scored if each.good_range]
    # A method that missed the target is no rival, however wide its interval.
    ties = _ties(best, reached or scored, "best")
    text = f"On {view.metric}, {best.name_in_setting} has the best score ({number(best.best)}{ties})"
    if not reached:
        beaten = (
            "reached the target" if view.target is not None else "beat a constant prediction, so no step size is good"
        )
        text += f", but no method {beaten}"
    elif all(len(each.curve) == 1 for each in scored):
        text += "; with one step size there is no range to measure"
    else:
        widest = reached[0]
        at_least = "at least " * ("edge" in widest.flags)
        width = f"{at_least}{widest.good_decades:.1f} decades of step size{_ties(widest, reached, 'good_decades')}"
        text += f" and {'' if widest is best else widest.name_in_setting + ' '}the widest good range ({width})"
    if reached and (missed := [each.name_in_setting for each in scored if not each.good_range]):
        text += f"; {listing(missed)} never reached the target"
    if lost := [each.name_in_setting for each in measured if each.best is None]:
        text += f"; {listing(lost)} diverged at every step size"
    if scale_spread and scale_spread > NOTABLE_SCALE_SPREAD:
        text += (
            f". Column scales differ {float(f'{scale_spread:.2g}'):,.7g}-fold, which alone can decide the ranking: "
            "compare with standardize: true"
        )
    return text + "."


def _ties(winner: MethodResult, methods: list[MethodResult], figure: str) -> str:
    def is_tied(other: MethodResult) -> bool:
        return getattr(other, figure) == getattr(winner, figure) or _overlap(
            getattr(winner.intervals, figure), getattr(other.intervals, figure)
        )

    tied = [each.name_in_setting for each in methods if each is not winner and is_tied(each)]
    return f", tied with {listing(tied, 4)}" if tied else ""


def _overlap(first: Interval, second: Interval) -> bool:
    match first, second:
        case (float(low), float(high)), (float(other_low), float(other_high)):
            return low <= other_high and other_low <= high
    return False


def overall_verdict(settings: list[SettingResult], methods: list[MethodResult], view: View) -> str:
    if len({setting.verdict for setting in settings}) == 1:
        return settings[0].verdict
    if len(settings) <= MOST_SETTINGS_SPELLED_OUT:
        return " ".join(
            f"With {describe_axes(each.axes)}: {each.verdict[0].lower()}{each.verdict[1:]}" for each in settings
        )
    widest = {each.setting: each.name_in_setting for each in reversed(methods) if each.good_range}
    if not widest:
        return f"On {view.metric}, no method reached the target in any of the {len(settings)} settings."
    wins = listing(f"{name} in {count}" for name, count in Counter(widest.values()).most_common())
    return f"On {view.metric}, over {len(settings)} settings, the widest good range belongs to {wins}."
