"""The route that gives kept weights."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from ..storage.weights import kept
from ..sweeps import actions
from .access import Service

router = APIRouter(prefix="/sweeps/{sweep_id}", tags=["Results"])

_NPZ = "application/octet-stream"


@router.get("/weights", response_class=Response, responses={200: {"content": {_NPZ: {}}}})
def weights(
    context: Service,
    sweep_id: str,
    label: Annotated[str, Query(max_length=2000, description="A method's label or, on a grid, its title.")],
) -> Response:
    """The weights of the method's best run, as a NumPy `.npz`. `Stepsweep-Lr` and `Stepsweep-Seed` name the run."""
    with context.database.read() as session:
        run, content = kept(session, actions.get(session, sweep_id), label)
        headers = {"Stepsweep-Lr": repr(run.lr), "Stepsweep-Seed": str(run.seed)}
    headers["Content-Disposition"] = 'attachment; filename="weights.npz"'
    return Response(content, media_type=_NPZ, headers=headers)
