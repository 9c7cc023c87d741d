"""JSON Lines, and JSON that is a list of records."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ....sweeps.errors import InputError
from ..table import Table, check_width
from .cells import number_text, read_columns
from .typed import add_typed

# A comment or a code fence before it makes it bad JSON, and no kind of CSV.
_OPENING = re.compile(rb'\s*+((//|#|```).*+\s++)*+(\{\s*["\'}]|\[\s*[\[{\]"]|\[[-\d., ]+[\]"]|\[\s*\n)')
_SPACE = re.compile(r"\s*")
_ADVICE = 'give a list of records, or one on each line; in pandas, to_json(orient="records")'


def is_json(path: Path, head: bytes) -> bool:
    return bool(_OPENING.match(head))


def read_records(path: Path, table: Table) -> None:
    columns: defaultdict[str, list[Any]] = defaultdict(list)
    rows = 0
    try:
        for rows, record in enumerate(_records(path.read_text(encoding="utf-8-sig"), table), 1):
            if not isinstance(record, dict):
                raise InputError("", f"record {rows:,} is {json.dumps(record):.40}, not an object; {_ADVICE}")
            for name, value in _flattened(record):
                column = columns[name]
                if len(column) == rows:
                    raise InputError("", f"record {rows:,} has two values for {name!r:.80}")
                column += [None] * (rows - 1 - len(column)) + [value]
            check_width(len(columns))
    except json.JSONDecodeError as error:
        place = error.doc[max(0, error.pos - min(error.colno - 1, 10)) :][:30].partition("\n")[0]
        raise InputError("", f"line {error.lineno} is not JSON at {place!r}: {error.msg}") from None
    except RecursionError:
        raise InputError("", "it is nested too deeply to be a table") from None
    nested = {name.rpartition(".")[0] for name in columns}
    for name, values in list(columns.items()):
        values += [None] * (rows - len(values))
        if name in nested and all(value is None for value in values):  # An object that was null in some records.
            del columns[name]
    _add_columns(table, columns)


def _records(text: str, table: Table) -> Iterator[Any]:
    values = _values(text)
    first, second = next(values), next(values, values)
    if second is not values:
        table.left_out["empty"] = len(re.findall(r"(?m)^[ \t]*\n|^[ \t]+\Z", text))
        yield from (first, second)
        yield from values
    elif isinstance(first, list):
        yield from first
    else:
        lists = [
            key for key, value in first.items() if value and isinstance(value, list) and isinstance(value[0], dict)
        ]
        if len(lists) != 1:
            raise InputError("", f"it is one JSON object; {_ADVICE}")
        table.remark(f"the records under {lists[0]!r} are read, and nothing else")
        yield from first[lists[0]]


def _values(text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(object_pairs_hook=_object, parse_int=_whole_number), 0
    while (start := end + len(_SPACE.match(text, end)[0])) < len(text):  # type: ignore[index]
        value, end = decoder.raw_decode(text, start)
        yield value


def _whole_number(digits: str) -> int | str:
    """One too long for a float stays text, where two that would be rounded to one number are noticed."""
    return int(digits) if len(digits) < 16 else digits


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise InputError(
            "", f"a record has two values for {Counter(key for key, _ in pairs).most_common(1)[0][0]!r:.80}"
        )
    return found


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _add_columns(table: Table, columns: dict[str, list[Any]]) -> None:
    """Strings may be numbers or dates in quotes, so they are read as a CSV file's cells are."""
    typed = {name: _of_one_type(values) for name, values in columns.items()}
    texts = {name: pa.array(map(_text, columns[name]), pa.string()) for name in columns if typed[name] is None}
    cells = dict(zip(texts, read_columns(list(texts.values()), table.as_written), strict=True))
    for name, values in typed.items():
        if values is None:
            cells[name].add_to(table, name, partial(_place_of, texts[name]))
        else:
            add_typed(table, name, values)


def _of_one_type(values: list[Any]) -> pa.Array | None:
    with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
        return None if any(isinstance(value, str) for value in values) else pa.array(values)
    return None


def _text(value: Any) -> str:
    if isinstance(value, str | None):
        return value or ""
    return number_text(value) if isinstance(value, float) else json.dumps(value)


def _place_of(texts: pa.Array, cell: str) -> str:
    return f"record {1 + pc.index(pc.match_substring(texts, cell), True).as_py():,}"
