"""Runs as CSV or Parquet, with all that the figures are computed from."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import select

from ...sweeps.plan import Plan
from ...sweeps.planning.packs import options_of
from ...sweeps.protocol import Run
from ..context import Context
from ..db.models import RunRow

RUNS_PER_READ = 5000
_REFERENCES = ("initial", "constant", "baseline")


def runs_in_parts(context: Context, sweep_id: str, plan: Plan) -> Iterator[list[Run]]:
    """So that an export's memory stays flat. Methods added after `plan` was read are left out."""
    columns = select(RunRow.id, *(getattr(RunRow, name) for name in Run._fields))
    query, after = columns.where(RunRow.sweep_id == sweep_id, RunRow.method < len(plan.methods)), 0
    while True:
        with context.database.read() as session:
            rows = session.execute(query.where(RunRow.id > after).order_by(RunRow.id).limit(RUNS_PER_READ)).all()
        if not rows:
            return
        yield [Run._make(row[1:]) for row in rows]
        after = rows[-1].id


def _score_columns(plan: Plan) -> tuple[list[str], list[str]]:
    """Those that come before the axes and options, and those that come after."""
    return ["initial", *plan.metrics], [f"{kind}.{metric}" for kind in _REFERENCES for metric in plan.metrics]


def _table(plan: Plan, metric: str, parts: Iterable[list[Run]]) -> tuple[list[str], Iterator[list[list[Any]]]]:
    of_run = ["lr", "seed", "status", *(["stage", "trial"] if plan.tuning else [])]
    axes = dict.fromkeys(name for method in plan.methods for name in method.axes)
    options = dict.fromkeys(
        name for method in plan.methods for name in (*method.options, *method.space) if name != "lr"
    )

    def row(run: Run) -> list[Any]:
        method = plan.methods[run.method]
        measures: Any = run.measures or {}
        chosen = (*map(method.axes.get, axes), *map(options_of(plan, run).get, options))
        return [
            method.label,
            method.optimizer,
            *(getattr(run, name) for name in of_run),
            measures.get("initial", {}).get(metric),
            *map(measures.get("final", {}).get, plan.metrics),
            *(json.dumps(value) if isinstance(value, list | dict) else value for value in chosen),
            run.method,
            method.setting,
            *(measures.get(kind, {}).get(name) for kind in _REFERENCES for name in plan.metrics),
        ]

    scores, references = _score_columns(plan)
    first, last = ["label", "optimizer", *of_run, *scores], ["method", "setting", *references]
    named = [*first, *(f"axis.{name}" if name in first + last else name for name in axes)]
    header = [*named, *(f"option.{name}" if name in named + last else name for name in options), *last]
    return header, (list(map(row, part)) for part in parts)


def _as_text(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def to_csv(plan: Plan, metric: str, parts: Iterable[list[Run]]) -> Iterator[str]:
    def text(rows: Iterable[Iterable[Any]]) -> str:
        csv.writer(buffer := io.StringIO(), lineterminator="\n").writerows(map(_as_text, row) for row in rows)
        return buffer.getvalue()

    header, rows = _table(plan, metric, parts)
    yield text([header])
    yield from map(text, rows)


def to_parquet(plan: Plan, metric: str, parts: Iterable[list[Run]]) -> bytes:
    import pyarrow as pa  # Slow to import.
    import pyarrow.parquet as pq

    header, rows = _table(plan, metric, parts)
    scores = {name for names in _score_columns(plan) for name in names}
    columns: list[list[Any]] = [[] for _ in header]
    for part in rows:
        for column, values in zip(columns, zip(*part, strict=True), strict=True):
            column += values

    def array(name: str, values: list[Any]) -> Any:
        if name in scores:
            return pa.array(values, pa.float64())
        kinds = {float if type(value) is int else type(value) for value in values if value is not None}
        # A column such as `delta` may hold both numbers and `auto`.
        return pa.array([None if value is None else str(value) for value in values] if len(kinds) > 1 else values)

    pq.write_table(pa.table(list(map(array, header, columns)), names=header), buffer := io.BytesIO())
    return buffer.getvalue()
