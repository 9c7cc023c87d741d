from collections import Counter

import numpy as np
import pytest
from curves import noisy, sweep_for, valley

from stepsweep.sweeps.analysis.comparison import compare
from stepsweep.sweeps.change_tables import change_cells
from stepsweep.sweeps.comparisons import Comparison
from stepsweep.sweeps.errors import InputError

GRID = np.arange(-4, 4.1, 0.5)
USUAL = valley(0.2, 0.1)


def compared(new, old=USUAL, decades=GRID, seeds=3, **options):
    sweeps = (
        sweep_for({"a": old}, GRID, seeds=seeds, **options),
        sweep_for({"a": new}, decades, seeds=seeds, **options),
    )
    return compare(*sweeps)


@pytest.mark.parametrize(
    ("new", "answer", "words"),
    [
        (USUAL, "unchanged", "Nothing changed"),
        (valley(0.21, 0.1, at=0.2), "unchanged", "Nothing changed"),
        (valley(0.2, 0.1, at=1), "worse", "Worse for a: the good range was 0.16 to 6.3 and is now 1.6 to 63."),
        (valley(0.2, 0.1, at=-1), "worse", "is now 0.016 to 0.63."),
        (valley(0.2, 0.4), "worse", "is now 0.63 to 1.6."),
        (valley(0.36, 0.1), "worse", "the best score worsened from 0.2 to 0.36"),
        (valley(0.1, 0.1), "better", "Better for a: the best score improved from 0.2 to 0.1"),
        (valley(0.2, 0.05), "better", "is now 0.025 to 40."),
        (lambda x, seed: None, "worse", "every run diverged"),
        (lambda x, seed: "failed", "worse", "every run failed"),
        (lambda x, seed: "failed" if (x, seed) == (4, 0) else USUAL(x, seed), "worse", "1 run failed"),
        (lambda x, seed: USUAL(x, seed) + 0.15 * (seed - 1), "cannot tell", "noise could hide a change"),
    ],
)
def test_each_kind_of_change(new, answer, words):
    comparison = compared(new)
    assert (comparison.answer, comparison.regressed) == (answer, answer == "worse")
    assert words in comparison.summary


def test_a_shallow_valley_that_moves_or_narrows_is_flagged():
    assert [compared(new, valley(0.2, 0.03)).answer for new in (valley(0.2, 0.03, 1), valley(0.2, 0.05))] == [
        "worse"
    ] * 2


def test_error_rates_at_three_seeds():
    answers = {name: Counter() for name in ("same", "shifted", "worse")}
    for draw in range(50):
        old = noisy(USUAL, 0.015, f"old {draw}")
        for name, new in (("same", USUAL), ("shifted", valley(0.2, 0.1, (-1) ** draw)), ("worse", valley(0.36, 0.1))):
            answers[name][compared(noisy(new, 0.015, draw), old).answer] += 1
    assert answers["same"]["worse"] + answers["same"]["better"] <= 1
    assert answers["same"]["unchanged"] >= 35
    assert min(answers["shifted"]["worse"], answers["worse"]["worse"]) >= 48
    assert answers["shifted"]["unchanged"] == answers["worse"]["unchanged"] == 0


def test_a_higher_score_is_better_where_the_metric_says_so():
    def accuracy(top):
        return lambda x, seed: top - 0.1 * abs(x)

    assert compared(accuracy(2), accuracy(3), higher=True).answer == "worse"
    assert compared(accuracy(3), accuracy(2), higher=True).answer == "better"


def test_within_sets_how_small_a_change_matters():
    old, new = valley(0.5, 0.005), valley(0.51, 0.005)
    assert [compared(new, old, **view).answer for view in ({}, {"within": 0.01})] == ["unchanged", "worse"]


def test_what_was_not_measured_is_never_called_unchanged():
    assert "not swept again" in compared(USUAL, decades=GRID[GRID >= 0]).summary
    assert compared(valley(0.21, 0.1), seeds=1).answer == "cannot tell"
    assert compared(USUAL, seeds=1).answer == "unchanged"
    assert "may be luck" in compared(valley(0.4, 0.1), seeds=1).summary
    sweep = sweep_for({"a": USUAL}, GRID, seeds=3)
    assert compare(sweep, sweep._replace(state="cancelled")).summary == "Cannot tell for a: sweep id is cancelled."


def test_methods_that_come_and_go():
    def sweep(*labels):
        return sweep_for(dict.fromkeys(labels, USUAL), GRID, seeds=3)

    assert compare(sweep("a", "b"), sweep("a", "c")).summary == (
        "Worse for b: it is missing. Cannot tell for c: the baseline has no results for it. Unchanged: a."
    )
    with pytest.raises(InputError, match="no method in common"):
        compare(sweep("a"), sweep("b"))


def test_a_method_behind_the_leader_is_followed_at_its_own_target_in_words_and_in_its_row():
    old, new = (sweep_for({"a": USUAL, "b": valley(0.6, 0.1, at)}, GRID, seeds=3) for at in (0, 2))
    change = compare(old, new).methods[1]
    assert change.alarms == ["the good range was 0.4 to 2.5 and is now 40 to 250"]
    assert change_cells(change)[3:] == ["0.4 to 2.5 → 40 to 250", "0.64 (own)"]


def test_a_comparison_stored_with_two_answers_claims_no_all_clear():
    standing = {"best": 1, "best_lr": 1, "good_decades": 1, "good_range": [1, 10]}
    method = {"title": "a", "label": "a", "before": standing, "after": standing, "alarms": []}
    names = dict.fromkeys(["baseline", "candidate", "metric", "summary"], "")
    stored = Comparison(**names, regressed=False, methods=[method], differences=[])
    assert (stored.answer, stored.methods[0].after.good_ranges) == ("cannot tell", [(1, 10)])
