"""Every figure of the results document."""

import math
from collections.abc import Sequence
from itertools import accumulate

from ..models import definition_of
from ..plan import Method, Plan, Setting
from ..planning.widths import is_own_loop
from ..protocol import Run
from ..results import (
    ACTIVE_STATES,
    EDITION,
    MethodResult,
    OwnScoring,
    Reference,
    Results,
    SearchResult,
    SettingResult,
    State,
    TrialResult,
)
from ..view import View
from .flags import flags_of, settings_with_mixed_data
from .method_figures import figures_of, score_on_test
from .run_scores import choosable_metrics, metric_on_test, sign_of
from .scores import Scores, Targets, runs_by_method, score_methods, targets_of
from .summary import summary_of
from .ties import Width, is_wider, scores_better
from .transfer import transfer_of
from .trials import importance_of, trials_of
from .verdict import verdict


def analyse(sweep_id: str, state: State, plan: Plan, runs: Sequence[Run], view: View) -> Results:
    by_method, sign = runs_by_method(plan, runs), sign_of(plan, view)
    scores = score_methods(plan, by_method, view)
    targets = targets_of(plan, scores, view)
    methods = _methods(plan, by_method, scores, targets, settings_with_mixed_data(plan, runs))
    if plan.tuning:
        for method, result, its_runs in zip(plan.methods, methods, by_method, strict=True):
            result.options |= next((run.tuned or {} for run in its_runs if run.stage == "curve"), {})
            result.search = _search(plan, method, its_runs, scores[result.index].view, state)
    methods.sort(
        key=lambda each: (-(each.good_decades or 0), math.inf if each.best is None else scores[each.index].best)
    )
    leaders = {method.setting: each.leader for method, each in zip(plan.methods, targets, strict=True) if each.leader}
    results = Results(
        id=sweep_id,
        name=plan.name,
        state=state,
        failed=sum(method.failed for method in methods),
        metric=view.metric,
        test_metric=metric_on_test(plan, view),
        higher_is_better=sign < 0,
        metrics=choosable_metrics(plan),
        tolerance=view.tolerance,
        within=next((each.within for each in leaders.values() if each.view.within == view.within), view.within),
        given_target=view.target,
        aggregate=view.aggregate,
        seeds=len(plan.seeds),
        imported=plan.is_imported,
        notes=plan.settings[0].notes if plan.is_imported else [],
        settings=[_setting(plan, view, each, leaders.get(index)) for index, each in enumerate(plan.settings)],
        methods=methods,
        transfer=transfer_of(methods, scores),
        summary=summary_of(methods, scores, targets),
        edition=EDITION,
    )
    for index, ranking in enumerate(results.rankings):
        _mark_leads([each for each in ranking if each.best is not None], scores, targets)
        results.settings[index].verdict = str(verdict(results, [index]))
    whole = verdict(results, range(len(plan.settings)))
    results.verdict, (results.finding, results.cautions, results.advice) = str(whole), whole
    return results


def _methods(
    plan: Plan, by_method: list[list[Run]], scores: list[Scores], targets: list[Targets], mixed: set[int]
) -> list[MethodResult]:
    # Where `auto` happened to stop says nothing of a method, so its random tries cover what any method swept.
    ends = [float(each.decades[end]) for each in scores if each.has_points for end in (0, -1)]
    swept = (min(ends), max(ends)) if ends else None

    def result(index: int, method: Method, runs: list[Run], its: Scores, its_targets: Targets) -> MethodResult:
        test_metric, has_best = metric_on_test(plan, its.view), its.has_points and not its.all_diverged
        failed, problem = sum(run.status == "failed" for run in runs), plan.problem_of(method)
        return MethodResult(
            index=index,
            label=method.label,
            optimizer=method.optimizer,
            options=method.options,
            axes=method.axes,
            own_axes={name: at for name, at in method.axes.items() if name not in plan.settings[method.setting].axes},
            setting=method.setting,
            lr_schedule=None if plan.is_imported or is_own_loop(problem) else problem.lr_schedule.kind,
            **(figures_of(its, its_targets, swept if method.auto else None) if its.has_points else {}),
            test=score_on_test(its, runs, test_metric) if test_metric and has_best else None,
            flags=flags_of(
                its, its_targets, (its.complete or plan.is_imported) and not failed, method.setting in mixed
            ),
            failed=failed,
            gaps=its.gaps.tolist(),
            shares=its.measures.get("shares", {}),
        )

    return [
        result(index, *each) for index, each in enumerate(zip(plan.methods, by_method, scores, targets, strict=True))
    ]


def _setting(plan: Plan, view: View, setting: Setting, leader: Scores | None) -> SettingResult:
    is_network = not (plan.is_imported or definition_of(setting.problem.task.model).is_linear)
    result, own = SettingResult(axes=setting.axes, is_network=is_network), view.in_setting(setting.view)
    if any(each.view.keys() - view.overrides for each in plan.settings):
        result.scoring = OwnScoring(
            metric=own.metric,
            test_metric=metric_on_test(plan, own),
            higher_is_better=sign_of(plan, own) < 0,
            within=leader.within if leader else own.within,
        )
    if leader:
        result.scale_spread = leader.measures.get("scale_spread")
    if leader and leader.reference:
        result.reference = Reference(score=leader.sign * leader.reference[0], source=leader.reference[1])
    return result


def _mark_leads(ranking: list[MethodResult], scores: list[Scores], targets: list[Targets]) -> None:
    """For a setting's methods that have a best score."""
    if not ranking:
        return
    first, rivals = ranking[0], ranking[1:]
    leader = targets[first.index].leader or scores[first.index]
    for method in ranking:
        if scores[method.index] is leader or not scores_better(leader, scores[method.index]):
            method.leads.append("best")
    if not first.good_decades:
        return
    first.leads.append("good_decades")
    if rivals:
        widest = Width.of(scores[first.index], targets[first.index])
        for method in rivals:
            if not is_wider(widest, Width.of(scores[method.index], targets[method.index])):
                method.leads.append("good_decades")


def _search(plan: Plan, method: Method, runs: Sequence[Run], view: View, state: State) -> SearchResult:
    trials, sign = trials_of(plan, runs, view), sign_of(plan, view)
    best = min(trials, key=lambda trial: trial.score, default=None)
    return SearchResult(
        trials=[
            TrialResult(**trial._replace(score=sign * trial.score)._asdict(), best_so_far=sign * so_far)
            for trial, so_far in zip(trials, accumulate((trial.score for trial in trials), min), strict=True)
        ],
        best_options={"lr": best.lr, **best.options} if best else {},
        importance={} if state in ACTIVE_STATES else importance_of(method.space, trials),
    )
