"""The command that checks a machine."""

import typer

from . import output
from .operations import PANEL

commands = typer.Typer()
_MARKS = {True: ("ok", "green"), False: ("MEND", "bold red"), None: ("", "")}


@commands.command(rich_help_panel=PANEL)
def doctor() -> None:
    """Check this machine's GPU, torch and kernels in about a minute. Paste the output into a bug report."""
    from ...workers.doctor import checks

    is_sound = True
    for check in checks():
        mark, style = _MARKS[check.passed]
        output.say(f"{mark:4}  {check.name}: {check.said}", style)
        is_sound &= check.passed is not False
    raise typer.Exit(0 if is_sound else 1)
