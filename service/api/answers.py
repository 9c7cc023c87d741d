"""Routes that give results, in every form."""

import re
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import HTMLResponse, StreamingResponse

from ...sweeps.analysis.comparison import compare
from ...sweeps.charts.drawings import ChartName, draw
from ...sweeps.charts.images import ImageFormat, image_of
from ...sweeps.comparisons import Comparison
from ...sweeps.planning.widths import is_own_loop
from ...sweeps.results import Results
from ...sweeps.snippets import to_pytorch
from ...workers.bounded import Cap, run_bounded
from ..sweeps import actions, exports, views
from ..sweeps.latex import to_latex
from ..sweeps.scoring import results_of, stored_runs, sweep_runs, view_of
from ..web.report import report_of
from .access import Service

router = APIRouter(prefix="/sweeps/{sweep_id}", tags=["Results"])

_MEDIA_TYPES = {
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "tex": "application/x-tex",
    "py": "text/x-python",
    "svg": "image/svg+xml",
    "png": "image/png",
    "pdf": "application/pdf",
}
_DRAWING = Cap("drawing this chart", memory_mb=1024, seconds=60, advice="choose one panel, or the heatmap")


def _view(
    metric: str | None = None,
    tolerance: Annotated[float | None, Query(ge=0, le=1)] = None,
    within: Annotated[float | None, Query(ge=0, le=100)] = None,
    target: Annotated[float | None, Query(allow_inf_nan=False)] = None,
    aggregate: Literal["mean", "median"] | None = None,
) -> dict[str, Any]:
    given = {"metric": metric, "tolerance": tolerance, "within": within, "target": target, "aggregate": aggregate}
    return {name: value for name, value in given.items() if value is not None}


ViewChanges = Annotated[dict[str, Any], Depends(_view)]


def _scored(context: Service, sweep_id: str, view: ViewChanges) -> Results:
    return results_of(context, sweep_id, **view)


Scored = Annotated[Results, Depends(_scored)]


def _as_file(name: str, suffix: str) -> dict[str, str]:
    stem = re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:80] or "sweep"
    return {"Content-Disposition": f'attachment; filename="{stem}.{suffix}"'}


@router.get("/results")
def results(scored: Scored) -> Results:
    """The figures so far. The parameters score the same runs in another way, with no training."""
    return scored


@router.get("/export", response_class=Response)
def export(
    context: Service, sweep_id: str, view: ViewChanges, format: Literal["csv", "parquet", "latex", "pytorch"] = "csv"
) -> Response:
    """One row for each run, the ranked tables as LaTeX, or each recommended optimizer as PyTorch code."""
    plan, suffix = views.provenance(context, sweep_id).plan, {"latex": "tex", "pytorch": "py"}.get(format, format)
    headers, media_type = _as_file(plan.name, suffix), _MEDIA_TYPES[suffix]
    if format == "latex":
        return Response(to_latex(results_of(context, sweep_id, **view)), 200, headers, media_type)
    if format == "pytorch":
        return Response(to_pytorch(plan, results_of(context, sweep_id, **view)), 200, headers, media_type)
    metric, runs = view_of(plan, view).metric, exports.runs_in_parts(context, sweep_id, plan)
    if any(is_own_loop(setting.problem) for setting in plan.settings):  # Their initial scores follow from all runs.
        with context.database.read() as session:
            runs = iter([stored_runs(session, sweep_id, plan)])
    if format == "csv":
        return StreamingResponse(exports.to_csv(plan, metric, runs), 200, headers, media_type)
    return Response(exports.to_parquet(plan, metric, runs), 200, headers, media_type)


@router.get("/report", response_class=HTMLResponse)
def report(context: Service, scored: Scored, log: bool = False) -> Response:
    """One HTML file that needs nothing else."""
    return HTMLResponse(report_of(context, scored, log), headers=_as_file(scored.name, "html"))


@router.get("/plot", response_class=Response)
def plot(
    scored: Scored,
    chart: ChartName = "sensitivity",
    format: ImageFormat = "svg",
    log: bool = False,
    panel: int | None = None,
) -> Response:
    """A chart for a paper."""
    content = run_bounded(_DRAWING, image_of, draw(scored, chart, log, panel).spec, format)
    return Response(content, 200, _as_file(f"{scored.name}-{chart}", format), _MEDIA_TYPES[format])


@router.get("/compare/{other_id}")
def compare_with(context: Service, sweep_id: str, other_id: str) -> Comparison:
    """What changed from this sweep, as the baseline, to another."""
    with context.database.read() as session:
        return compare(*(sweep_runs(session, actions.get(session, each)) for each in (sweep_id, other_id)))
