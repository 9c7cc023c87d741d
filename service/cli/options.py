"""Arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from ..client import Client

SpecFile = Annotated[Path, Argument(metavar="SPEC", help="A YAML or JSON file.", show_default=False)]
SweepId = Annotated[str, Argument(metavar="ID", help="The sweep's id.", show_default=False)]
Json = Annotated[bool, Option("--json", help="Print only the JSON document.")]
Wait = Annotated[bool, Option("--wait", help="Follow the sweep to its end, and show the results.")]
Metric = Annotated[str | None, Option(help="Score by this metric instead.")]
Tolerance = Annotated[float | None, Option(help="Set the target by this tolerance instead.")]
Within = Annotated[float | None, Option(help="Count as good what is within this share of the best score.")]
Target = Annotated[float | None, Option(help="Count as good what reaches this score.")]
Log = Annotated[bool, Option("--log", help="Put scores on a log scale.")]


def connect() -> "Client":
    from ..client import Client

    return Client()
