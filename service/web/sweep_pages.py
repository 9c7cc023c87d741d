"""The pages of one sweep."""

from typing import Annotated, Any, get_args
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response

from ...sweeps.charts import progress, sensitivity
from ...sweeps.charts.heat_map import heat_map
from ...sweeps.charts.panels import panels
from ...sweeps.charts.style import Chart, looks
from ...sweeps.plan import Plan
from ...sweeps.protocol import RunStatus
from ...sweeps.results import ACTIVE_STATES, MethodResult
from ...sweeps.spec.document import to_yaml
from ...sweeps.wording import number
from ..api.access import Service, User
from ..api.answers import Scored, ViewChanges
from ..errors import NotFound
from ..schemas import RunRecord
from ..sweeps import views
from .pages import PageNumber
from .rendering import page
from .report import charts_of

RUNS_PER_PAGE = 50
MOST_CURVES = 20
NORMS = {"gradient_norm": "Gradient norm, before clipping", "update_ratio": "Size of the update ÷ size of the weights"}

router = APIRouter(prefix="/sweeps/{sweep_id}")

Index = Annotated[int, Query(ge=0, lt=2**31)]


def _curves(plan: Plan, runs: list[RunRecord], metric: str, log: bool) -> Chart:
    by_label = looks(method.label for method in plan.methods)
    names = [f"{run.label} at {number(run.lr, 3)}" for run in runs]
    curves = [(name, run.seed, run.curve) for name, run in zip(names, runs, strict=True) if run.curve]
    return progress.training(
        curves, metric, {name: by_label[run.label] for name, run in zip(names, runs, strict=True)}, log
    )


def _chosen_point(
    methods: list[MethodResult], index: int | None, lr: float | None
) -> tuple[MethodResult, float | None]:
    """The one asked for, or else the best of the method that ranks first."""
    method = next((each for each in methods if each.index == index), methods[0])
    swept = [point.lr for point in method.curve]
    return method, lr if lr in swept else method.best_lr or next(iter(swept), None)


@router.get("")
def results(
    request: Request,
    context: Service,
    user: User,
    sweep_id: str,
    scored: Scored,
    changes: ViewChanges,
    log: bool = False,
    panel: Index = 0,
    method: int | None = None,
    lr: float | None = None,
) -> Response:
    sweep, plan, every = views.sweep(context, sweep_id), views.provenance(context, sweep_id).plan, panels(scored)
    panel = min(panel, len(every) - 1)
    shown = every[panel]
    in_panel = {each.index for each in shown.methods}
    chosen, lr = _chosen_point([each for each in scored.methods if each.index in in_panel], method, lr)
    runs = (
        views.run_page(context, sweep_id, MOST_CURVES, 0, True, method=chosen.index, lr=lr, stage="curve").items
        if lr
        else []
    )
    charts = charts_of(scored, shown, log, plan.tuning is not None) | {
        "training": _curves(plan, runs, scored.as_for([chosen]).metric, log)
    }
    now = views.training_now(context, sweep_id, plan, 8) if sweep.state in (*ACTIVE_STATES, "paused") else []
    if now:
        charts["now"] = _curves(plan, now, scored.metric, log)
    if len(every) > 1:
        charts["heatmap"] = heat_map(scored, every)
    view: dict[str, Any] = {
        "log": log,
        "can_be_log": sensitivity.can_be_log(shown.drawn),
        "panels": every,
        "scoring": urlencode(changes),
        "panel": panel,
    }
    point: dict[str, Any] = {"chosen": chosen, "chosen_lr": lr, "runs": runs}
    return page(request, "sweep.html", user, sweep=sweep, plan=plan, results=scored, charts=charts, **view, **point)


@router.get("/runs")
def runs(
    request: Request,
    context: Service,
    user: User,
    sweep_id: str,
    status: str = "",
    method: Annotated[str, Query(pattern=r"^[0-9]{0,6}$")] = "",
    number: PageNumber = 1,
) -> Response:
    filters: dict[str, Any] = {"status": status or None, "method": int(method) if method else None}
    found = views.run_page(context, sweep_id, RUNS_PER_PAGE, (number - 1) * RUNS_PER_PAGE, False, **filters)
    sweep, plan = views.sweep(context, sweep_id), views.provenance(context, sweep_id).plan
    paging = {"number": number, "size": RUNS_PER_PAGE}
    return page(
        request,
        "runs.html",
        user,
        sweep=sweep,
        plan=plan,
        found=found,
        filters=filters,
        statuses=get_args(RunStatus),
        **paging,
    )


@router.get("/runs/{run_id}")
def run(request: Request, context: Service, user: User, sweep_id: str, run_id: int, log: bool = False) -> Response:
    found = views.run_page(context, sweep_id, 1, 0, True, id=run_id).items if 0 <= run_id < 2**63 else []
    if not found:
        raise NotFound(f"the sweep has no run {run_id}")
    sweep, plan = views.sweep(context, sweep_id), views.provenance(context, sweep_id).plan
    curve = found[0].curve or {}
    charts = {name: _curves(plan, found, name, log) for name in curve or plan.metrics if name not in ("step", *NORMS)}
    charts |= {title: _curves(plan, found, name, log=True) for name, title in NORMS.items() if name in curve}
    output = views.run_output(context, sweep_id, run_id)
    return page(request, "run.html", user, sweep=sweep, plan=plan, run=found[0], charts=charts, log=log, output=output)


@router.get("/details")
def details(request: Request, context: Service, user: User, sweep_id: str) -> Response:
    provenance = views.provenance(context, sweep_id)
    return page(
        request,
        "details.html",
        user,
        sweep=views.sweep(context, sweep_id),
        plan=provenance.plan,
        provenance=provenance,
        spec_yaml=to_yaml(provenance.spec),
        events=views.events(context, sweep_id, 0, 500),
    )
