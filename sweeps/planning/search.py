"""Tuning with Optuna. The study is rebuilt from the stored runs for each round, so a restart loses nothing."""

from collections.abc import Sequence

from ..analysis.scores import Scores
from ..analysis.trials import study_of, trials_of
from ..plan import Method, Plan
from ..problem import Options
from ..protocol import Run
from ..spec.sweep import SearchRange

TRIALS_PER_ROUND = 8
MOST_ROUNDS = 25
DECADES_AROUND_SCOUTED_BEST = 2.5


def needs_scouting(method: Method) -> bool:
    return "lr" not in method.space and not method.step_sizes


def best_options(plan: Plan, runs: Sequence[Run]) -> Options:
    trials = trials_of(plan, runs, plan.view)
    return min(trials, key=lambda trial: trial.score).options if trials else {}


def next_trials(plan: Plan, index: int, runs: Sequence[Run], scouted: Scores) -> list[Run]:
    assert plan.tuning
    method = plan.methods[index]
    asked = len({run.trial for run in runs if run.stage == "trial"})
    count = min(plan.tuning.trials - asked, max(TRIALS_PER_ROUND, plan.tuning.trials // MOST_ROUNDS))
    if count <= 0:
        return []
    space = {"lr": _step_size_range(method, scouted), **method.space}
    study, distributions = study_of(space, trials_of(plan, runs, plan.view), seed=asked)
    wanted: list[Run] = []
    for number in range(asked, asked + count):
        drawn = study.ask(distributions).params
        tuned = {name: each[drawn[name]] if isinstance(each, list) else drawn[name] for name, each in space.items()}
        lr = float(tuned.pop("lr"))
        wanted += [Run(index, lr, seed, "trial", number, tuned) for seed in plan.tuning.seeds]
    return wanted


def _step_size_range(method: Method, scouted: Scores) -> SearchRange:
    if method.step_sizes:
        low, high = method.step_sizes[0], method.step_sizes[-1]
    else:
        centre, reach = scouted.best_lr if scouted.has_points else 1e-2, 10**DECADES_AROUND_SCOUTED_BEST
        low, high = centre / reach, centre * reach
    return SearchRange.model_construct(min=low, max=high, log=True)
