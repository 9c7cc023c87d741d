"""The command that saves kept weights."""

import re
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from . import output
from .options import SweepId, connect
from .reports import PANEL

commands = typer.Typer()


@commands.command(rich_help_panel=PANEL)
def weights(
    sweep_id: SweepId,
    label: Annotated[str, Argument(help="The method, as the results name it.", show_default=False)],
    file: Annotated[Path | None, Option("--output", "-o", help="A .pt file; by default ID-LABEL.pt.")] = None,
) -> None:
    """Save the weights of a method's best run, for `model.load_state_dict(torch.load(FILE))`."""
    import torch

    file = file or Path(re.sub(r"[^\w.=]+", "-", f"{sweep_id}-{label}").strip("-")[:200] + ".pt")
    with connect() as client:
        kept = client.weights(sweep_id, label)
    with file.open("wb") as opened:
        torch.save(dict(kept), opened)
    output.note(f"Saved {label} at step size {kept.lr:.3g}, seed {kept.seed}: {file.absolute()}")
