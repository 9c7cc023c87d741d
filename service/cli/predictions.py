"""The command that predicts step sizes."""

from typing import Annotated

import typer
from typer import Argument

from . import output
from .options import Json, Metric, SweepId, connect
from .reports import PANEL

commands = typer.Typer()


@commands.command(rich_help_panel=PANEL)
def predict(
    sweep_id: SweepId,
    at: Annotated[list[str], Argument(metavar="AXIS=VALUE...", help="Such as task.width=2048.", show_default=False)],
    metric: Metric = None,
    as_json: Json = False,
) -> None:
    """Predict each method's best step size at a size that was not swept."""
    from ...sweeps.analysis.prediction import parse_point
    from ...sweeps.grid_tables import prediction_table

    point = parse_point(at)
    with connect() as client:
        prediction = client.predict(sweep_id, point, metric=metric)
    if as_json:
        print(prediction.model_dump_json(indent=2))
    else:
        output.print_text_table(prediction_table(prediction))
