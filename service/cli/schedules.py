"""Commands for schedules."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from . import output
from .options import Json, SpecFile, Wait, connect
from .training import start

if TYPE_CHECKING:
    from ..client import Client
    from ..schemas import Schedule

commands = typer.Typer()
schedule = typer.Typer(help="Run a spec every night, or by any cron expression.", no_args_is_help=True)
commands.add_typer(schedule, name="schedule", rich_help_panel="Service")

ScheduleId = Annotated[str, Argument(metavar="ID", help="The schedule's id.", show_default=False)]
Cron = Annotated[str | None, Option(help="Five cron fields, or nightly (02:00).")]
Timezone = Annotated[str | None, Option(help="Such as Europe/Berlin.")]
Name = Annotated[str | None, Option(help="By default the spec's name.")]
Keep = Annotated[int | None, Option(help="Keep only this many sweeps besides the baseline; 0 keeps all.")]


@schedule.command()
def add(
    spec: SpecFile,
    cron: Cron = "nightly",
    timezone: Timezone = "UTC",
    name: Name = None,
    keep: Keep = None,
    as_json: Json = False,
) -> None:
    """Add a schedule. A data file in the spec is uploaded under a name; `data add` brings it up to date."""
    with connect() as client:
        _print(client, client.add_schedule(spec, cron=cron, timezone=timezone, name=name, keep=keep), as_json)


@schedule.command()
def edit(
    schedule_id: ScheduleId,
    spec: Annotated[Path | None, Option(help="A new spec.")] = None,
    cron: Cron = None,
    timezone: Timezone = None,
    name: Name = None,
    keep: Keep = None,
    baseline: Annotated[str | None, Option(help="Compare firings with this sweep from now on.")] = None,
    as_json: Json = False,
) -> None:
    """Change a schedule, or pin its baseline."""
    with connect() as client:
        changed = client.edit_schedule(
            schedule_id, spec, cron=cron, timezone=timezone, name=name, keep=keep, baseline=baseline
        )
        _print(client, changed, as_json)


@schedule.command("list")
def list_schedules() -> None:
    """List schedules."""
    with connect() as client:
        rows = [
            (each.id, each.name, each.cron, each.timezone, f"{each.next[0]:%Y-%m-%d %H:%M}" if each.next else "paused")
            for each in client.schedules()
        ]
    output.print_table(["ID", "Name", "Cron", "Time zone", "Next"], rows)


@schedule.command()
def show(schedule_id: ScheduleId, as_json: Json = False) -> None:
    """Show a schedule's next firings and its latest sweeps."""
    from ...sweeps.change_tables import firing_summary
    from ...sweeps.wording import state

    with connect() as client:
        _print(client, client.schedule(schedule_id), as_json)
        for firing in [] if as_json else client.schedule_history(schedule_id)[:10]:
            sweep, summary = firing.sweep, firing_summary(firing.sweep, firing.comparison)
            output.say(
                f"{output.local_time(sweep.created_at)}  {sweep.id}  {state(sweep)}  {summary}", "red" * sweep.regressed
            )


@schedule.command()
def pause(schedule_id: ScheduleId) -> None:
    """Stop firing until resumed."""
    with connect() as client:
        _print(client, client.edit_schedule(schedule_id, paused=True), False)


@schedule.command()
def resume(schedule_id: ScheduleId) -> None:
    """Fire again, from the next tick."""
    with connect() as client:
        _print(client, client.edit_schedule(schedule_id, paused=False), False)


@schedule.command()
def run(schedule_id: ScheduleId, wait: Wait = False, as_json: Json = False) -> None:
    """Fire now."""
    start(lambda client: client.run_schedule(schedule_id), wait, as_json)


@schedule.command()
def delete(schedule_id: ScheduleId) -> None:
    """Delete a schedule. Its sweeps stay."""
    with connect() as client:
        client.delete_schedule(schedule_id)
    output.say(f"Deleted {schedule_id}.")


def _print(client: "Client", shown: "Schedule", as_json: bool) -> None:
    from ..storage.documents import references_in

    if as_json:
        print(shown.model_dump_json(indent=2))
        return
    output.say(f"Schedule {shown.id}: {shown.name}, at `{shown.cron}` in {shown.timezone}", "bold")
    output.say("Next: " + (", ".join(f"{each:%a %Y-%m-%d %H:%M}" for each in shown.next[:3]) or "none while paused"))
    uploads = {each.name for each in client.datasets() if each.uploaded and "@" not in each.name}
    for name in dict.fromkeys(each for each in references_in(shown.spec) if each in uploads):
        output.say(f"It trains on the latest {name}; to update it: stepsweep data add FILE --name {shlex.quote(name)}")
    if shown.note:
        output.say(shown.note, "yellow")
    if client.is_local:
        output.note("Schedules fire only while `stepsweep serve` runs.")
