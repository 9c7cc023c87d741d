"""The route that predicts step sizes."""

from typing import Annotated

from fastapi import APIRouter, Query

from ...sweeps.analysis.prediction import parse_point, predict
from ...sweeps.transfers import Prediction
from .answers import Scored

router = APIRouter(prefix="/sweeps/{sweep_id}", tags=["Results"])


@router.get("/predict")
def prediction(
    scored: Scored,
    at: Annotated[list[str], Query(max_length=50, description="AXIS=VALUE, once for each numeric axis of the grid.")],
) -> Prediction:
    """Each method's best step size at a size that was not swept, as in `?at=task.width=2048`."""
    return predict(scored, parse_point(at))
