"""How often alarms, ties and recommendations are right, on sweeps drawn from many real runs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from stepsweep.service.sweeps.actions import get
from stepsweep.service.sweeps.scoring import sweep_runs
from stepsweep.sweeps.analysis.comparison import SweepRuns, compare
from stepsweep.sweeps.analysis.figures import analyse
from stepsweep.sweeps.protocol import Run
from stepsweep.sweeps.results import Results

from .direct import Direct

POINTS_PER_DECADE = 2
# The thresholds were set on seeds below this one.
FIRST_SEED = 100
Tally = defaultdict[str, Counter[bool]]


class Pool:
    """Real runs of many seeds, a decade beyond the swept range on each side."""

    def __init__(self, direct: Direct, spec: dict[str, Any], decades: tuple[int, int], seeds: int) -> None:
        low, high = decades[0] - 1, decades[1] + 1
        lr = {"min": 10.0**low, "max": 10.0**high, "points": POINTS_PER_DECADE * (high - low) + 1}
        self.direct, self.spec, self.random = direct, spec, np.random.default_rng(0)
        self.whole = direct.results(**spec, lr=lr, seeds=list(range(FIRST_SEED, FIRST_SEED + seeds)))
        with direct.context.database.read() as session:
            _, self.plan, runs, *_ = sweep_runs(session, get(session, self.whole.id))
        self.runs = {(run.method, run.lr, run.seed): run for run in runs}
        self.lrs = self.plan.methods[0].step_sizes

    def draws(self, count: int, seeds: int) -> Iterator[list[list[int]]]:
        """Two sets of seeds with none in common."""
        for _ in range(count):
            yield self.random.permutation(self.plan.seeds)[: 2 * seeds].reshape(2, seeds).tolist()

    def curve(self, method: int, seeds: Sequence[int], shift: int = 0) -> list[Run]:
        """With `shift`, each step size gives what the one that many decades lower gave."""
        return [
            self.runs[method, self.lrs[at - shift * POINTS_PER_DECADE], seed]._replace(lr=self.lrs[at])
            for at in range(POINTS_PER_DECADE, len(self.lrs) - POINTS_PER_DECADE)
            for seed in seeds
        ]

    def sweep(self, seeds: list[int], shift: int = 0) -> SweepRuns:
        runs = [run for method in range(len(self.plan.methods)) for run in self.curve(method, seeds, shift)]
        return SweepRuns("", self.plan.model_copy(update={"seeds": seeds}), runs, {})

    def worsened(self, sweep: SweepRuns) -> SweepRuns:
        """Every run loses a fifth of its gain over a trivial model."""
        metric, reference = self.whole.metric, self.whole.settings[0].reference.score

        def worse(run: Run) -> Run:
            final = run.measures["final"].get(metric)
            if final is None or final >= reference:
                return run
            return run._replace(measures=run.measures | {"final": {metric: final + (reference - final) / 5}})

        return sweep._replace(runs=list(map(worse, sweep.runs)))


def _results(sweep: SweepRuns) -> Results:
    return analyse("", "finished", sweep.plan, sweep.runs, sweep.plan.view)


def count_alarms(pool: Pool, tally: Tally, draws: int) -> None:
    """A real change counts once for each method, and a false alarm once for the whole sweep."""
    for at, (old, fresh) in enumerate(pool.draws(draws, 3)):
        baseline, again, shift = pool.sweep(old), pool.sweep(fresh), (-1) ** at
        answer = compare(baseline, again).answer
        tally["Only the seeds differ: `worse`"][answer == "worse"] += 1
        for other in ("better", "unchanged"):
            tally[f"… `{other}`"][answer == other] += 1
        changed = {
            "Shift flagged, same seeds": pool.sweep(old, shift),
            "Shift flagged, new seeds": pool.sweep(fresh, shift),
            "Worse score flagged, same seeds": pool.worsened(baseline),
            "Worse score flagged, new seeds": pool.worsened(again),
        }
        answers = {name: [each.answer for each in compare(baseline, new).methods] for name, new in changed.items()}
        for name, given in answers.items():
            tally[name].update(answer == "worse" for answer in given)
        tally["Real change called unchanged"].update(
            each == "unchanged" for given in answers.values() for each in given
        )


def count_false_leads(pool: Pool, tally: Tally, draws: int) -> None:
    """The copy has other seeds, under the first's numbers."""
    for old, fresh in pool.draws(draws, 3):
        for index, method in enumerate(pool.plan.methods):
            copy = [run._replace(method=1, seed=old[fresh.index(run.seed)]) for run in pool.curve(index, fresh)]
            runs = [run._replace(method=0) for run in pool.curve(index, old)] + copy
            methods = [method, method.model_copy(update={"label": "copy"})]
            plan = pool.plan.model_copy(update={"seeds": old, "methods": methods})
            first, second = _results(SweepRuns("", plan, runs, {})).methods
            tally["Copies called different"][first.leads != second.leads] += 1


def count_recommendations(pool: Pool, tally: Tally, draws: int, seeds: int) -> None:
    """Each recommended step size is really trained, and held to the target of the sweep that recommended it."""
    for old, fresh in pool.draws(draws, seeds):
        good = [each for each in _results(pool.sweep(old)).methods if each.good_ranges]
        methods = [{"name": each.label, "lr": each.recommended_lr} for each in good]
        tried = pool.direct.results(**pool.spec | {"optimizers": methods}, seeds=fresh)
        scores = {each.label: each.curve[0].score for each in tried.methods}
        for each in good:
            tally["Recommendation holds"][scores[each.label] <= each.target] += 1
        tally["… for the method advised"][scores[good[0].label] <= good[0].target] += 1
