"""The summary, transfer and predictions as tables of text, the same in the terminal, on pages and in LaTeX."""

from typing import NamedTuple

from .analysis.sizes import point_in_words
from .plan import describe_axes
from .results import Results
from .transfers import Exponent, MethodSummary, Prediction, SettingStanding, Transfer, short_name
from .wording import NOTHING, interval, number

# With more settings than this, they get a table of their own, with one row each.
MOST_SETTING_COLUMNS = 6
MOST_METHOD_COLUMNS = 12
MOST_NOTES = 8


class TextTable(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]
    note: str


def grid_tables(results: Results) -> list[TextTable]:
    return [*summary_tables(results), *transfer_tables(results)]


def summary_tables(results: Results) -> list[TextTable]:
    if not (summary := results.summary):
        return []
    in_order = sorted((each for method in summary for each in method.standings), key=lambda each: each.method)
    points = list(dict.fromkeys(describe_axes(each.axes) for each in in_order if each.axes))
    fits_beside = len(points) <= MOST_SETTING_COLUMNS
    has_own_table = not fits_beside and 1 < len(summary) <= MOST_METHOD_COLUMNS
    widths = [_widths(method, points) if fits_beside or has_own_table else [] for method in summary]
    overall = TextTable(
        f"Good decades across {len(points):,} settings",
        ["Method", *points * fits_beside, "Mean", "Least", "Mean own", "Mean rank", "Good everywhere"],
        [[method.title, *row * fits_beside, *_overall(method)] for method, row in zip(summary, widths, strict=True)],
        "Ranks are by good decades, and ties share their places. Own decades are against the method's own best. "
        "The last column has the step sizes that are good in every setting." + _gaps(summary),
    )
    if not has_own_table:
        return [overall]
    rows = [list(row) for row in zip(points, *widths, strict=True)]
    return [
        overall,
        TextTable("Good decades in each setting", ["Setting", *(each.title for each in summary)], rows, ""),
    ]


def _widths(method: MethodSummary, points: list[str]) -> list[str]:
    """A method that has none of the grid's options stands the same at each of their values."""
    by_point = {describe_axes(each.axes): _width(each) for each in method.standings}
    return [by_point.get(point, by_point.get("", NOTHING)) for point in points]


def _width(standing: SettingStanding) -> str:
    return "≥ " * standing.at_least + _fixed(standing.good_decades)


def _fixed(value: float | None, digits: int = 2) -> str:
    return NOTHING if value is None else f"{value:z.{digits}f}"


def _overall(method: MethodSummary) -> list[str]:
    is_open = [each.at_least for each in method.standings if each.good_decades == method.least_good_decades]
    is_whole = all(each.good_decades is not None for each in method.standings)
    return [
        "≥ " * any(each.at_least for each in method.standings) + _fixed(method.mean_good_decades),
        "≥ " * all(is_open) + _fixed(method.least_good_decades),
        _fixed(method.mean_own_good_decades),
        _fixed(method.mean_rank, 1),
        interval(method.good_everywhere, 2) or ("none" if is_whole else NOTHING),
    ]


def _gaps(summary: list[MethodSummary]) -> str:
    has_gaps = any(each.good_decades is None for method in summary for each in method.standings)
    return " A setting in which a method has no results is left out of its means." * has_gaps


def transfer_tables(results: Results) -> list[TextTable]:
    if not (transfers := results.transfer):
        return []
    axes = list(dict.fromkeys(axis for each in transfers for axis in each.optima[0].axes))
    sources = sorted({each.law.intervals_from for each in transfers if each.law and each.law.intervals_from})
    notes = [f"{each.title}: {note}." for each in transfers for note in each.notes]
    metric = results.as_for(results.methods).metric
    explanation = [
        "The best step size goes as each axis to the power given.",
        *[f"In brackets, 95% intervals from the {' or the '.join(sources)}."] * bool(sources),
        f"Cost of reuse: how much worse {metric} is in the largest setting at the smallest's best step size.",
        *notes[:MOST_NOTES],
        *[f"The results document has {len(notes) - MOST_NOTES:,} more notes."] * (len(notes) > MOST_NOTES),
    ]
    headings = ["Method", *(f"Power of {short_name(axis)}" for axis in axes), "Smallest", "Largest", "Cost of reuse"]
    rows = [[each.title, *(_power(each.exponents.get(axis)) for axis in axes), *_ends(each)] for each in transfers]
    return [TextTable("Transfer of the best step size", headings, rows, " ".join(explanation))]


def _power(exponent: Exponent | None) -> str:
    if exponent is None:
        return NOTHING
    return _fixed(exponent.value) + (f" ({' to '.join(map(_fixed, exponent.interval))})" if exponent.interval else "")


def _ends(transfer: Transfer) -> list[str]:
    if not transfer.law:
        return [NOTHING] * 3
    smallest, largest, reuse = transfer.fitted[0], transfer.fitted[-1], transfer.telling_reuse
    cost = number(reuse.reuse_cost, 2) + f" at {point_in_words(reuse.axes)}" * (reuse is not largest) if reuse else ""
    return [
        *(f"{number(each.lr, 2)} at {point_in_words(each.axes)}" for each in (smallest, largest)),
        cost or "not swept",
    ]


def prediction_table(prediction: Prediction) -> TextTable:
    return TextTable(
        f"Best step size for {prediction.metric} at {point_in_words(prediction.at)}",
        ["Method", "Step size", "95% interval", "Reach"],
        [
            [each.title, number(each.lr, 3), interval(each.interval, 2) or NOTHING, each.note]
            for each in prediction.methods
        ],
        "Beyond the sizes fitted, an interval holds only as far as the power law does.",
    )
