"""How right the answers are: `lr: auto`, the intervals, alarms, ties and the recommended step size.

python -m benchmarks.quality [auto] [intervals] [decisions]
"""

import math
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

from stepsweep.service.sweeps.actions import get
from stepsweep.service.sweeps.scoring import sweep_runs
from stepsweep.sweeps.analysis.figures import analyse

from .bench import Bench
from .decisions import Pool, Tally, count_alarms, count_false_leads, count_recommendations

METHODS = ["kate", "adagrad", "adam", "rmsprop", "sgd"]
REAL = {name: {"model": "logistic", "data": name} for name in ("heart", "australian", "splice", "breast_cancer")}
TASKS = REAL | {
    "diabetes": {"model": "linear", "data": "diabetes"},
    "a9a": {"model": "logistic", "data": "a9a"},
    "digits, MLP": {"model": "mlp", "data": "digits", "validation": 0.2},
}


def auto_against_grid(bench: Bench) -> None:
    print(
        "| Task | Runs, of the grid's | `good_decades`: median, worst | `best_lr`: median, worst |\n|---|---|---|---|"
    )
    for name, task in TASKS.items():
        common = {"task": task, "reuse": False, "steps": 500 if task["model"] == "mlp" else 5000}
        auto = sorted(bench.direct.results(**common, optimizers=METHODS).methods, key=lambda each: each.index)
        centres = [round(math.log10(each.best_lr)) for each in auto]
        grids = [
            {"name": each, "lr": {"min": 10.0 ** (at - 6), "max": 10.0 ** (at + 6), "points": 97}}
            for each, at in zip(METHODS, centres, strict=True)
        ]
        grid = sorted(bench.direct.results(**common, optimizers=grids).methods, key=lambda each: each.index)
        assert not any("edge" in each.flags for each in grid)
        widths = [abs(one.good_decades - other.good_decades) for one, other in zip(auto, grid, strict=True)]
        places = [abs(math.log10(one.best_lr / other.best_lr)) for one, other in zip(auto, grid, strict=True)]
        errors = " | ".join(f"{statistics.median(each):.2f}, {max(each):.2f}" for each in (widths, places))
        print(f"| {name} | {sum(len(each.curve) for each in auto) / (97 * len(METHODS)):.0%} | {errors} |", flush=True)


def coverage(bench: Bench, seeds: int = 400, group: int = 5) -> None:
    """The truth is what all the seeds give; each group of five gives one interval."""
    shares = {}
    for name, task in REAL.items():
        truth = bench.direct.results(
            task=task, optimizers=METHODS, lr={"min": 1e-8, "max": 1e3, "points": 45}, seeds=seeds
        )
        with bench.direct.context.database.read() as session:
            _, plan, runs, *_ = sweep_runs(session, get(session, truth.id))
        intervals: dict[str, list[tuple[float, float]]] = {method: [] for method in METHODS}
        for first in range(0, seeds, group):
            few = plan.model_copy(update={"seeds": list(range(first, first + group))})
            for method in analyse(
                "", "finished", few, [run for run in runs if run.seed in few.seeds], plan.view
            ).methods:
                intervals[method.label].append(method.intervals.good_decades)
        # A method that never reaches the target is covered trivially, and would flatter the mean.
        for method in (each for each in truth.methods if each.good_decades):
            shares[f"{method.label} on {name}"] = statistics.mean(
                low <= method.good_decades <= high for low, high in intervals[method.label]
            )
    worst = min(shares, key=shares.__getitem__)
    print(f"\nCoverage of good_decades in {len(shares)} cases: mean {statistics.mean(shares.values()):.1%},", end=" ")
    print(f"worst {shares[worst]:.1%} ({worst})")


def decisions(bench: Bench) -> None:
    tasks = {name: task for name, task in TASKS.items() if name != "a9a"}
    # Its 54 validation rows make one seed's best score vary by a fifth of the gain.
    tasks["heart, validated"] = REAL["heart"] | {"validation": 0.2}
    tallies: dict[str, Tally] = {}
    for name, task in tasks.items():
        is_network, tally = task["model"] == "mlp", tallies.setdefault(name, Tally(Counter))
        spec = {"task": task, "optimizers": METHODS, "steps": 300 if is_network else 5000}
        pool = Pool(bench.direct, spec, (-5, 1), 30) if is_network else Pool(bench.direct, spec, (-9, 8), 60)
        count_alarms(pool, tally, draws=150)
        count_false_leads(pool, tally, draws=60)
        count_recommendations(pool, tally, draws=30, seeds=3 if is_network else 5)
    print(f"\n| | All | {' | '.join(tallies)} |\n{'|---' * (len(tallies) + 2)}|")
    for question in tally:
        each = [counts[question] for counts in tallies.values()]
        shares = (f"{counts[True] / counts.total():.1%}" for counts in (sum(each, Counter()), *each))
        print(f"| {question} | {' | '.join(shares)} |")


MEASUREMENTS = {"auto": auto_against_grid, "intervals": coverage, "decisions": decisions}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for chosen in sys.argv[1:] or MEASUREMENTS:
            MEASUREMENTS[chosen](Bench(Path(folder), repeats=1))
