"""Runs as CSV or Parquet, and the ranked table as LaTeX."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ...sweeps.plan import Plan
from ...sweeps.results import Results
from ...sweeps.wording import HEADINGS, cells
from ..schemas import RunRecord

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"},
    **{"≥": r"$\geq$", "–": "--", "…": r"\dots{}"},
}


def _columns(plan: Plan) -> tuple[list[str], list[str], list[str]]:
    fixed = ["label", "optimizer", "lr", "seed", "status", *(["stage", "trial"] if plan.tuning else [])]
    axes = dict.fromkeys(name for method in plan.methods for name in method.axes)
    options = dict.fromkeys(
        name for method in plan.methods for name in (*method.options, *method.space) if name != "lr"
    )
    return fixed, list(axes), list(options)


def _table(plan: Plan, parts: Iterable[list[RunRecord]]) -> tuple[list[str], Iterator[list[list[Any]]]]:
    fixed, axes, options = _columns(plan)
    header = [*fixed, "initial", *plan.metrics, *axes]

    def row(run: RunRecord) -> list[Any]:
        settings = (*map(run.axes.get, axes), *map(run.options.get, options))
        return [
            *(getattr(run, name) for name in fixed),
            run.initial.get(plan.view.metric),
            *map(run.final.get, plan.metrics),
            *(json.dumps(value) if isinstance(value, list | dict) else value for value in settings),
        ]

    header += [f"option.{name}" if name in header else name for name in options]
    return header, (list(map(row, part)) for part in parts)


def _as_text(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def to_csv(plan: Plan, parts: Iterable[list[RunRecord]]) -> Iterator[str]:
    def text(rows: Iterable[Iterable[Any]]) -> str:
        csv.writer(buffer := io.StringIO(), lineterminator="\n").writerows(map(_as_text, row) for row in rows)
        return buffer.getvalue()

    header, rows = _table(plan, parts)
    yield text([header])
    yield from map(text, rows)


def to_parquet(plan: Plan, parts: Iterable[list[RunRecord]]) -> bytes:
    import pyarrow as pa  # Slow to import.
    import pyarrow.parquet as pq

    header, rows = _table(plan, parts)
    columns: list[list[Any]] = [[] for _ in header]
    for part in rows:
        for column, values in zip(columns, zip(*part, strict=True), strict=True):
            column += values

    def array(name: str, values: list[Any]) -> Any:
        if name == "initial" or name in plan.metrics:
            return pa.array(values, pa.float64())
        kinds = {float if type(value) is int else type(value) for value in values if value is not None}
        # A column such as `delta` may hold both numbers and `auto`.
        return pa.array([None if value is None else str(value) for value in values] if len(kinds) > 1 else values)

    pq.write_table(pa.table(list(map(array, header, columns)), names=header), buffer := io.BytesIO())
    return buffer.getvalue()


def _escaped(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)


def _figures(text: str) -> str:
    powers = re.sub(r"(-?[\d.]+)e(-?\d+)", r"$\1{\\times}10^{\2}$", _escaped(text))
    return powers.replace("$1{\\times}", "$")


def to_latex(results: Results) -> str:
    rows = [
        [_escaped(method.title)]
        + [
            _figures(cell.text) + (rf" {{\scriptsize ({_figures(cell.interval)})}}" if cell.interval else "")
            for cell in cells(method)
        ]
        for method in results.methods
    ]
    intervals = f" In brackets, 95% intervals from {results.seeds} seeds." if results.seeds >= 3 else ""
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs,graphicx}",
            r"\begin{table}[t]",
            r"\centering",
            rf"\caption{{{_escaped(f'Step-size sensitivity on {results.name}, by {results.metric}.{intervals}')}}}",
            r"\resizebox{\linewidth}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * len(HEADINGS)}}}",
            r"\toprule",
            " & ".join(["Method", *HEADINGS]) + r" \\",
            r"\midrule",
            *(" & ".join(row) + r" \\" for row in rows),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
            "",
        ]
    )
