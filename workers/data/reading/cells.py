"""What a column of text cells holds: numbers, in whichever notation, or else dates or categories."""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from .texts import Cells, read_texts

# In these spellings alone among categories, where `Na` is sodium.
_MISSING = (
    "",
    "?",
    "NA",
    "na",
    "N/A",
    "n/a",
    "N/a",
    "#N/A",
    "<NA>",
    "NaT",
    "NaN",
    "nan",
    "NAN",
    "null",
    "Null",
    "NULL",
)
# Among categories the last few can be values in their own right, such as the classes + and -.
_MISSING_AMONG_NUMBERS = ("", "?", "na", "n/a", "#n/a", "<na>", "null", "-", "–", "—", ".", "none")

_NOTATIONS = {
    ".": r"^[+-]?((\d+\.?\d*|\.\d+|[1-9]\d{0,2}(,\d{3})+(\.\d*)?)([eE][+-]?\d+)?|(?i:nan|inf|infinity))$",
    ",": r"^[+-]?((\d+,?\d*|,\d+|[1-9]\d{0,2}(\.\d{3})+(,\d*)?)([eE][+-]?\d+)?|(?i:nan|inf|infinity))$",
}
_ANY_NUMBER = "|".join(_NOTATIONS.values())
_SPACER = "['’ \u00a0\u202f]"
_GROUPED = rf"^\D*\d{{1,3}}({_SPACER}\d{{3}})+(\D.*)?$"
_CURRENCY = "[$€£¥]"
_AROUND = f"^([-+]?)(?:{_CURRENCY}|{_SPACER})+|(?:{_CURRENCY}|{_SPACER}|%)+$"
_WITH_UNIT = rf"^[-+]?[\d.,]*\d{_SPACER}?(?P<unit>[^\d.,]{{1,8}})$"
_ACCOUNTANTS_NEGATIVE = r"^\([\d.,]+\)$|^[\d.,]+-$"
# Two of these can differ and be one number: 007 and 7, or ids with more digits than a float has.
_CODE = r"^(0\d+|\d{16,})$"


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in (*_MISSING_AMONG_NUMBERS, "nan", "nat")


def is_number(cell: str) -> bool:
    bare = re.sub(f"{_CURRENCY}|{_SPACER}|%", "", cell.strip().strip('"')).replace("−", "-")
    return bool(re.match(_ANY_NUMBER, bare)) and not bare.isalpha()


def number_text(number: float) -> str:
    """As a cell that no other column's notation can make thousands of."""
    text = repr(number).removesuffix(".0")
    return f"{text}0" if "." in text and re.match(_NOTATIONS[","], text) else text


def read_columns(columns: list[Any], as_written: bool) -> list[Cells]:
    """`1,234` and `1.234` are read as the numbers in the other columns say, or else doubted.

    It empties `columns` as it goes, so that the numbers take the memory of their text.
    """

    def reading_at(position: int) -> _Plain | _Reading:
        column, columns[position] = columns[position], None
        return _plain(column) or _Reading(column)

    readings = on_every_core(reading_at, range(len(columns)))
    if any(reading.may_have_decimal_commas for reading in readings):
        readings = on_every_core(_with_its_marks, readings)
    marks = "".join({reading.marks for reading in readings if len(reading.marks) == 1})
    return on_every_core(lambda reading: reading.cells(marks, as_written), readings)


def on_every_core(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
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

    def cells(self, files_marks: str, as_written: bool) -> Cells:
        return Cells(self.numbers)


def _plain(column: Any) -> _Plain | None:
    first = [cell for cell in column[:20].to_pylist() if not is_missing(cell)]
    fitting = [mark for mark, notation in _NOTATIONS.items() if all(re.match(notation, cell) for cell in first)]
    marks = fitting[0] if len(fitting) == 1 else ""
    if not fitting or (all(map(str.isdecimal, first)) and _may_hold_codes(column)):
        return None
    if marks == ",":
        if pc.any(pc.match_substring(column, ".")).as_py():
            return None
        column = pc.replace_substring(column, ",", ".")
    for missing in ((), ("",), _MISSING_AMONG_NUMBERS):
        with suppress(pa.ArrowInvalid):
            numbers = (_without(column, missing) if missing else column).cast(pa.float64())
            # With no number in it, `none` or `-` is a category.
            if numbers.null_count < len(numbers) or missing != _MISSING_AMONG_NUMBERS:
                return _Plain(numbers, marks, None if marks else column)
    return None


def _may_hold_codes(column: Any) -> bool:
    lengths = pc.binary_length(column)
    is_padded = pc.and_(pc.starts_with(column, "0"), pc.greater(lengths, 1))
    return (pc.max(lengths).as_py() or 0) >= 16 or bool(pc.any(is_padded).as_py())


def _with_its_marks(reading: "_Plain | _Reading") -> "_Plain | _Reading":
    if isinstance(reading, _Plain) and not reading.marks and (thorough := _Reading(reading.text)).marks:
        return thorough
    return reading


def _without(column: Any, markers: tuple[str, ...]) -> Any:
    return pc.if_else(pc.is_in(pc.utf8_lower(column), pa.array(markers)), None, column)


def _any_match(column: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(column, pattern)).as_py())


def _found(column: Any, pattern: str) -> list[str | None]:
    """The different texts that the pattern's one group finds, with None if it misses a cell."""
    return pc.unique(pc.struct_field(pc.extract_regex(column.drop_null(), pattern), 0)).to_pylist()


class _Reading:
    """Works on a column's distinct cells, which for categories are few."""

    def __init__(self, column: Any) -> None:
        self.distinct = pc.unique(column)
        self.positions = pc.index_in(column, self.distinct)
        # Quotes survive parsing where a space follows the separator.
        self.text = pc.replace_substring_regex(pc.utf8_trim_whitespace(self.distinct), '^"([^"]*)"$', r"\1")
        self.has_digits, self.marks = _any_match(self.text, r"\d"), ""
        if not self.has_digits:
            return
        bare = pc.replace_substring(_without(self.text, _MISSING_AMONG_NUMBERS), "−", "-")
        bare = pc.if_else(pc.match_substring_regex(bare, _GROUPED), pc.replace_substring_regex(bare, _SPACER, ""), bare)
        bare = pc.replace_substring_regex(bare, _AROUND, r"\1")
        units = _found(bare.filter(pc.not_equal(pc.utf8_lower(bare), "nan")), _WITH_UNIT)
        if len(units) == 1 and units[0]:  # Every cell is a number with the same unit, as in `39.1 mm`.
            bare = pc.replace_substring_regex(bare, r"(\d)\D+$", r"\1")
        self.bare = bare
        # The decimal marks under which every cell is a number.
        self.marks = "".join(
            mark for mark, pattern in _NOTATIONS.items() if pc.all(pc.match_substring_regex(bare, pattern)).as_py()
        )

    @property
    def may_have_decimal_commas(self) -> bool:
        return self.marks == "," or ("," in self.marks and _any_match(self.bare, ","))

    def cells(self, files_marks: str, as_written: bool) -> Cells:
        if self.has_digits and (doubt := self._doubt(files_marks)):
            cause, is_odd = doubt
            return self._texts(as_written=True)._replace(doubt=cause, odd_cell=self.distinct.filter(is_odd)[0].as_py())
        if self.marks:
            return self._numbers(self.marks if len(self.marks) == 1 else "," if files_marks == "," else ".")
        return self._texts(as_written)

    def _doubt(self, files_marks: str) -> tuple[str, Any] | None:
        """Why the column is neither plainly numbers nor plainly not, and which distinct cells show it."""
        if not self.marks:
            numeric = pc.match_substring_regex(self.bare, _ANY_NUMBER)
            # `nan` and `inf` may be words, and count for neither side.
            is_amount = pc.or_(numeric, pc.match_substring_regex(self.bare, _ACCOUNTANTS_NEGATIVE))
            counted = pc.if_else(pc.and_(numeric, pc.utf8_is_alpha(self.bare)), None, is_amount)
            if (pc.mean(counted.take(self.positions)).as_py() or 0) <= 0.5 or pc.sum(counted).as_py() < 2:
                return None
            odd = pc.match_substring(self.bare, ",") if pc.all(numeric).as_py() else pc.invert(numeric)
            return "holds numbers, but not only or not in one notation", odd
        if len(self.marks) > 1 and len(files_marks) != 1:
            # Points mark decimals unless the file has decimal commas too.
            unclear = pc.match_substring_regex(self.bare, "[,.]" if files_marks else ",")
            if pc.any(unclear).as_py():
                return "has marks that may mean decimals or thousands (save it without thousands separators)", unclear
        if len(currencies := list(filter(None, _found(self.text, f"(?P<sign>{_CURRENCY})")))) > 1:
            return "holds amounts in more than one currency", pc.match_substring(self.text, currencies[1])
        digits = pc.unique(self.text.filter(pc.ascii_is_decimal(self.text)))
        if pc.count_distinct(digits.cast(pa.float64())).as_py() < len(digits):
            return "holds codes that differ, but are equal as numbers", pc.match_substring_regex(self.text, _CODE)
        return None

    def _numbers(self, mark: str) -> Cells:
        ungrouped = pc.replace_substring(self.bare, "," if mark == "." else ".", "")
        numbers = pc.replace_substring(ungrouped, ",", ".").cast(pa.float64())
        numbers = pc.if_else(pc.ends_with(self.text, "%"), pc.divide(numbers, 100), numbers)
        at = pc.index(pc.not_equal(ungrouped, self.text), True).as_py()
        remarks = [f"{self.text[at].as_py()!r:.40} is read as {numbers[at].as_py():.15g}"] if at >= 0 else []
        return Cells(numbers.take(self.positions), remarks)

    def _texts(self, as_written: bool) -> Cells:
        is_marker = pc.is_in(self.text, pa.array(_MISSING))
        cells = read_texts(pc.if_else(is_marker, None, self.text).take(self.positions), as_written)
        markers = sorted(set(self.text.filter(is_marker).to_pylist()) - {""})
        return cells._replace(remarks=[*cells.remarks, *(f"{marker!r} is taken as missing" for marker in markers)])
