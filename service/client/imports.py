"""Runs that were trained elsewhere."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

from ...sweeps.errors import InputError
from ...sweeps.importing.request import ImportRequest
from ..schemas import Sweep
from .calls import Calls


class ImportCalls(Calls):
    def import_runs(
        self,
        runs: Any,
        lr: str,
        metric: str,
        *,
        method: str | None = None,
        seed: str | None = None,
        axes: str | Sequence[str] = (),
        best_over: str | Sequence[str] = (),
        average: bool = False,
        initial: float | None = None,
        within: float | None = None,
        higher_is_better: bool | None = None,
        empty_diverged: bool = False,
        name: str | None = None,
    ) -> Sweep:
        """A finished sweep from a file, a data frame or a list of dicts, with one row for each run.

        `lr` to `best_over` name columns. The results' `notes` say what was left out, merged or smoothed.
        """
        is_file = isinstance(runs, str | Path)
        columns = {"lr": lr, "metric": metric, "method": method, "seed": seed, "axes": axes, "best_over": best_over}
        scoring = {"initial": initial, "within": within, "higher_is_better": higher_is_better}
        reading = {"average": average, "empty_diverged": empty_diverged}
        naming = {"name": name, "filename": Path(runs).name[-150:] if is_file else "a data frame"}
        request = ImportRequest.read(columns | scoring | reading | naming)
        with _opened(Path(runs)) if is_file else _as_parquet(runs) as file:
            content = iter(lambda: file.read(1 << 20), b"")
            response = self._connection.request("POST", "/sweeps/import", request.given(), content=content)
        return Sweep.model_validate_json(response.content)


def _opened(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError("", f"cannot read {path}: {error.strerror}") from None


def _as_parquet(runs: Any) -> BinaryIO:
    import pandas as pd  # Slow to import.

    frame = runs.to_pandas() if hasattr(runs, "to_pandas") else pd.DataFrame(runs)
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    frame.columns = ["_".join(filter(None, map(str, each))) if isinstance(each, tuple) else str(each) for each in frame]
    if frame.columns.has_duplicates:
        raise InputError("", f"two columns are called {frame.columns[frame.columns.duplicated()][0]!r}")
    # Trackers put numbers, words and mappings in one column, which Parquet cannot hold.
    for name in frame.columns[frame.dtypes == "object"]:
        frame[name] = frame[name].map(str, na_action="ignore")
    return io.BytesIO(frame.to_parquet(index=False))
