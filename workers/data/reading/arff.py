"""ARFF, as Weka and OpenML write it."""

import re
from pathlib import Path

import pyarrow as pa

from ....sweeps.errors import InputError
from ..table import Table, check_width
from .typed import add_typed

_DATE = re.compile(r"""(?i)^(\s*@attribute\s+(?:'.*?'|".*?"|\S+)\s+)date\b.*""")
_INTEGER = re.compile(r"(?i)^(\s*@attribute\s.*\s)integer\s*$")


def is_arff(path: Path, head: bytes) -> bool:
    return bool(
        re.search(rb"(?i)[\r\n][ \t]*@attribute\s", head) and re.search(rb"(?i)(^|[\r\n])[ \t]*@relation\s", head)
    )


def read_arff(path: Path, table: Table) -> None:
    # The reader behind `fetch_openml`. SciPy's knows no strings or sparse rows, and ignores a row's extra cells.
    from sklearn.externals import _arff

    with path.open(encoding="utf-8-sig") as file:
        lines = [_as_declared(line.strip()) for line in file]
    try:
        content = _arff.load(iter(lines))
    except _arff.ArffException as error:
        kind = re.sub("(?<=.)([A-Z])", r" \1", type(error).__name__).lower()
        raise InputError("", f"line {error.line} is not ARFF ({kind}): {lines[error.line - 1]!r:.60}") from None
    except (ValueError, IndexError) as error:
        raise InputError("", f"its header is not ARFF ({error})") from None
    check_width(len(content["attributes"]))
    table.left_out["empty or a comment"] = len(lines) - len(content["data"]) - len(content["attributes"]) - 2
    for (name, kind), values in zip(content["attributes"], zip(*content["data"], strict=True), strict=False):
        if isinstance(kind, list):  # Declared as categories, so each spelling is one.
            table.add(name, pa.array(values, pa.string()))
        else:
            add_typed(table, name, pa.array(values, pa.string() if kind == "STRING" else pa.float64()))


def _as_declared(line: str) -> str:
    """The library knows no dates and no tabs between words, and would cut 1.5 to 1 in a column of integers."""
    if not line.startswith("@"):
        return line
    return _INTEGER.sub(r"\1real", _DATE.sub(r"\1string", line.replace("\t", " ")))
