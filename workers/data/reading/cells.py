"""What a column of text cells holds: numbers, in whichever notation, or categories."""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ....sweeps.datasets import MAX_CLASSES, category_key

MISSING = ("", "?", "na", "n/a", "nan", "null", "#n/a", "<na>")
# Among categories these can be values in their own right, such as the classes + and -.
MISSING_AMONG_NUMBERS = (*MISSING, "-", "–", "—", ".", "none")

_DECORATION = "[$€£¥%'’ \u00a0\u202f]"
_NOTATIONS = {
    ".": r"^[+-]?(\d+\.?\d*|\.\d+|[1-9]\d{0,2}(,\d{3})+(\.\d*)?)([eE][+-]?\d+)?$",
    ",": r"^[+-]?(\d+,?\d*|,\d+|[1-9]\d{0,2}(\.\d{3})+(,\d*)?)([eE][+-]?\d+)?$",
}
_WITH_UNIT = r"^[-+−]?[\d.,]*\d(?P<unit>[^\d.,]{1,8})$"
_ANY_NUMBER = "|".join(_NOTATIONS.values())


class Cells(NamedTuple):
    values: Any
    doubt: str | None = None
    odd_cell: str | None = None


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING_AMONG_NUMBERS


def is_number(cell: str) -> bool:
    return bool(re.match(_ANY_NUMBER, re.sub(_DECORATION, "", cell.strip().strip('"')).replace("−", "-")))


def read_columns(columns: list[Any]) -> list[Cells]:
    """`1,234` and `1.234` are read as the file's other numbers say, or else doubted.

    It empties `columns` as it goes, so that the numbers take the memory of their text.
    """

    def reading_at(position: int) -> _Plain | _Reading:
        column, columns[position] = columns[position], None
        return _plain(column) or _Reading(column)

    readings = _on_every_core(reading_at, range(len(columns)))
    if any(reading.may_have_decimal_commas for reading in readings):
        readings = _on_every_core(_with_its_marks, readings)
    evidence = {reading.marks for reading in readings if len(reading.marks) == 1}
    mark = evidence.pop() if len(evidence) == 1 else None
    return _on_every_core(lambda reading: reading.cells(mark), readings)


def _on_every_core(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Each of Arrow's functions uses one core, and releases the GIL."""
    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        return list(threads.map(function, items))


class _Plain(NamedTuple):
    """A column of bare numbers and missing cells, which is read many times faster than any other."""

    numbers: Any
    marks: str
    """The decimal mark, if the first cells show it."""
    text: Any
    """Kept if they do not."""

    @property
    def may_have_decimal_commas(self) -> bool:
        return self.marks == ","

    def cells(self, files_mark: str | None) -> Cells:
        return Cells(self.numbers)


def _plain(column: Any) -> _Plain | None:
    first = [cell for cell in column[:20].to_pylist() if not is_missing(cell)]
    fitting = [mark for mark, notation in _NOTATIONS.items() if all(re.match(notation, cell) for cell in first)]
    marks = fitting[0] if len(fitting) == 1 else ""
    if not fitting and _cast(pa.array(first)) is None:
        return None
    if marks == ",":
        if pc.any(pc.match_substring(column, ".")).as_py():
            return None
        column = pc.replace_substring(column, ",", ".")
    for missing in ((), ("",), MISSING_AMONG_NUMBERS):
        numbers = _cast(_without(column, missing) if missing else column)
        # With no number in it, `none` or `-` is a category.
        if numbers is not None and (numbers.null_count < len(numbers) or missing != MISSING_AMONG_NUMBERS):
            return _Plain(pc.if_else(pc.is_nan(numbers), None, numbers), marks, None if marks else column)
    return None


def _cast(column: Any) -> Any:
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.float64())
    return None


def _with_its_marks(reading: "_Plain | _Reading") -> "_Plain | _Reading":
    if isinstance(reading, _Plain) and not reading.marks and (thorough := _Reading(reading.text)).marks:
        return thorough
    return reading


def _without(column: Any, markers: tuple[str, ...]) -> Any:
    return pc.if_else(pc.is_in(pc.utf8_lower(column), pa.array(markers)), None, column)


class _Reading:
    """Works on a column's distinct cells, which for categories are few."""

    def __init__(self, column: Any) -> None:
        self.distinct = pc.unique(column)
        self.positions = pc.index_in(column, self.distinct)
        # Quotes survive parsing where a space follows the separator.
        self.text = pc.replace_substring_regex(pc.utf8_trim_whitespace(self.distinct), '^"(.*)"$', r"\1")
        bare = pc.replace_substring_regex(_without(self.text, MISSING_AMONG_NUMBERS), _DECORATION, "")
        units = pc.unique(pc.struct_field(pc.extract_regex(bare.drop_null(), _WITH_UNIT), 0)).to_pylist()
        if len(units) == 1 and units[0]:  # Every cell is a number with the same unit, as in `39.1 mm`.
            bare = pc.utf8_slice_codeunits(bare, 0, -len(units[0]))
        self.bare = pc.replace_substring(bare, "−", "-")
        # The decimal marks under which every cell is a number.
        self.marks = "".join(
            mark for mark, pattern in _NOTATIONS.items() if pc.all(pc.match_substring_regex(self.bare, pattern)).as_py()
        )

    @property
    def may_have_decimal_commas(self) -> bool:
        return self.marks == "," or ("," in self.marks and pc.any(pc.match_substring(self.bare, ",")).as_py())

    def cells(self, files_mark: str | None) -> Cells:
        if len(self.marks) == 1:
            return self._numbers(self.marks)
        if self.marks:
            commas = self.distinct.filter(pc.match_substring(self.bare, ","))
            if files_mark or len(commas) == 0:
                return self._numbers(files_mark or ".")
            doubt = "has commas that may mark decimals or thousands (save it without thousands separators)"
            return Cells(self._categories(), doubt, commas[0].as_py())
        numeric = pc.match_substring_regex(self.bare, _ANY_NUMBER)
        if (pc.mean(numeric.take(self.positions)).as_py() or 0) > 0.5 and pc.sum(numeric).as_py() > 1:
            odd = self.distinct.filter(pc.invert(numeric))
            odd = odd if len(odd) else self.distinct.filter(pc.match_substring(self.bare, ","))
            return Cells(self._categories(), "holds numbers, but not only or not in one notation", odd[0].as_py())
        return Cells(self._categories())

    def _numbers(self, mark: str) -> Cells:
        ungrouped = pc.replace_substring(self.bare, "," if mark == "." else ".", "")
        numbers = pc.replace_substring(ungrouped, ",", ".").cast(pa.float64())
        return Cells(pc.if_else(pc.ends_with(self.text, "%"), pc.divide(numbers, 100), numbers).take(self.positions))

    def _categories(self) -> Any:
        return merge_spellings(_without(self.text, MISSING)).take(self.positions)


def merge_spellings(column: Any) -> Any:
    """`Male` and `MALE` as one category, under the first spelling."""
    distinct = pc.unique(column).drop_null()
    if len(distinct) > MAX_CLASSES:
        return column
    first: dict[str, str] = {}
    merged = [first.setdefault(category_key(each), each.replace("\0", "")) for each in distinct.to_pylist()]
    return pa.array(merged, pa.string()).take(pc.index_in(column, distinct))
