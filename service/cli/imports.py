"""The command that imports past runs."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from . import output
from .options import Json, connect
from .reports import PANEL

commands = typer.Typer()


def _column(text: str, metavar: str = "COLUMN") -> object:
    return Option(metavar=metavar, help=text, show_default=False)


@commands.command("import", rich_help_panel=PANEL)
def import_runs(
    file: Annotated[Path, Argument(help="A table with one row for each run, such as CSV or Parquet.")],
    lr: Annotated[str, _column("The step sizes.")],
    metric: Annotated[str, _column("The final scores.")],
    method: Annotated[str | None, _column("Each run's method.")] = None,
    seed: Annotated[str | None, _column("The seeds, by which methods are paired.")] = None,
    axes: Annotated[list[str] | None, _column("Settings to keep apart, such as a model's size.", "A,B")] = None,
    best_over: Annotated[list[str] | None, _column("At each step size, take the best over these.", "A,B")] = None,
    average: Annotated[bool, Option("--average", help="Take runs that differ in further settings as repeats.")] = False,
    initial: Annotated[float | None, Option(help="The score before training.")] = None,
    within: Annotated[
        float | None, Option(help="Good is within this share of the best score; 0.01 without --initial.")
    ] = None,
    higher_is_better: Annotated[
        bool | None, Option("--higher-is-better/--lower-is-better", help="By default, lower.", show_default=False)
    ] = None,
    empty_diverged: Annotated[
        bool, Option("--empty-diverged", help="Count a run with no score as diverged, even if it failed.")
    ] = False,
    name: Annotated[str | None, Option(help="The sweep's name; by default the file's.")] = None,
    as_json: Json = False,
) -> None:
    """Make a finished sweep of runs that were trained elsewhere, and show its results."""
    with connect() as client:
        sweep = client.import_runs(
            file,
            lr,
            metric,
            method=method,
            seed=seed,
            axes=axes or (),
            best_over=best_over or (),
            average=average,
            initial=initial,
            within=within,
            higher_is_better=higher_is_better,
            empty_diverged=empty_diverged,
            name=name,
        )
        results = client.results(sweep.id)
    if as_json:
        print(results.model_dump_json(indent=2))
        return
    output.say(f"Imported {sweep.name} as {sweep.id}: {output.progress_in_words(sweep)}")
    output.print_results(results)
