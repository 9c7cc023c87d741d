"""Commands that show results and take them away."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from . import output
from .options import Json, Log, Metric, SweepId, Target, Tolerance, Within, connect

commands = typer.Typer()
PANEL = "Results"

Output = Annotated[Path | None, Option("--output", "-o", help="The file to write.")]


@commands.command("list", rich_help_panel=PANEL)
def list_sweeps(
    search: Annotated[str, Argument(help="Words to find in names, owners and ids.", show_default=False)] = "",
    state: Annotated[str | None, Option(help="Only sweeps in this state.")] = None,
    limit: int = 20,
    as_json: Json = False,
) -> None:
    """List sweeps, newest first."""
    from ...sweeps.wording import state_in_words

    with connect() as client:
        page = client.sweeps(search, state and state.lower(), limit)
    if as_json:
        print(page.model_dump_json(indent=2))
    elif page.items:
        rows = [
            (
                each.id,
                each.name,
                state_in_words(each.state, each.progress.failed),
                f"{each.progress.ended:,}/{each.progress.runs:,}",
                each.owner,
                output.local_time(each.created_at),
            )
            for each in page.items
        ]
        output.print_table(["ID", "Name", "State", "Runs", "Owner", "Submitted"], rows, right=[3])
        if page.total > len(rows):
            output.note(f"{len(rows)} of {page.total:,}; --limit shows more.")
    else:
        output.note(
            "No sweep matches." if search or state else "No sweeps yet. `stepsweep init` writes a spec to start from."
        )


@commands.command(rich_help_panel=PANEL)
def show(
    sweep_id: SweepId,
    metric: Metric = None,
    tolerance: Tolerance = None,
    within: Within = None,
    target: Target = None,
    events: Annotated[bool, Option("--events", help="Also list what has happened to it.")] = False,
    failures: Annotated[bool, Option("--failures", help="Also print the tracebacks of failed runs.")] = False,
    as_json: Json = False,
) -> None:
    """Show a sweep's state and its results so far."""
    with connect() as client:
        results = client.results(sweep_id, metric=metric, tolerance=tolerance, within=within, target=target)
        if as_json:
            print(results.model_dump_json(indent=2))
            return
        sweep = client.sweep(sweep_id)
        output.say(f"{sweep.name} ({sweep.id}), by {sweep.owner}, is {sweep.state}: {output.progress_in_words(sweep)}")
        if sweep.error:
            output.say(sweep.error, "red")
        output.print_results(results)
        for event in client.events(sweep_id) if events else ():
            output.say(f"{output.local_time(event.at)}  {event.message}")
        failed = client.runs(sweep_id, status="failed") if failures else []
        for error, run in {run.error: run for run in reversed(failed)}.items():
            output.say(f"\n{run.label} at step size {run.lr:g}, seed {run.seed}:\n{error}")


@commands.command(rich_help_panel=PANEL)
def export(
    sweep_id: SweepId,
    format: Annotated[
        Literal["csv", "parquet", "latex", "pytorch", "tensorboard", "mlflow"] | None,
        Option(case_sensitive=False, help="By default csv, or what the file's name says."),
    ] = None,
    file: Output = None,
    metric: Metric = None,
    tolerance: Tolerance = None,
    within: Within = None,
    target: Target = None,
) -> None:
    """Write the runs as CSV or Parquet or for a tracker, the ranked tables as LaTeX, or PyTorch code to paste."""
    by_suffix = {".parquet": "parquet", ".tex": "latex", ".py": "pytorch"}
    chosen = format or by_suffix.get(file.suffix.lower() if file else "", "csv")
    if chosen == "parquet" and not file and sys.stdout.isatty():
        raise typer.BadParameter("Parquet is binary; give a file with --output")
    with connect() as client:
        if chosen == "tensorboard":
            print(client.export_tensorboard(sweep_id, file or "runs"))
            return
        if chosen == "mlflow":
            print(client.export_mlflow(sweep_id, f"sqlite:///{file.absolute()}" if file else None))
            return
        content = client.export(sweep_id, chosen, metric=metric, tolerance=tolerance, within=within, target=target)
    (file.write_bytes if file else sys.stdout.buffer.write)(content)


@commands.command(rich_help_panel=PANEL)
def report(
    sweep_id: SweepId,
    file: Output = None,
    metric: Metric = None,
    tolerance: Tolerance = None,
    within: Within = None,
    target: Target = None,
    log: Log = False,
) -> None:
    """Write one HTML file that needs nothing else, and print its path."""
    file = file or Path(f"stepsweep-{sweep_id}.html")
    with connect() as client:
        file.write_bytes(
            client.report(sweep_id, metric=metric, tolerance=tolerance, within=within, target=target, log=log)
        )
    print(file)


@commands.command(rich_help_panel=PANEL)
def plot(
    sweep_id: SweepId,
    file: Output = None,
    format: Annotated[
        Literal["svg", "png", "pdf"], Option(case_sensitive=False, help="Unless the file's name says.")
    ] = "svg",
    chart: Literal[
        "sensitivity", "aligned", "best-of", "profile", "search", "heatmap", "overlay", "transfer", "landscape"
    ] = "sensitivity",
    panel: Annotated[int | None, Option(help="Only this point of the further axes, from 0.")] = None,
    metric: Metric = None,
    tolerance: Tolerance = None,
    within: Within = None,
    target: Target = None,
    log: Log = False,
) -> None:
    """Write a chart as SVG, PNG or PDF, and print its path."""
    file = file or Path(f"stepsweep-{sweep_id}-{chart}.{format}")
    with connect() as client:
        client.chart(
            sweep_id, chart, log, panel, metric=metric, tolerance=tolerance, within=within, target=target
        ).save(file)
    print(file)


@commands.command(rich_help_panel=PANEL)
def compare(
    baseline: Annotated[str, Argument(help="The baseline sweep's id.")],
    other: Annotated[str, Argument(help="The other sweep's id.")],
    as_json: Json = False,
) -> None:
    """Show what changed from one sweep to another. Exits 3 if a method got worse."""
    from ...sweeps.change_tables import CHANGE_HEADINGS, change_cells

    with connect() as client:
        comparison = client.compare(baseline, other)
    if as_json:
        print(comparison.model_dump_json(indent=2))
    else:
        output.print_table(
            ["Method", *CHANGE_HEADINGS, "Answer"],
            [(each.title, *change_cells(each), each.answer) for each in comparison.methods],
        )
        output.say(f"\n{comparison.summary}", "bold")
        for difference in comparison.differences:
            output.say(f"Also differs: {difference}", "dim")
    raise typer.Exit(3 if comparison.regressed else 0)
