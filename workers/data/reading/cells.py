"""What a column of text cells holds: numbers, in whichever notation, or categories."""

import re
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
    """`1,234` and `1.234` are read as the file's other numbers say, or else doubted."""
    plain = [_plain_numbers(column) for column in columns]
    readings = [
        None if numbers is not None else _Reading(column) for column, numbers in zip(columns, plain, strict=True)
    ]
    if any(reading and "," in reading.marks for reading in readings):
        readings = [reading or _Reading(column) for column, reading in zip(columns, readings, strict=True)]
    evidence = {reading.marks for reading in readings if reading and len(reading.marks) == 1}
    mark = evidence.pop() if len(evidence) == 1 else None
    return [
        reading.cells(mark) if reading and (numbers is None or (mark == "," and reading.marks)) else Cells(numbers)
        for reading, numbers in zip(readings, plain, strict=True)
    ]


def _plain_numbers(column: Any) -> Any:
    """The quick way, for columns that need no interpretation."""
    try:
        column[:100].filter(pc.not_equal(column[:100], "")).cast(pa.float64())
        has_gaps = pc.min(pc.binary_length(column)).as_py() == 0
        numbers = (pc.if_else(pc.equal(column, ""), None, column) if has_gaps else column).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return pc.if_else(pc.is_nan(numbers), None, numbers)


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
