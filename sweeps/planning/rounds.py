"""Which runs to train next. The answer depends on the plan and on whole rounds of results, and on nothing else."""

from collections.abc import Iterable, Sequence

from ..analysis.scores import Scores, runs_by_method, score_methods, targets_of
from ..plan import Method, Plan
from ..problem import Options
from ..protocol import Run, Stage
from . import auto, search


def next_round(plan: Plan, runs: Sequence[Run]) -> list[Run]:
    """Given every run so far, all ended, the runs to add. None means that the sweep is complete."""
    by_method = runs_by_method(plan, runs)
    if plan.tuning and (wanted := _tuning_round(plan, by_method)):
        return wanted
    tuned = [_tuned_options(plan, each) for each in by_method]
    wanted = [
        run
        for index, method in enumerate(plan.methods)
        for run in _missing(plan, index, by_method[index], _curve_points(plan, method, by_method[index]), tuned[index])
    ]
    if wanted or not any(method.auto for method in plan.methods):
        return wanted
    scores = score_methods(plan, by_method, plan.view)
    targets = targets_of(plan, scores, plan.view)
    return [
        run
        for index, method in enumerate(plan.methods)
        if method.auto
        for run in _missing(
            plan, index, by_method[index], auto.next_points(scores[index], targets[index]), tuned[index]
        )
    ]


def _curve_points(plan: Plan, method: Method, runs: Sequence[Run]) -> list[float]:
    """The step sizes that every seed must have, so that added seeds catch up with a search's earlier rounds."""
    points = {*method.step_sizes, *(run.lr for run in runs if run.stage == "curve")}
    return sorted(points or auto.first_points(plan.problem_of(method)))


def _missing(
    plan: Plan, method: int, runs: Sequence[Run], points: Iterable[float], tuned: Options | None, stage: Stage = "curve"
) -> list[Run]:
    present = {(run.lr, run.seed) for run in runs if run.stage == stage}
    seeds = plan.tuning.seeds if plan.tuning and stage != "curve" else plan.seeds
    return [Run(method, lr, seed, stage, None, tuned) for lr in points for seed in seeds if (lr, seed) not in present]


def _tuned_options(plan: Plan, runs: Sequence[Run]) -> Options | None:
    """A curve that has begun keeps its options, even if a retried trial has since done better."""
    if not plan.tuning:
        return None
    begun = next((run for run in runs if run.stage == "curve"), None)
    return begun.tuned if begun else search.best_options(plan, runs)


def _tuning_round(plan: Plan, by_method: list[list[Run]]) -> list[Run]:
    wanted: list[Run] = []
    for index, (method, runs) in enumerate(zip(plan.methods, by_method, strict=True)):
        scouted = Scores.of([run for run in runs if run.stage == "scout"], plan, plan.view)
        points: list[float] = []
        if search.needs_scouting(method) and all(run.stage == "scout" for run in runs):
            points = auto.enclosing_points(scouted, None) if runs else auto.first_points(plan.problem_of(method))
        wanted += _missing(plan, index, runs, points, None, "scout") or search.next_trials(plan, index, runs, scouted)
    return wanted
