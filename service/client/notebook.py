"""A sweep's progress in a notebook."""

import sys
from collections.abc import Callable
from html import escape

from ...sweeps.wording import progress
from ..schemas import Sweep


def is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return bool(ipython) and hasattr(ipython.get_ipython(), "kernel")  # type: ignore[union-attr]


def progress_bar(said: list[str]) -> Callable[[Sweep], None]:
    """Plain HTML, which needs no widgets. `said` is what was understood of the task."""
    from IPython.display import HTML, display

    above = "".join(f"<div>{escape(line)}</div>" for line in said)
    shown = display(HTML(above), display_id=True)

    def show(sweep: Sweep) -> None:
        words = escape(f"Sweep {sweep.id} {sweep.state}: {progress(sweep)}")
        shown.update(HTML(f'{above}<progress value="{sweep.progress.share:.3f}"></progress> {words}'))

    return show
