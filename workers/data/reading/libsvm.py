"""LIBSVM files: a label, then `index:value` pairs."""

import io
import re
from bisect import bisect_left
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ....sweeps.errors import InputError
from ..table import Table

MAX_FEATURES = 50_000_000
_PAIRS = rb"([ \t]+\w+:[-+.\w]+)+[ \t]*(#.*)?"
_LINE = re.compile(rb"[ \t]*[^\s,;]+" + _PAIRS)
_LINE_OF_SEVERAL_LABELS = re.compile(rb"[ \t]*(\d+(, ?\d+)*)?" + _PAIRS)


def is_libsvm(path: Path, head: bytes) -> bool:
    return _most_lines_match(_LINE, head)


def has_several_labels(path: Path, head: bytes) -> bool:
    return _most_lines_match(_LINE_OF_SEVERAL_LABELS, head) and bool(re.search(rb"(?m)^\d+, ?\d", head))


def _most_lines_match(pattern: re.Pattern[bytes], head: bytes) -> bool:
    lines = [
        line[:200].rsplit(None, 1)[0] if line[:200].strip() and len(line) > 200 else line
        for line in head.splitlines()[:50]
    ]
    filled = [line for line in lines if len(line.split()) > 1 and not line.startswith(b"#")]
    return 2 * sum(bool(pattern.fullmatch(line)) for line in filled) > len(filled)


def read_libsvm(path: Path, table: Table) -> None:
    content = path.read_text(encoding="utf-8-sig").encode()
    try:
        x, y = _parse(content)
    except ValueError as error:
        lines = content.splitlines(keepends=True)
        number = 1 + bisect_left(range(len(lines)), True, key=lambda last: _fails(b"".join(lines[: last + 1])))
        if re.match(rb"\s*\d+, ?\d", lines[number - 1]):
            raise InputError("", f"line {number} has several labels; multilabel LIBSVM is not read") from None
        raise InputError("", f"line {number} is not `label index:value ...` ({error})") from None
    table.left_out["empty or a comment"] = content.count(b"\n") + (not content.endswith(b"\n")) - len(y)
    if b"qid:" in content:
        table.remark("query ids (qid) are not used")
    table.add("label", pa.array(y))
    # Indices stay as written, so that two files agree even if only one of them uses index 0.
    features = pa.MapArray.from_arrays(x.indptr.astype(np.int32), x.indices.astype(np.int32), x.data)
    first = int(x.indices.min(initial=1))
    table.add("features", features, shape=[max(1, x.shape[1] - first)], first=first)


def _parse(content: bytes) -> tuple[Any, np.ndarray]:
    from sklearn.datasets import load_svmlight_file  # Slow to import.

    try:
        x, y = load_svmlight_file(io.BytesIO(content), zero_based=True)
    except OverflowError:
        raise ValueError(f"an index is above {MAX_FEATURES:,}") from None
    if x.shape[1] > MAX_FEATURES:
        raise ValueError(f"an index is above {MAX_FEATURES:,}")
    if not (np.isfinite(x.data).all() and np.isfinite(y).all()):
        raise ValueError("a number is not finite")
    return x, y


def _fails(content: bytes) -> bool:
    try:
        _parse(content)
    except ValueError:
        return True
    return False
