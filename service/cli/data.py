"""Commands for bringing data."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from . import output
from .options import Json, connect
from .specs import PANEL

if TYPE_CHECKING:
    from ..storage.documents import DatasetVersion

commands = typer.Typer()
data = typer.Typer(help="Upload and list data sets.", no_args_is_help=True)
commands.add_typer(data, name="data", rich_help_panel=PANEL)


@data.command("add")
def add_data(
    file: Annotated[Path, Argument(help="LIBSVM, CSV, TSV, Parquet or .npz; text may be compressed.")],
    name: Annotated[str | None, Option(help="The name for specs; by default the file's name.")] = None,
    as_json: Json = False,
) -> None:
    """Upload a file as the latest version of a name, and say what was understood."""
    with connect() as client:
        _print_dataset(client.add_data(file, name or file.name), as_json)


@data.command("show")
def show_data(name: str, as_json: Json = False) -> None:
    """Say what was understood of an upload."""
    with connect() as client:
        _print_dataset(client.dataset(name), as_json)


@data.command("list")
def list_data() -> None:
    """List the data that specs can name."""
    with connect() as client:
        output.print_table(["Name", "What it is"], [(each.name, each.summary) for each in client.datasets()])


def _print_dataset(dataset: "DatasetVersion", as_json: bool) -> None:
    from ...sweeps.wording import COLUMN_HEADINGS, column_rows, dataset_notes

    if as_json:
        print(dataset.model_dump_json(indent=2))
        return
    output.say(
        f"{dataset.name}: {dataset.rows:,} rows, {len(dataset.columns):,} columns, version {dataset.hash[:16]}\n",
        "bold",
    )
    output.print_table(COLUMN_HEADINGS, column_rows(dataset), right=[2, 3])
    output.say("\n".join(["", *dataset_notes(dataset), f"In a spec, write `data: {dataset.use_as}`."]))
