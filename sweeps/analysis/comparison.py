"""What changed from a baseline sweep to another. Both are measured at the baseline's targets."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, get_args

from ..comparisons import Answer, Comparison, MethodChange, Standing
from ..errors import InputError, listing
from ..plan import Method, Plan
from ..protocol import Run
from ..results import State
from ..view import View
from ..wording import counted, number, ranges
from .changes import Pair
from .differences import differences
from .intervals import FEWEST_SEEDS
from .method_figures import ranges_of
from .scores import Scores, Targets, runs_by_method, score_methods, targets_of

MOST_SPELLED_OUT = 3


class SweepRuns(NamedTuple):
    id: str
    plan: Plan
    runs: Sequence[Run]
    software: dict[str, str]
    state: State = "finished"


class _Side(NamedTuple):
    """One method in one sweep."""

    method: Method
    scores: Scores
    targets: Targets
    failed: int


def compare(baseline: SweepRuns, candidate: SweepRuns) -> Comparison:
    view = baseline.plan.view
    metrics = list(dict.fromkeys(view.in_setting(each.view).metric for each in baseline.plan.settings))
    for metric in sorted({*metrics} - candidate.plan.metrics.keys()):
        raise InputError("", f"the baseline is scored by {metric}, which the other sweep does not record")
    before, after = _sides(baseline, view), _sides(_scored_as(candidate, baseline.plan), view)
    if not before.keys() & after.keys():
        raise InputError("", "the two sweeps have no method in common; methods are matched by label and grid axes")
    unfinished = next((each for each in (candidate, baseline) if each.state not in ("finished", "failed")), None)
    doubt = unfinished and f"sweep {unfinished.id} is {unfinished.state}"
    same_seeds = baseline.plan.seeds == candidate.plan.seeds
    changes = [_change(before.get(title), after.get(title), same_seeds, doubt) for title in before | after]
    answer = min((change.answer for change in changes), key=get_args(Answer).index)
    return Comparison(
        baseline=baseline.id,
        candidate=candidate.id,
        metric=view.metric,
        regressed=answer == "worse",
        answer=answer,
        summary=_summary(changes, listing(metrics), min(len(each.plan.seeds) for each in (baseline, candidate))),
        methods=changes,
        differences=differences(baseline.plan, candidate.plan, (baseline.software, candidate.software)),
    )


def _scored_as(sweep: SweepRuns, baseline: Plan) -> SweepRuns:
    own = {repr(each.axes): each.view for each in baseline.settings}
    settings = [each.model_copy(update={"view": own.get(repr(each.axes), {})}) for each in sweep.plan.settings]
    return sweep._replace(plan=sweep.plan.model_copy(update={"settings": settings}))


def _sides(sweep: SweepRuns, view: View) -> dict[str, _Side]:
    by_method = runs_by_method(sweep.plan, sweep.runs)
    scores = score_methods(sweep.plan, by_method, view)
    failed = [sum(run.status == "failed" for run in runs) for runs in by_method]
    sides = map(_Side, sweep.plan.methods, scores, targets_of(sweep.plan, scores, view), failed)
    return {side.method.title: side for side in sides}


def _change(old: _Side | None, new: _Side | None, same_seeds: bool, unfinished: str | None) -> MethodChange:
    side = old or new
    assert side
    has_both = old and new and old.scores.has_points and new.scores.has_points
    pair = Pair(old.scores, new.scores, old.targets, same_seeds) if old and new and has_both else None
    target = pair.target if pair else side.targets.shared
    before, after = _standing(old, target), _standing(new, target)
    alarms, improvements, doubts = [], [], []
    if not new:
        alarms.append("it is missing")
    elif new.failed:
        alarms.append(f"{counted(new.failed, 'run')} failed" if new.scores.has_points else "every run failed")
    elif old and old.failed and not unfinished:
        improvements.append("its runs no longer fail")
    if unfinished:
        doubts.append(unfinished)
    elif pair:
        worse, better, unsure = _findings(pair, before, after)
        alarms, improvements, doubts = alarms + worse, improvements + better, unsure
    elif new and not new.failed:
        doubts.append(f"{'this sweep' if before.good_decades is not None else 'the baseline'} has no results for it")
    return MethodChange(
        title=side.method.title,
        label=side.method.label,
        target=side.scores.sign * target,
        at_own_target=bool(pair and pair.at_own_target),
        before=before,
        after=after,
        alarms=alarms,
        improvements=improvements,
        doubts=doubts,
        answer="worse" if alarms else "better" if improvements else "cannot tell" if doubts else "unchanged",
    )


def _findings(pair: Pair, before: Standing, after: Standing) -> tuple[list[str], list[str], list[str]]:
    """Alarms, improvements and doubts, in the very figures of the table's row."""
    if pair.old.all_diverged or pair.new.all_diverged:
        is_worse, is_better = not pair.old.all_diverged, not pair.new.all_diverged
        return ["every run diverged"] * is_worse, ["its runs no longer all diverge"] * is_better, []
    scores = f"from {number(before.best)} to {number(after.best)}"
    moved = f"the good range was {ranges(before.good_ranges)} and is now {ranges(after.good_ranges)}"
    if not pair.range_is_covered:
        doubts = ["its good range was not swept again in full"]
    else:
        doubts = ["the seeds' noise could hide a change"] * (not (pair.best.ruled_out and pair.range.ruled_out))
    return (
        [f"the best score worsened {scores}"] * pair.best.worse + [moved] * pair.range.worse,
        [f"the best score improved {scores}"] * pair.best.better + [moved] * pair.range.better,
        doubts + ["too few seeds to measure their noise"] * (not pair.can_rule_out and not doubts),
    )


def _standing(side: _Side | None, target: float) -> Standing:
    if not side or not side.scores.has_points:
        return Standing()
    scores = side.scores
    if scores.all_diverged:
        return Standing(good_decades=0.0)
    return Standing(best=scores.sign * scores.best, best_lr=scores.best_lr, **ranges_of(scores, target, target))


def _summary(changes: list[MethodChange], metric: str, seeds: int) -> str:
    groups = {answer: [each for each in changes if each.answer == answer] for answer in get_args(Answer)}
    if len(groups["unchanged"]) == len(changes):
        return f"Nothing changed enough to matter in {metric}: not a best score, and not a good range."
    by_doubt: dict[str, list[str]] = {}
    for change in groups["cannot tell"]:
        by_doubt.setdefault(change.doubts[0], []).append(change.title)
    sentences = [
        *_spelled_out("Worse", groups["worse"], lambda change: [*change.alarms, *change.improvements]),
        *_spelled_out("Better", groups["better"], lambda change: change.improvements),
        *(f"Cannot tell for {listing(titles, 4)}: {doubt}." for doubt, titles in by_doubt.items()),
        *[f"Unchanged: {listing((each.title for each in groups['unchanged']), 4)}."] * bool(groups["unchanged"]),
    ]
    if seeds < FEWEST_SEEDS and (groups["worse"] or groups["better"]):
        sentences.append(f"With {counted(seeds, 'seed')}, a change in a figure may be luck.")
    return " ".join(sentences)


def _spelled_out(word: str, changes: list[MethodChange], reasons: Callable[[MethodChange], list[str]]) -> list[str]:
    sentences = [f"{word} for {each.title}: {'; '.join(reasons(each))}." for each in changes[:MOST_SPELLED_OUT]]
    others = [each.title for each in changes[MOST_SPELLED_OUT:]]
    return sentences + [f"Also {word.lower()}: {listing(others)}."] * bool(others)
