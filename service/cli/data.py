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
data = typer.Typer(help="Upload, list and delete data sets.", no_args_is_help=True)
commands.add_typer(data, name="data", rich_help_panel=PANEL)


@data.command("add")
def add_data(
    file: Annotated[Path, Argument(help="CSV, TSV, Excel, JSON, ARFF, LIBSVM, Parquet or .npz.")],
    name: Annotated[str | None, Option(help="The name for specs; by default the file's name.")] = None,
    replace: Annotated[bool, Option("--replace", help="Change what the name means although it is not yours.")] = False,
    as_json: Json = False,
) -> None:
    """Upload a file as the latest version of a name, and say what was understood."""
    with connect() as client:
        _print_dataset(client.add_data(file, name or file.name, replace), as_json)


@data.command("show")
def show_data(name: str, as_json: Json = False) -> None:
    """Say what was understood of an upload."""
    with connect() as client:
        _print_dataset(client.dataset(name), as_json)


@data.command("list")
def list_data() -> None:
    """List the data that specs can name."""
    with connect() as client:
        rows = [(each.name, each.owner or "", each.summary) for each in client.datasets()]
    output.print_table(["Name", "Owner", "What it is"], rows)


@data.command("delete")
def delete_data(name: Annotated[str, Argument(help="A name, for all its versions, or NAME@HASH for one.")]) -> None:
    """Delete an upload that no schedule or unfinished sweep needs. Finished sweeps keep their results."""
    with connect() as client:
        deleted = client.delete_data(name)
    output.say(f"Deleted {name}" + f", in {deleted.versions} versions" * (deleted.versions > 1) + ".")
    if deleted.still_held_as:
        output.say(f"The same content is still stored as {', '.join(deleted.still_held_as)}.", "yellow")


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
    if dataset.schedules:
        output.say(f"Schedules that now train on this version: {', '.join(dataset.schedules)}.")
    if dataset.warning:
        output.say(f"{dataset.warning}.", "yellow")
