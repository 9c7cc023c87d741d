"""The answer in words: what was found, what to beware of, and what to do. It reads only the results document."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import listing
from ..plan import describe_axes
from ..results import Contest, MethodResult, Results
from ..wording import counted, number
from .advice import advice_for_grid, advice_for_setting
from .cautions import cautions, names
from .transfer_verdict import transfer_verdict

MOST_SETTINGS_SPELLED_OUT = 2


class Verdict(NamedTuple):
    finding: str
    cautions: list[str]
    advice: str

    def __str__(self) -> str:
        return " ".join(filter(None, [self.finding, *self.cautions, self.advice]))


def verdict(results: Results, settings: Sequence[int]) -> Verdict:
    """Of one setting, or of all."""
    rankings = [results.rankings[index] for index in settings]
    results = results.as_for(each for ranking in rankings for each in ranking)
    findings = [_finding(results.as_for(ranking), ranking) for ranking in rankings]
    if len(set(findings)) == 1:
        found = findings[:1]
    elif len(findings) <= MOST_SETTINGS_SPELLED_OUT:
        found = [
            f"With {describe_axes(results.settings[index].axes)}: {finding[0].lower()}{finding[1:]}"
            for index, finding in zip(settings, findings, strict=True)
        ]
    else:
        found = [_tally(results, rankings)]
    if len(settings) == len(results.settings) and (transfer := transfer_verdict(results.transfer)):
        found.append(transfer)
    advice = advice_for_setting(results, rankings[0]) if len(rankings) == 1 else advice_for_grid(results)
    return Verdict(" ".join(found), cautions(results, settings), advice)


def _finding(results: Results, ranking: list[MethodResult]) -> str:
    measured = [each for each in ranking if each.curve]
    scored = [each for each in measured if each.best is not None]
    if not measured:
        return "There are no results" + (" yet." if not any(each.failed for each in ranking) else ".")
    if not scored:
        return "Every run diverged; try smaller step sizes."
    if all("no_progress" in each.flags for each in scored):
        return f"No method made progress on {results.metric} at any step size tried."
    best, widest = results.top_scorer(scored), scored[0]
    ties = _ties(results, best, scored, "best")
    text = f"On {results.metric}, {best.name_in_setting} has the best score ({number(best.best)}{ties})"
    if not best.good_ranges:
        reference = results.settings[best.setting].reference
        trivial = {"constant prediction": "a constant prediction", "baseline": "the baseline"}
        beaten = f"beat {trivial.get(reference.source if reference else '', 'the initial score')}"
        missed = f"{beaten}, so no step size is good" if results.given_target is None else "reached the target"
        text += f", but no method {missed}"
    elif all(len(each.curve) == 1 for each in scored):
        text += "; with one step size there is no range to measure"
    elif not widest.good_decades:
        text += ", but the target is met only at single step sizes"
    else:
        width = f"{'at least ' * widest.may_be_wider}{_decades(widest)} decades of step size"
        text += f" and {'' if widest is best else widest.name_in_setting + ' '}the widest good range"
        text += f" ({width}{_ties(results, widest, scored, 'good_decades')})"
    return "; ".join([text, *_stragglers(measured, best)]) + "."


def _decades(method: MethodResult) -> str:
    width = method.good_decades or 0.0
    return f"{width:.1f}" if width >= 1 else f"{width:.2f}"


def _ties(results: Results, winner: MethodResult, methods: list[MethodResult], contest: Contest) -> str:
    tied = [each for each in methods if each is not winner and contest in each.leads]
    return f", not separable from {names(tied)} with {counted(results.seeds, 'seed')}" if tied else ""


def _stragglers(measured: list[MethodResult], best: MethodResult) -> list[str]:
    missed = [each for each in measured if each.best is not None and not each.good_ranges and best.good_ranges]
    # Beyond an end of the sweep, or where its runs failed, a method may yet be good.
    unsure = [each for each in missed if each.gaps or ("edge" in each.flags and len(each.curve) > 1)]
    unsure_indexes = {each.index for each in unsure}
    groups = {
        "never reached the target": [each for each in missed if each.index not in unsure_indexes],
        "missed the target, but may reach it at step sizes that have no result": unsure,
        "diverged at every step size": [each for each in measured if each.best is None],
    }
    return [f"{names(methods)} {words}" for words, methods in groups.items() if methods]


def _contenders(ranking: list[MethodResult]) -> list[MethodResult]:
    """Those that may have the widest good range."""
    return [each for each in ranking if "good_decades" in each.leads or each.may_be_wider]


def _span(results: Results, row: list[MethodResult]) -> str:
    """A method with no rival wins nothing, so its widths are given."""
    known = sorted((each for each in row if each.curve), key=lambda each: each.good_decades or 0)
    widths = " to ".join(dict.fromkeys(_decades(each) for each in (known[0], known[-1])))
    at_least = ", or more where it meets an end of the sweep" * any(each.may_be_wider for each in known)
    return (
        f"On {results.metric}, over {len(known)} settings, "
        f"{row[0].name_in_setting} has a good range of {widths} decades of step size{at_least}."
    )


def _tally(results: Results, rankings: list[list[MethodResult]]) -> str:
    has_ranges = any(len(each.curve) > 1 for ranking in rankings for each in ranking)
    if has_ranges and all(len(ranking) == 1 for ranking in rankings):
        return _span(results, [ranking[0] for ranking in rankings])
    fields = [
        _contenders(ranking) if has_ranges else [each for each in ranking if "best" in each.leads]
        for ranking in rankings
    ]
    prize = "the widest good range" if has_ranges else "the best score"
    wins = Counter(field[0].name_in_setting for field in fields if len(field) == 1)
    tied, empty = [field for field in fields if len(field) > 1], sum(not field for field in fields)
    clauses = []
    if wins:
        clauses.append(f"{prize} belongs to {listing(f'{name} in {count}' for name, count in wins.most_common())}")
    if tied:
        rivals = names([each for field in tied for each in field])
        where = f"in {len(tied)}" if wins or empty else "in any"
        limits = counted(results.seeds, "seed") + " and these step sizes" * any(
            "good_decades" not in each.leads for field in tied for each in field if has_ranges
        )
        subject = "the leaders" if wins else f"the leaders for {prize}"
        clauses.append(f"{subject} ({rivals}) are not separable {where} with {limits}")
    if empty:
        clauses.append(f"no method has {'a good range' if has_ranges else 'a score'} in {empty if clauses else 'any'}")
    return f"On {results.metric}, over {len(rankings)} settings, {'; '.join(clauses)}."
