"""From the columns of a table to a plan and its runs."""

import re
from pathlib import PurePath
from typing import NamedTuple, cast

from ..analysis.scores import WITHIN_IF_NO_REFERENCE
from ..errors import InputError, listing
from ..models.imported import imported_problem
from ..models.loop import OWN_COLUMNS
from ..plan import EDITION, Method, Plan, Setting
from ..planning.resolve import MAX_METHODS
from ..problem import Options
from ..protocol import Measures, Run
from ..spec.sweep import Spec
from ..view import View
from ..wording import counted
from . import endings, repeats, step_sizes
from .columns import Columns, bare, text_of
from .past_runs import PastRun, Roles, Value, by_curve, past_runs
from .request import ImportRequest

# The analysis keeps a score for each point and seed, whether or not it was run.
MAX_POINTS_TIMES_SEEDS = 5_000_000
_GAINS = r"acc|accuracy|f1|auc|auroc|bleu|rouge\w*|reward|return|precision|recall|m?iou|map|psnr|r2|top\d"


class ImportedSweep(NamedTuple):
    plan: Plan
    runs: list[Run]
    errors: list[str | None]
    """For each run, why it counts as failed."""


def assemble(columns: Columns, request: ImportRequest, file_notes: list[str]) -> ImportedSweep:
    roles, notes = Roles.of(request, columns), [f"{note[0].upper()}{note[1:]}." for note in file_notes]
    sign, runs = _sign(request, roles.metric), past_runs(columns, roles, notes)
    if (count := len(by_curve(runs))) > MAX_METHODS:
        raise InputError("axes", f"with the methods they make {count:,} combinations; the limit is {MAX_METHODS:,}")
    endings.judge(runs, columns, sign, request.empty_diverged, notes)
    _check_scores(runs, request, sign, notes)
    is_pooled = step_sizes.gather(runs, notes)
    points = repeats.points_of(runs)
    repeats.check_alike(points, columns, roles, request.average, notes)
    if roles.best_over:
        points = [repeats.best_choice(point, sign) for point in points]
        kept = f"{sum(map(len, points)):,} of {counted(len(runs), 'run')}"
        notes.append(f"Each step size has its best {listing(map(bare, roles.best_over))}, which keeps {kept}.")
    points = repeats.as_seeds(points, bool(roles.seed) and not is_pooled, notes)
    if len(points) * max(map(len, points)) > MAX_POINTS_TIMES_SEEDS:
        raise InputError("", f"one step size has {max(map(len, points)):,} runs, too many among so many step sizes")
    curves = sorted(by_curve([run for point in points for run in point]), key=lambda curve: _order(curve[0].axes))
    summary = f"{counted(columns.rows, 'row')} imported from {request.filename}"
    names = _names([roles.metric, *roles.axes, *roles.best_over])
    plan = _plan(curves, roles, names, request, summary, notes)
    placed = [(index, run) for index, curve in enumerate(curves) for run in sorted(curve, key=lambda run: run.lr)]
    return ImportedSweep(
        plan,
        [_run(index, run, names, roles, request, is_pooled) for index, run in placed],
        [run.why_failed and f"Row {run.row + 1} of {request.filename} has {run.why_failed}." for _, run in placed],
    )


def _sign(request: ImportRequest, metric: str) -> float:
    words = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", bare(metric)).lower()
    is_gain = re.search(rf"(^|[^a-z])({_GAINS})($|[^a-z])", words) and not re.search("loss|err", words)
    if is_gain and request.higher_is_better is None:
        advice = "give --higher-is-better or --lower-is-better"
        raise InputError("higher_is_better", f"{metric!r} is named like a score to raise; {advice}")
    return -1.0 if request.higher_is_better else 1.0


def _check_scores(runs: list[PastRun], request: ImportRequest, sign: float, notes: list[str]) -> None:
    scores = [sign * (run.score or 0) for run in runs if run.status == "finished"]
    if not scores:
        raise InputError("metric", " ".join([f"no finished run has a finite {request.metric!r}.", *notes]))
    if request.initial is not None and min(scores) >= sign * request.initial:
        side = "above" if sign < 0 else "below"
        raise InputError("initial", f"no score is {side} {request.initial:g}; check it, and which way is better")


def _order(axes: tuple[Value, ...]) -> list[tuple[bool, Value]]:
    return [(isinstance(value, str), value) for value in axes]


def _names(columns: list[str]) -> dict[str, str]:
    """Without the tracker's prefix, unless that is what tells two apart."""
    short = [bare(column) for column in columns]
    names = (text_of(name if short.count(name) == 1 else column) for name, column in zip(short, columns, strict=True))
    return {
        column: f"column.{name}" if name in OWN_COLUMNS else name for column, name in zip(columns, names, strict=True)
    }


def _plan(
    curves: list[list[PastRun]],
    roles: Roles,
    names: dict[str, str],
    request: ImportRequest,
    summary: str,
    notes: list[str],
) -> Plan:
    settings: dict[str, tuple[int, Options]] = {}
    methods = []
    for curve in curves:
        axes: Options = {names[column]: value for column, value in zip(roles.axes, curve[0].axes, strict=True)}
        # As in a spec, an optimizer's option leaves the problem, and so the target, as it is.
        of_problem = {name: value for name, value in axes.items() if not name.startswith("optimizer.")}
        setting, _ = settings.setdefault(repr(of_problem), (len(settings), of_problem))
        methods.append(
            Method(
                label=curve[0].label,
                optimizer="imported",
                packs=False,
                options={names[column]: "best" for column in roles.best_over},
                axes=axes,
                setting=setting,
                step_sizes=sorted({run.lr for run in curve}),
                auto=False,
            )
        )
    within = WITHIN_IF_NO_REFERENCE if request.within is None and request.initial is None else request.within
    tolerance, problem = Spec.model_fields["tolerance"].default, imported_problem()
    return Plan(
        name=request.name or PurePath(request.filename).stem,
        settings=[
            Setting(problem=problem, axes=axes, data=[], summary=summary, notes=[] if index else notes)
            for index, axes in settings.values()
        ],
        methods=methods,
        seeds=sorted({cast(int, run.seed) for curve in curves for run in curve}),
        metrics={names[roles.metric]: bool(request.higher_is_better)},
        view=View(metric=names[roles.metric], tolerance=tolerance, target=None, aggregate="mean", within=within),
        tuning=None,
        resources=None,
        reuse=False,
        plugins=None,
        edition=EDITION,
    )


def _run(
    method: int, run: PastRun, names: dict[str, str], roles: Roles, request: ImportRequest, is_pooled: bool
) -> Run:
    metric = names[roles.metric]
    measures = Measures(
        initial={} if request.initial is None else {metric: request.initial},
        final={metric: run.score if run.status == "finished" else None},
        constant={},
    )
    tuned: Options = {names[column]: value for column, value in zip(roles.best_over, run.choices, strict=True)}
    if is_pooled:
        tuned["exact_lr"] = run.exact_lr
    return Run(
        method,
        run.lr,
        cast(int, run.seed),
        tuned=tuned or None,
        status=run.status,
        measures=None if run.status == "failed" else measures,
    )
