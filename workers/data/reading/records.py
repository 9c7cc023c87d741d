"""JSON Lines, and JSON that is a list of records."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from ....sweeps.errors import InputError
from ..table import Table, check_width
from .cells import read_columns
from .typed import add_typed

# A comment or a code fence before it makes it bad JSON, and no kind of CSV.
_OPENING = re.compile(rb'\s*((//|#|```).*\s+)*(\{\s*["\'}]|\[\s*[\[{\]"]|\[[-\d., ]+[\]"]|\[\s*\n)')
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
        raise InputError("", f"line {error.lineno} is not JSON: {error.msg}, at character {error.colno}") from None
    except RecursionError:
        raise InputError("", "it is nested too deeply to be a table") from None
    nested = {name.rpartition(".")[0] for name in columns}
    for name in list(columns):
        values = columns.pop(name)
        if name not in nested or any(value is not None for value in values):  # Else it is an object that was null.
            _add_column(table, name, values + [None] * (rows - len(values)))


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


def _add_column(table: Table, name: str, values: list[Any]) -> None:
    """Strings may be numbers or dates in quotes, so they are read as a CSV file's cells are."""
    if not any(isinstance(value, str) for value in values):
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
            return add_typed(table, name, pa.array(values))
    texts = [value if isinstance(value, str) else "" if value is None else json.dumps(value) for value in values]
    (cells,) = read_columns([pa.array(texts, pa.string())], table.as_written)
    return cells.add_to(
        table, name, lambda odd: f"record {next(n for n, text in enumerate(texts, 1) if odd in text):,}"
    )
