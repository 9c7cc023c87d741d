"""Commands for writing specs."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from . import output

commands = typer.Typer()
PANEL = "Specs and data"


@commands.command(rich_help_panel=PANEL)
def init(file: Annotated[Path, Argument(help="The spec to write.")] = Path("sweep.yaml")) -> None:
    """Write a spec to start from."""
    if file.exists():
        raise typer.BadParameter(f"{file} exists already")
    file.write_bytes((files("stepsweep.service") / "starter.yaml").read_bytes())
    output.say(f"Wrote {file}. Next: stepsweep run {file}")


@commands.command(rich_help_panel=PANEL)
def schema() -> None:
    """Print the spec's JSON Schema, for editors."""
    from ...sweeps.spec.sweep import Spec

    print(json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **Spec.model_json_schema()}, indent=2))
