"""What a column of strings that are not numbers holds: dates, categories or free text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ....sweeps.datasets import MAX_CLASSES, category_key
from ....sweeps.errors import listing
from ..description import are_categories
from ..table import Table

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}\.?"
_YEAR_LAST = r"^(?P<first>\d\d?)[-/.](?P<second>\d\d?)(?:[-/.]\d{4}|/\d\d)"
_DAYS = (
    r"^\d{4}[-/.](0?[1-9]|1[0-2])[-/.]\d\d?",
    _YEAR_LAST,
    rf"^\d\d?[- ]{_MONTH}[- ,]+(\d{{4}}|\d\d)",
    rf"^{_MONTH} \d\d?,? \d{{4}}",
)
_TIME = r"([T ]\d\d?:\d\d(:\d\d(\.\d+)?)? ?(?i:[ap]m)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)?)?$"
_DATE = "|".join(day + _TIME for day in _DAYS)
_MICROSECONDS_A_DAY = 86_400e6


class Cells(NamedTuple):
    values: Any
    remarks: Sequence[str] = ()
    doubt: str | None = None
    odd_cell: str | None = None
    """One that shows the doubt."""
    are_dates: bool = False

    def add_to(self, table: Table, name: str, place_of: Callable[[str], str] = lambda cell: "a row") -> None:
        doubt = self.doubt
        if self.odd_cell is not None:
            doubt = f"{doubt}: {place_of(self.odd_cell)} has {self.odd_cell!r:.40}"
        table.add(name, self.values, doubt=doubt, dates=self.are_dates or None)
        for remark in self.remarks:
            table.remark(remark, name)


def read_texts(column: Any, as_written: bool) -> Cells:
    if as_written:
        return Cells(column)
    distinct = pc.unique(column).drop_null()
    return _dates(column, distinct) or _categories(column, distinct)


def as_days(times: Any) -> Cells:
    """From Arrow's dates or timestamps."""
    microseconds = times.cast(pa.timestamp("us"), safe=False).cast(pa.int64()).cast(pa.float64(), safe=False)
    remark = "dates are read as a number of days, counted from the earliest in the training rows"
    return Cells(pc.divide(microseconds, _MICROSECONDS_A_DAY), [remark], are_dates=True)


def _dates(column: Any, distinct: Any) -> Cells | None:
    first = column.drop_null()[:100].to_pylist()
    if 2 * sum(bool(re.match(_DATE, cell)) for cell in first) <= len(first):
        return None
    import pandas as pd  # Slow to import.

    def doubted(doubt: str, is_odd: Any) -> Cells:
        odd = distinct.filter(is_odd)[0].as_py()
        return Cells(column, doubt=f"{doubt} (write them as 2024-01-31)", odd_cell=odd)

    parts = pc.extract_regex(distinct, _YEAR_LAST)
    first, second = (pc.struct_field(parts, name).cast(pa.int8()) for name in ("first", "second"))
    day_first, day_second = (bool(pc.any(pc.greater(part, 12)).as_py()) for part in (first, second))
    if day_first == day_second and (day_first or pc.any(pc.not_equal(first, second)).as_py()):
        is_odd = pc.greater(second, 12) if day_first else pc.not_equal(first, second)
        return doubted("holds dates whose day may come before or after the month", is_odd)
    month_first = (
        pc.replace_substring_regex(distinct, r"^(\d\d?)([-/.])(\d\d?)\b", r"\3\2\1") if day_first else distinct
    )
    candidates = pc.if_else(pc.match_substring_regex(distinct, _DATE), month_first, None)
    times = pa.array(pd.to_datetime(candidates.to_pylist(), format="mixed", utc=True, errors="coerce"))
    if times.null_count:
        return doubted("holds dates, but not only", pc.is_null(times))
    return as_days(times.take(pc.index_in(column, distinct)))


def _categories(column: Any, distinct: Any) -> Cells:
    """`Male` and `MALE` become one, under the first spelling. Where case may matter, as in `AA` and `Aa`, none do."""
    if len(distinct) > MAX_CLASSES:
        return Cells(column)
    texts = [text.replace("\0", "") for text in distinct.to_pylist()]
    alike: defaultdict[str, dict[str, str]] = defaultdict(dict)
    merged = [alike[_loosely(text)].setdefault(category_key(text), text) for text in texts]
    if not are_categories(len(alike), len(column) - column.null_count):
        return Cells(column)

    def spelled(spellings: list[str]) -> Any:
        return pa.array(spellings, pa.string()).take(pc.index_in(column, distinct))

    if unclear := next((list(each.values()) for each in alike.values() if len(each) > 1), None):
        names = listing(f"{text!r:.40}" for text in unclear)
        return Cells(
            spelled(texts), doubt=f"has {names}, which may be one category or several (if one, spell it alike)"
        )
    changes = listing(
        f"{text!r:.40} as {taken!r:.40}" for text, taken in zip(texts, merged, strict=True) if text != taken
    )
    return Cells(spelled(merged), [f"other spellings are merged: {changes}"] if changes else [])


def _loosely(text: str) -> str:
    return unicodedata.normalize("NFKC", category_key(text)).casefold()
