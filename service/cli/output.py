"""What commands print. Results go to standard output, and everything else to standard error."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from ...sweeps.grid_tables import TextTable
    from ...sweeps.results import MethodResult, Results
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
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for at, heading in enumerate(headings):
        table.add_column(plain(heading), justify="right" if at in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    # In a pipe there is no width to fit.
    (out if out.is_terminal else Console(width=1000, highlight=False)).print(table)


def print_text_table(table: TextTable) -> None:
    say(f"\n{table.title}", "bold")
    print_table(table.headings, table.rows)
    if table.note:
        say(table.note, "dim")


def print_results(results: Results) -> None:
    from ...sweeps.grid_tables import grid_tables
    from ...sweeps.plan import describe_axes
    from ...sweeps.result_tables import share_notes, target_line

    for index, ranking in enumerate(results.rankings):
        axes = describe_axes(results.settings[index].axes)
        say(f"\n{axes}" if axes else "", "bold")
        _print_ranking(results, ranking)
        say(target_line(results, index), "dim")
    for table in grid_tables(results):
        print_text_table(table)
    for flag in results.raised_flags:
        say(f"{flag}: {results.advice_on(flag)}", "dim")
    for line in (*results.notes, *share_notes(results.methods)):
        say(line, "dim")
    for method in results.methods:
        if method.search and method.search.best_options:
            say(f"Best trial of {method.title}: {describe_axes(method.search.best_options)}")
    out.print()
    say(results.finding, "bold")
    for caution in results.cautions:
        say(caution)
    if results.advice:
        say(results.advice, "bold")


def _print_ranking(results: Results, ranking: list[MethodResult]) -> None:
    """A narrow terminal gets the first interval only, and a narrower one loses the columns that decide least."""
    from ...sweeps.result_tables import cells, headings

    width = out.width if out.is_terminal else 1000
    names = headings(results)
    shown = [at for at, name in enumerate(names) if width >= 120 or name not in ("Best step size", "Sensitivity")]
    has_flags = any(method.flags for method in ranking)

    def row(method: MethodResult) -> list[Text]:
        figures = [
            plain(cell.text, "bold" * cell.leads)
            + plain(f" ({cell.interval})" if cell.interval and width >= (160 if at else 90) else "", "not bold dim")
            for at, cell in enumerate(cells(results, method))
            if at in shown
        ]
        return [plain(method.name_in_setting), *figures, *[plain(" ".join(method.flags), "yellow")] * has_flags]

    words = [textwrap.fill(names[at], 11 if width < 160 else 99) for at in shown]
    print_table(["Method", *words, *["Flags"] * has_flags], map(row, ranking))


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
