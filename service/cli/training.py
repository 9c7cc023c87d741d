"""Commands that start and steer sweeps."""

import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from . import output
from .options import Json, SpecFile, SweepId, Wait, connect

if TYPE_CHECKING:
    from ..client import Client
    from ..schemas import Sweep

commands = typer.Typer()
PANEL = "Sweeps"


@commands.command(rich_help_panel=PANEL)
def run(
    spec: SpecFile,
    as_json: Json = False,
    report: Annotated[Path | None, Option(help="Where to write the report, if not in the home folder.")] = None,
) -> None:
    """Train a sweep on this machine, with no server. Ctrl-C pauses it."""
    from ..client import Client
    from ..config import Config

    with Client(local=True) as client:
        sweep = follow(client, _submit(client, spec).id, as_json)
        if sweep.state == "finished":
            report = report or Config.from_environment().folder("reports") / f"{sweep.id}.html"
            report.write_bytes(client.report(sweep.id))
            output.note(f"Report: {report.absolute()}")
    raise typer.Exit(exit_status(sweep))


def _submit(client: "Client", spec: Path) -> "Sweep":
    """And say what was understood of the task."""
    from ...sweeps.wording import plan_summary

    sweep = client.submit(spec)
    for line in plan_summary(client.provenance(sweep.id).plan):
        output.note(line)
    return sweep


def exit_status(sweep: "Sweep") -> int:
    """1 unless it finished with no failed run; 3 if it is worse than its schedule's baseline."""
    return 1 if sweep.state != "finished" or sweep.progress.failed else 3 * sweep.regressed


def follow(client: "Client", sweep_id: str, as_json: bool) -> "Sweep":
    """Show progress to the end, and then the results."""
    for each in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(each) == signal.SIG_DFL:  # Under nohup, a hang-up stays ignored.
            signal.signal(each, signal.default_int_handler)
    try:
        with output.progress_bar() as show:
            sweep = client.wait(sweep_id, show)
    except KeyboardInterrupt:
        if client.is_local and client.sweep(sweep_id).state in ("queued", "running"):
            done = output.progress_in_words(client.pause(sweep_id))
            output.note(f"Paused at {done}. To go on: stepsweep resume {sweep_id} --wait")
        else:
            output.note(f"The sweep goes on. To see it: stepsweep show {sweep_id}")
        raise typer.Exit(130) from None
    output.note(f"Sweep {sweep.id} {sweep.state}: {output.progress_in_words(sweep)}")
    if as_json:
        print(client.results(sweep_id).model_dump_json(indent=2))
    elif not sweep.error:
        output.print_results(client.results(sweep_id))
    if sweep.error:
        output.complain(sweep.error)
    elif sweep.progress.failed:
        output.note(f"To see why runs failed: stepsweep show {sweep.id} --failures")
    for firing in client.schedule_history(sweep.schedule_id) if sweep.schedule_id else ():
        if firing.sweep.id == sweep.id and firing.comparison:
            output.note(firing.comparison.summary)
    return sweep


def start(begin: Callable[["Client"], "Sweep"], wait: bool, as_json: bool) -> None:
    """Queue work, and then follow it or say where it is."""
    with connect() as client:
        sweep = begin(client)
        if wait:
            raise typer.Exit(exit_status(follow(client, sweep.id, as_json)))
        print(sweep.model_dump_json(indent=2) if as_json else sweep.id)
        if sweep.state == "finished":
            output.note(f"It has finished. To see it: stepsweep show {sweep.id}")
        elif sweep.state == "paused":
            output.note(f"It is still paused. To go on: stepsweep resume {sweep.id}")
        elif sweep.state == "cancelled":
            output.note(f"It is still cancelled. To train what is missing: stepsweep retry {sweep.id}")
        elif client.is_local:
            output.note(f"Queued. It is trained once `stepsweep serve` runs, or by: stepsweep resume {sweep.id} --wait")
        else:
            output.note(f"Queued: {client.url}/sweeps/{sweep.id}")


@commands.command(rich_help_panel=PANEL)
def check(spec: SpecFile, as_json: Json = False) -> None:
    """Show the resolved plan of a spec. Nothing is trained."""
    from ...sweeps.wording import PLAN_HEADINGS, plan_rows, plan_summary

    with connect() as client:
        checked = client.check(spec)
    if as_json:
        print(checked.model_dump_json(indent=2))
        return
    plan = checked.plan
    for line in plan_summary(plan):
        output.say(line)
    output.out.print()
    output.print_table(PLAN_HEADINGS, plan_rows(plan))
    about = "About " * checked.estimated
    metrics = " and ".join(dict.fromkeys(plan.view.in_setting(each.view).metric for each in plan.settings))
    output.say(f"\n{about}{checked.runs:,} runs over {len(plan.seeds)} seeds, scored by {metrics}.", "bold")


@commands.command(rich_help_panel=PANEL)
def submit(spec: SpecFile, wait: Wait = False, as_json: Json = False) -> None:
    """Queue a sweep on the service, and print its id."""
    start(lambda client: _submit(client, spec), wait, as_json)


@commands.command(rich_help_panel=PANEL)
def extend(
    sweep_id: SweepId,
    seeds: Annotated[str | None, Option(help="The new count, or seeds to add, as 7,8,9.")] = None,
    lr: Annotated[str | None, Option(help="Step sizes to add, as 1e-3,1e-2; a range, as in a spec; or auto.")] = None,
    optimizer: Annotated[list[str] | None, Option(help="A method to add, as in a spec. May be repeated.")] = None,
    wait: Wait = False,
    as_json: Json = False,
) -> None:
    """Add seeds, step sizes or methods to a sweep. Only what is new is trained."""
    from ...sweeps.spec.document import parse_yaml

    def read(text: str | None) -> Any:
        return text and parse_yaml((f"[{text}]" if "," in text and text[0] not in "[{" else text).encode())

    more = {
        "seeds": read(seeds),
        "lr": read(lr),
        "optimizers": [parse_yaml(each.encode()) for each in optimizer or ()] or None,
    }
    start(lambda client: client.extend(sweep_id, **more), wait, as_json)


@commands.command(rich_help_panel=PANEL)
def pause(sweep_id: SweepId) -> None:
    """Stop training a sweep, and keep its progress."""
    with connect() as client:
        output.say(f"Paused at {output.progress_in_words(client.pause(sweep_id))}.")


@commands.command(rich_help_panel=PANEL)
def resume(sweep_id: SweepId, wait: Wait = False, as_json: Json = False) -> None:
    """Go on with a paused sweep."""
    start(lambda client: client.resume(sweep_id), wait, as_json)


@commands.command(rich_help_panel=PANEL)
def cancel(sweep_id: SweepId) -> None:
    """End a sweep. Its finished runs stay."""
    with connect() as client:
        output.say(f"Cancelled at {output.progress_in_words(client.cancel(sweep_id))}.")


@commands.command(rich_help_panel=PANEL)
def retry(sweep_id: SweepId, wait: Wait = False, as_json: Json = False) -> None:
    """Train a sweep's failed and cancelled runs, and only those."""
    start(lambda client: client.retry(sweep_id), wait, as_json)


@commands.command(rich_help_panel=PANEL)
def delete(sweep_id: SweepId) -> None:
    """Delete a sweep and its runs for good."""
    with connect() as client:
        client.delete(sweep_id)
    output.say(f"Deleted {sweep_id}.")
