"""The pages that are not about one sweep or one schedule."""

from importlib.resources import files
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import FileResponse

from ...sweeps.charts import sensitivity
from ...sweeps.charts.panels import panels
from ...sweeps.errors import InputError
from ...sweeps.results import State
from ...sweeps.spec.document import parse_yaml
from ...sweeps.spec.sweep import Spec
from ..api.access import Service, User
from ..api.answers import compare_with
from ..errors import NotFound
from ..schedules import cron
from ..storage import datasets
from ..sweeps import views
from ..sweeps.scoring import results_of
from . import vega
from .rendering import STATIC, page

PAGE_SIZE = 25
MOST_COMPARED = 12

router = APIRouter()

PageNumber = Annotated[int, Query(alias="page", ge=1, le=10**6)]


def _starter() -> dict[str, Any]:
    return parse_yaml((files("stepsweep.service") / "starter.yaml").read_bytes())


@router.get("/")
def sweeps(
    request: Request,
    context: Service,
    user: User,
    search: Annotated[str, Query(max_length=200)] = "",
    state: str = "",
    number: PageNumber = 1,
) -> Response:
    found = views.sweep_page(context, PAGE_SIZE, (number - 1) * PAGE_SIZE, search, state)
    example = None if found.total or search or state else _starter()
    paging = {"number": number, "size": PAGE_SIZE}
    return page(
        request,
        "sweeps.html",
        user,
        found=found,
        search=search,
        state=state,
        states=get_args(State),
        example=example,
        **paging,
    )


@router.get("/new")
def new_sweep(
    request: Request, context: Service, user: User, clone: str | None = None, data: str | None = None
) -> Response:
    spec = views.provenance(context, clone).spec if clone else Spec.read(_starter()).given()
    if data:
        spec = {"task": {"model": "logistic", "data": data}, "optimizers": spec["optimizers"]}
    return page(request, "new.html", user, spec=spec, time_zones=cron.time_zones().values())


@router.get("/compare")
def compare(
    request: Request,
    context: Service,
    user: User,
    sweep: Annotated[list[str] | None, Query(max_length=MOST_COMPARED)] = None,
) -> Response:
    chosen = [results_of(context, each) for each in dict.fromkeys(filter(None, sweep or ()))]
    columns = [
        (results, panel, sensitivity.sensitivity(results, panel.drawn, log=False))
        for results in chosen
        for panel in panels(results)[:MOST_COMPARED]
    ]
    comparison, obstacle = None, None
    if len(chosen) == 2:
        try:
            comparison = compare_with(context, chosen[0].id, chosen[1].id)
        except InputError as error:
            obstacle = str(error)
    labels = list(dict.fromkeys(method.label for _, panel, _ in columns for method in panel.drawn))
    recent = views.sweep_page(context, 100, 0).items
    return page(
        request,
        "compare.html",
        user,
        chosen=chosen,
        columns=columns,
        labels=labels,
        comparison=comparison,
        obstacle=obstacle,
        recent=recent,
    )


@router.get("/workers")
def workers(request: Request, context: Service, user: User) -> Response:
    return page(request, "workers.html", user, pool=views.workers(context))


@router.get("/data")
def data_sets(request: Request, context: Service, user: User, name: str | None = None) -> Response:
    shown = datasets.uploaded(context, name) if name else None
    return page(
        request, "data.html", user, names=datasets.names(context), shown=shown, limit=context.config.max_upload_mb
    )


@router.get("/docs")
def api_reference(request: Request, user: User) -> Response:
    return page(request, "docs.html", user, document=request.app.openapi())


@router.get("/openapi.json")
def openapi(request: Request) -> dict[str, Any]:
    return request.app.openapi()


@router.get("/static/{name}")
def static(context: Service, name: str) -> Response:
    if name == "vega.js":
        return FileResponse(vega.script_file(context.config), headers={"Cache-Control": "private, max-age=86400"})
    if name not in {each.name for each in STATIC.iterdir()}:
        raise NotFound(f"there is no file {name!r}")
    return FileResponse(STATIC / name, headers={"Cache-Control": "private, max-age=300"})
