"""A search's trials: their scores, and the Optuna study that they make."""

import math
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..plan import Plan
from ..problem import Options
from ..protocol import Run
from ..spec.sweep import Dimension, SearchRange
from ..view import View
from .run_scores import aggregate, capped_score, sign_of, view_on, worst_score

if TYPE_CHECKING:
    import optuna

FEWEST_TRIALS_FOR_IMPORTANCE = 10


class Trial(NamedTuple):
    number: int
    lr: float
    options: Options
    score: float
    diverged: bool


def trials_of(plan: Plan, runs: Sequence[Run], view: View) -> list[Trial]:
    """One method's trials that have a result, in order. A diverged seed scores its initial value, as everywhere."""
    by_number: defaultdict[int, list[tuple[Run, float]]] = defaultdict(list)
    view = view_on(plan, view, runs)
    sign = sign_of(plan, view)
    worst = worst_score(runs, view.metric, sign)
    for run in runs:
        if run.trial is not None and not math.isnan(score := capped_score(run, view.metric, sign, worst)):
            by_number[run.trial].append((run, score))
    return [
        Trial(
            number,
            seeds[0][0].lr,
            seeds[0][0].tuned or {},
            float(aggregate(np.array([score for _, score in sorted(seeds, key=lambda each: each[0].seed)]), view)),
            any(run.status == "diverged" for run, _ in seeds),
        )
        for number, seeds in sorted(by_number.items())
    ]


def study_of(
    space: Mapping[str, Dimension], trials: Sequence[Trial], seed: int
) -> tuple["optuna.Study", dict[str, Any]]:
    """The study and its distributions. A list of choices is sampled by position, since a choice may be any value."""
    import optuna  # Slow to import, and most sweeps have no search.

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    distributions: dict[str, Any] = {
        name: optuna.distributions.FloatDistribution(each.min, each.max, log=each.is_log)
        if isinstance(each, SearchRange)
        else optuna.distributions.CategoricalDistribution(range(len(each)))
        for name, each in space.items()
    }
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        # The liar keeps the trials of one round from crowding onto one point.
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=8, multivariate=True, constant_liar=True)
    study = optuna.create_study(sampler=sampler)
    for trial in trials:
        values: dict[str, Any] = {"lr": trial.lr, **trial.options}
        params = {
            name: each.index(values[name]) if isinstance(each, list) else values[name] for name, each in space.items()
        }
        study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=trial.score))
    return study, distributions


def importance_of(space: Mapping[str, Dimension], trials: Sequence[Trial]) -> dict[str, float]:
    """Each option's share of the variance in score (fANOVA), or nothing while the trials cannot tell."""
    import optuna

    lrs = [trial.lr for trial in trials]
    if len(trials) < FEWEST_TRIALS_FOR_IMPORTANCE or len({trial.score for trial in trials}) == 1:
        return {}
    space = {"lr": SearchRange.model_construct(min=min(lrs), max=max(lrs), log=True), **space}
    # Ranks, so that the cliff down from diverged trials does not drown what separates the good ones.
    order = sorted(trial.score for trial in trials)
    study, _ = study_of(space, [trial._replace(score=float(order.index(trial.score))) for trial in trials], seed=0)
    evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=16, max_depth=6, seed=0)
    shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return {name: float(share) for name, share in shares.items()}
