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
_LINE = re.compile(rb"^(\xef\xbb\xbf)?[ \t]*[^\s,;]+([ \t]+\w+:[-+.\w]+)+[ \t]*(#.*)?\r?$", re.MULTILINE)


def looks_like_libsvm(head: bytes) -> bool:
    lines = [line[:200].rsplit(None, 1)[0] if len(line) > 200 else line for line in head.splitlines()[:50]]
    filled = [line for line in lines if len(line.split()) > 1 and not line.startswith(b"#")]
    return 2 * sum(bool(_LINE.match(line)) for line in filled) > len(filled)


def read_libsvm(path: Path) -> Table:
    with path.open(encoding="utf-8-sig") as file:
        content = file.read().encode()
    try:
        x, y = _parse(content)
    except ValueError as error:
        lines = content.splitlines(keepends=True)
        number = 1 + bisect_left(range(len(lines)), True, key=lambda last: _fails(b"".join(lines[: last + 1])))
        raise InputError("", f"line {number} is not `label index:value ...` ({error})") from None
    table = Table("libsvm")
    table.add("label", pa.array(y))
    # Indices stay as written, so that two files agree even if only one of them uses index 0.
    features = pa.MapArray.from_arrays(x.indptr.astype(np.int32), x.indices.astype(np.int32), x.data)
    first = int(x.indices.min(initial=1))
    table.add("features", features, shape=[max(1, x.shape[1] - first)], first=first)
    return table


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
