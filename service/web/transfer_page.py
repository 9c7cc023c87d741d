"""The page on which a sweep's best step sizes are followed along a grid, and predicted beyond it."""

from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response

from ...sweeps.analysis.prediction import predict
from ...sweeps.analysis.sizes import sizes_by_axis
from ...sweeps.analysis.transfer_verdict import transfer_verdict
from ...sweeps.charts.slices import slices
from ...sweeps.charts.transfer import transfer_section
from ...sweeps.errors import InputError
from ...sweeps.grid_tables import prediction_table, transfer_tables
from ...sweeps.results import Results
from ..api.access import Service, User
from ..api.answers import Scored, ViewChanges
from ..sweeps import views
from .rendering import page

# The prediction that the page opens with lies this far beyond the first axis.
FIRST_REACH = 4

router = APIRouter(prefix="/sweeps/{sweep_id}")


@router.get("/transfer")
def transfer(
    request: Request,
    context: Service,
    user: User,
    sweep_id: str,
    scored: Scored,
    view: ViewChanges,
    log: bool = False,
    chosen: Annotated[int, Query(alias="slice", ge=0)] = 0,
) -> Response:
    plan, every = views.provenance(context, sweep_id).plan, slices(scored)
    chosen = min(chosen, len(every) - 1)
    return page(
        request,
        "transfer.html",
        user,
        sweep=views.sweep(context, sweep_id),
        plan=plan,
        results=scored,
        verdict=transfer_verdict(scored.transfer),
        tables=transfer_tables(scored),
        slices=every,
        chosen=chosen,
        log=log,
        section=transfer_section(scored, every[chosen], log) if every else None,
        plot_url=f"/api/v1/sweeps/{sweep_id}/plot?{urlencode(view | {'panel': chosen, 'log': log})}",
        **_prediction(request, scored),
    )


def _prediction(request: Request, results: Results) -> dict[str, Any]:
    """The fields are there before the first results are, since a live page does not renew what is typed in."""
    numeric = sizes_by_axis(method.axes for method in results.methods)
    point = {
        axis: request.query_params.get(f"at.{axis}") or f"{max(sizes.values()) * (1 if at else FIRST_REACH):.12g}"
        for at, (axis, sizes) in enumerate(numeric.items())
    }
    try:
        return {"point": point, "prediction": prediction_table(predict(results, point))}
    except InputError as error:
        return {"point": point, "prediction": None, "mistake": error.mistakes[0].message}
