"""What commands print. Results go to standard output, and everything else to standard error."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from ...sweeps.results import Results
    from ..schemas import Sweep

out, err = Console(highlight=False), Console(stderr=True, highlight=False)


def plain(value: object, style: str = "") -> Text:
    """Users' text stays text: neither Rich's markup nor a terminal's escape codes."""
    return Text(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", str(value)), style)


def say(message: str, style: str = "") -> None:
    out.print(plain(message, style), soft_wrap=not out.is_terminal)


def note(message: str) -> None:
    err.print(plain(message, "dim"), soft_wrap=True)


def complain(message: str) -> None:
    err.print(plain("Error: ", "bold red") + plain(message), soft_wrap=True)


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]], right: Sequence[int] = ()) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for at, heading in enumerate(headings):
        table.add_column(heading, justify="right" if at in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    # In a pipe there is no width to fit.
    (out if out.is_terminal else Console(width=1000, highlight=False)).print(table)


def print_results(results: Results) -> None:
    from ...sweeps.plan import describe_axes
    from ...sweeps.results import FLAG_ADVICE
    from ...sweeps.wording import HEADINGS, cells

    has_room = not out.is_terminal or out.width >= 140

    def row(method: Any) -> list[Any]:
        figures = [
            plain(cell.text) + plain(f" ({cell.interval})" if cell.interval and (has_room or at == 0) else "", "dim")
            for at, cell in enumerate(cells(method))
        ]
        return [plain(method.title, "bold"), *figures, *([plain(" ".join(method.flags), "yellow")] if flags else [])]

    flags = [flag for flag in FLAG_ADVICE if any(flag in method.flags for method in results.methods)]
    out.print()
    print_table(["Method", *HEADINGS, *["Flags"] * bool(flags)], map(row, results.methods))
    out.print()
    say(results.verdict, "bold")
    for method in results.methods:
        if method.search and method.search.best_options:
            say(f"Best trial of {method.title}: {describe_axes(method.search.best_options)}")
    for flag in flags:
        say(f"{flag}: {FLAG_ADVICE[flag]}", "dim")


def progress_in_words(sweep: Sweep) -> str:
    from ...sweeps.wording import progress

    return progress(sweep)


@contextmanager
def progress_bar() -> Iterator[Any]:
    """Yields the function that shows a sweep's progress."""
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

    columns = (SpinnerColumn(), BarColumn(24), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=err, transient=True, refresh_per_second=5, disable=not err.is_terminal) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda sweep: bar.update(
            task, completed=sweep.progress.share, description=plain(progress_in_words(sweep)).plain
        )
