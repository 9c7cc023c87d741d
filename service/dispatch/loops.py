"""What the runs of a user's own loop tell their sweep, and the folders that they leave."""

import shutil

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from ...sweeps.models.loop import MOST_METRICS, LoopKeys, is_higher_better
from ...sweeps.plan import Plan
from ...sweeps.protocol import Report
from ...sweeps.results import ACTIVE_STATES
from ..context import Context
from ..db.models import PackRow, SweepRow
from . import rounds


def run_folder(context: Context, sweep_id: str, run_id: int) -> str:
    """A cluster's nodes do not have the service's home."""
    within = f"{sweep_id}/{run_id}"
    return within if context.config.ray_address else str(context.config.home / "runs" / within)


def remove_run_folders(context: Context, sweep_id: str) -> None:
    shutil.rmtree(context.config.home / "runs" / sweep_id, ignore_errors=True)


def learn_from(context: Context, session: Session, sweep: SweepRow, report: Report) -> None:
    of_loops = [(pack.pack, each) for pack in report.packs for each in pack.outcomes if each.output is not None]
    if not of_loops:
        return
    _add_metrics(sweep, [name for _, each in of_loops for name in each.curve or () if name != "step"])
    # Only by the first run, which has the smallest step size: at a large one, a script may give up without a word.
    if (unscored := {pack: each for pack, each in of_loops if each.lacks_metric}) and not sweep.finished:
        first = session.scalar(select(func.min(PackRow.id)).where(PackRow.sweep_id == sweep.id))
        if first in unscored and sweep.state in ACTIVE_STATES:
            rounds.end(context, session, sweep, f"The first run gave no score.\n{storable(unscored[first].error)}")


def storable(text: str | None) -> str | None:
    """Output and errors may hold anything, and the database takes only text."""
    return text and text.replace("\0", "").encode(errors="replace").decode()


def _add_metrics(sweep: SweepRow, reported: list[str]) -> None:
    """Which metrics a function has shows only when it runs."""
    known = sweep.plan["metrics"]
    if new := [name for name in dict.fromkeys(reported) if name not in known][: max(0, MOST_METRICS - len(known))]:
        keys = LoopKeys.of(Plan.model_validate(sweep.plan).settings[0].problem.task)
        sweep.plan = sweep.plan | {"metrics": known | {name: is_higher_better(name, keys) for name in new}}
        sweep.revision += 1
