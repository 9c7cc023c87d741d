"""How each past run ended. One that did not reach its end is left out, whatever it last reported."""

from collections import Counter, defaultdict
from typing import Literal, NamedTuple

from ..errors import listing
from ..wording import counted
from .columns import Columns, text_of
from .past_runs import PastRun, by_curve

Kind = Literal["finished", "diverged", "failed", "stopped", "unknown"]

# A failure may have been a NaN, as Optuna records one. Any other state, such as pruned, says nothing of the run.
_STATES: dict[Kind, tuple[str, ...]] = {
    "finished": ("finished", "complete", "completed", "terminated", "success", "succeeded", "done", "ok"),
    "diverged": ("diverged", "nan"),
    "failed": ("failed", "fail", "error", "errored", "crashed"),
}
_KINDS = {state: kind for kind, states in _STATES.items() for state in states}
# Ray Tune's table has no state. A trial that crashed or was stopped shows only by its count of reports.
_TUNES_PROGRESS = "training_iteration"
_LARGEST_SCORE = 1e300


class Ending(NamedTuple):
    kind: Kind
    evidence: str


def judge(runs: list[PastRun], columns: Columns, sign: float, empty_diverged: bool, notes: list[str]) -> None:
    """Sets each run's status."""
    known = _by_state(columns) or _by_progress(runs, columns)
    endings = {run.row: known.get(run.row, Ending("unknown", "no score")) for run in runs}
    for run in runs:
        kind, evidence = endings[run.row]
        is_nan = empty_diverged and kind != "stopped" if run.score is None else not abs(run.score) < _LARGEST_SCORE
        if is_nan or kind == "diverged":
            run.status = "diverged"
        elif kind in ("failed", "stopped") or run.score is None:
            run.status, run.why_failed = "failed", "no score" if kind == "finished" else evidence
    # pandas writes NaN as an empty cell, so most exports do.
    empty = [run for curve in by_curve(runs) for run in _empty_above_best(curve, sign)]
    if diverged := [run for run in empty if endings[run.row].kind == "finished"]:
        notes.append(
            f"Counted as diverged: {counted(len(diverged), 'run')} that ended with no score above the best step size."
        )
    for run in diverged:
        run.status, run.why_failed = "diverged", None
    if failures := Counter(run.why_failed for run in runs if run.why_failed):
        causes = listing(f"{counted(n, 'run')} with {why}" for why, n in failures.items())
        notes.append(f"Left out as failed: {causes}.")
    if doubtful := sum(endings[run.row].kind in ("failed", "unknown") for run in empty):
        notes.append(
            f"Of these, {doubtful:,} with no score above the best step size may have reached NaN; "
            "--empty-diverged counts runs with no score as diverged."
        )


def _empty_above_best(curve: list[PastRun], sign: float) -> list[PastRun]:
    scored = [(sign * run.score, run.lr) for run in curve if run.status == "finished" and run.score is not None]
    _, best_lr = min(scored, default=(0, float("inf")))
    return [run for run in curve if run.status == "failed" and run.score is None and run.lr > best_lr]


def _by_state(columns: Columns) -> dict[int, Ending]:
    for name in (name for name in columns.cells if name.lower() in ("state", "status")):
        cells = enumerate(columns.cells[name])
        states = {row: text_of(cell).lower().removeprefix("trialstate.") for row, cell in cells if cell is not None}
        if _KINDS.keys() & states.values():
            return {row: Ending(_KINDS.get(each, "stopped"), f"the state {each!r:.40}") for row, each in states.items()}
    return {}


def _by_progress(runs: list[PastRun], columns: Columns) -> dict[int, Ending]:
    if _TUNES_PROGRESS not in columns.cells:
        return {}
    reports = [each or 0 for each in columns.numbers(_TUNES_PROGRESS, "")]
    most: defaultdict[tuple[object, ...], float] = defaultdict(float)
    for run in runs:
        most[run.label, run.axes, run.choices] = max(most[run.label, run.axes, run.choices], reports[run.row])
    cut_short = Ending("failed", f"a lower {_TUNES_PROGRESS} than the others")
    return {
        run.row: cut_short if reports[run.row] < most[run.label, run.axes, run.choices] else Ending("finished", "")
        for run in runs
    }
