"""Commands for those who run the service."""

import json
import logging
import os
import socket
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from . import output
from .options import Json, connect

if TYPE_CHECKING:
    from ..config import Config

commands = typer.Typer()
token = typer.Typer(help="Make, list and revoke tokens.", no_args_is_help=True)
PANEL = "Service"
commands.add_typer(token, name="token", rich_help_panel=PANEL)


@commands.command(rich_help_panel=PANEL)
def serve(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
) -> None:
    """Serve the API and the dashboard, train queued sweeps and fire schedules."""
    from ..config import Config
    from ..server import serve as run_server

    config = Config.from_environment()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("stepsweep").setLevel(logging.INFO)

    def on_ready(url: str, first_token: str | None) -> None:
        print(f"Serving at {url}", flush=True)
        if first_token and sys.stdout.isatty():
            print(f"Sign in: {url}/login#{first_token}", flush=True)
        elif first_token:  # Output that is not a terminal is likely a log.
            print(f"Sign in at {url}/login with the token in {config.token_file}", flush=True)

    run_server(config, host, port, on_ready)


@commands.command(rich_help_panel=PANEL)
def node(
    head: Annotated[bool, Option("--head", help="Start a cluster.")] = False,
    address: Annotated[str | None, Option(help="Join the cluster whose head is at HOST:PORT.")] = None,
    host: Annotated[str | None, Option(help="This machine's address, as the other nodes reach it.")] = None,
    port: Annotated[int, Option(help="The head's port.")] = 6379,
    cpus: Annotated[int | None, Option(min=0, help="By default all.")] = None,
    gpus: Annotated[int | None, Option(min=0, help="By default all.")] = None,
) -> None:
    """Run a node of a Ray cluster, with Ray's outside look-ups off. Every node needs the same RAY_AUTH_TOKEN."""
    from ...workers.pool.environment import ray_environment

    if head == bool(address):
        raise typer.BadParameter("give either --head or --address HOST:PORT")
    if not (
        os.environ.keys() & {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH", "RAY_AUTH_MODE"}
        or (Path.home() / ".ray/auth_token").exists()
    ):
        raise typer.BadParameter("set RAY_AUTH_TOKEN to the cluster's secret; `openssl rand -hex 32` makes one")
    own_ip = socket.gethostbyname(host or socket.gethostname()) if host or head else None
    parameters = {"join": address, "node_ip_address": own_ip, "num_cpus": cpus, "num_gpus": gpus}
    parameters |= {"gcs_server_port": port} if head else {}
    command = [sys.executable, "-P", "-m", "stepsweep.workers.pool.node", json.dumps(parameters)]
    os.execve(sys.executable, command, ray_environment(address.rpartition(":")[0] if address else own_ip))


@commands.command(rich_help_panel=PANEL)
def workers(as_json: Json = False) -> None:
    """Show the nodes, what each worker is training, and the queue."""
    from ...sweeps.wording import duration

    with connect() as client:
        status = client.workers()
    if as_json:
        print(status.model_dump_json(indent=2))
        return
    if not status.dispatching:
        output.say("No dispatcher is running; start one with `stepsweep serve`.")
    for each in status.nodes:
        output.say(f"{each.host}: {each.cpu:g} CPU, {each.gpu:g} GPU", "bold")
        for worker in (worker for worker in status.workers if worker.node == each.id):
            doing = f"sweep {worker.sweep}" if worker.sweep else "idle"
            silence = f", no progress for {duration(worker.silent_seconds)}" if worker.silent_seconds else ""
            output.say(f"  {worker.name}  {worker.resources}  {doing}{silence}", "yellow" * bool(silence))
    for sweep in status.queue:
        output.say(f"{sweep.id}  {sweep.name}: {output.progress_in_words(sweep)}")


@commands.command(rich_help_panel=PANEL)
def backup(file: Annotated[Path, Argument(help="The file to write.", show_default=False)]) -> None:
    """Copy this machine's sweeps, schedules, data and tokens into one file. The service may be running."""
    from ..db import backups

    contents = backups.back_up(_config_of_this_machine(), file)
    output.say(f"Backed up {contents} to {file}.")


@commands.command(rich_help_panel=PANEL)
def restore(file: Annotated[Path, Argument(help="A backup.", show_default=False)]) -> None:
    """Replace this machine's database with a backup. Stop the service first."""
    from ..db import backups

    contents, kept = backups.restore(_config_of_this_machine(), file)
    output.say(f"Restored {contents} from {file}.")
    if kept:
        output.say(f"The database that it replaced is kept as {kept}; delete that when you no longer need it.")


def _config_of_this_machine() -> "Config":
    from ..config import Config

    config = Config.from_environment()
    if config.url:
        output.note(f"This uses the database that is set on this machine, and does not ask {config.url}.")
    return config


@commands.command(rich_help_panel=PANEL)
def deletions(limit: Annotated[int, Option(help="How many to show.")] = 50) -> None:
    """Show who deleted which sweep, schedule or data, newest first."""
    with connect() as client:
        rows = [
            (output.local_time(each.at), each.deleted_by, each.what, each.owner) for each in client.deletions(limit)
        ]
    output.print_table(["When", "Who", "Deleted", "Owner"], rows)


@token.command("create")
def create_token(
    name: str, read_only: Annotated[bool, Option("--read-only", help="It can view, and change nothing.")] = False
) -> None:
    """Make a token, and print it this once."""
    with connect() as client:
        print(client.create_token(name, read_only).token)


@token.command("list")
def list_tokens() -> None:
    """List tokens by name."""
    with connect() as client:
        rows = [
            (each.name, each.role, output.local_time(each.created_at), "revoked" * bool(each.revoked_at))
            for each in client.tokens()
        ]
    output.print_table(["Name", "Role", "Made", ""], rows)


@token.command("revoke")
def revoke_token(name: str) -> None:
    """Make a token useless from now on, and pause its schedules."""
    with connect() as client:
        paused = [client.schedule(each) for each in client.revoke_token(name)]
    output.say(f"Revoked {name}.")
    for each in paused:
        output.say(f"Paused their schedule {each.name}. To take it over: stepsweep schedule resume {each.id}", "yellow")
