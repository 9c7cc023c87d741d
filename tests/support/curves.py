"""Sweeps whose results follow a formula, with no training."""

import math
import random

from stepsweep.sweeps.analysis.comparison import SweepRuns
from stepsweep.sweeps.analysis.figures import analyse
from stepsweep.sweeps.plan import Method, Plan, Setting
from stepsweep.sweeps.planning.rounds import next_round
from stepsweep.sweeps.problem import Extent, Problem, ResolvedTask
from stepsweep.sweeps.protocol import Run
from stepsweep.sweeps.spec.recipe import LrSchedule
from stepsweep.sweeps.spec.sweep import step_size_at
from stepsweep.sweeps.view import View


def plan_for(labels, decades=None, seeds=1, higher=False, **view):
    extent = Extent(rows=9, validation_rows=0, weights=1, row_cost=1)
    problem = Problem(
        task=ResolvedTask(model="linear"),
        batch_size=1,
        steps=1,
        lr_schedule=LrSchedule(),
        precision="float64",
        extent=extent,
    )
    sizes = [step_size_at(float(each)) for each in ([] if decades is None else decades)]
    common = {
        "optimizer": "sgd",
        "packs": True,
        "options": {},
        "axes": {},
        "setting": 0,
        "step_sizes": sizes,
        "auto": not sizes,
    }
    return Plan(
        name="formula",
        settings=[Setting(problem=problem, axes={}, data=[], summary="", notes=[])],
        methods=[Method(label=label, **common) for label in labels],
        seeds=list(range(seeds)),
        metrics={"train_loss": higher},
        view=View(**{"metric": "train_loss", "tolerance": 0.1, "target": None, "aggregate": "mean", **view}),
        tuning=None,
        resources=None,
        reuse=False,
        plugins=None,
    )


def runs_of(plan, formulas, initial=1.0, constant=None, spread=1.0):
    """A formula takes the decade and the seed. It returns the final metric, None to diverge, or "failed"."""
    runs: list[Run] = []
    while wanted := next_round(plan, runs):
        for run in wanted:
            value = formulas[plan.methods[run.method].label](math.log10(run.lr), run.seed)
            measures = {
                "initial": {"train_loss": initial},
                "final": {"train_loss": value},
                "constant": {} if constant is None else {"train_loss": constant},
                "scale_spread": spread,
            }
            status = "failed" if value == "failed" else "diverged" if value is None else "finished"
            runs.append(run._replace(status=status, measures=None if status == "failed" else measures))
    return runs


def results_for(formulas, decades=None, initial=1.0, constant=None, spread=1.0, **options):
    plan = plan_for(formulas, decades, **options)
    return analyse("id", "finished", plan, runs_of(plan, formulas, initial, constant, spread), plan.view)


def sweep_for(formulas, decades, **options):
    plan = plan_for(formulas, decades, **options)
    return SweepRuns("id", plan, runs_of(plan, formulas), {})


def grid_results(settings, decades, seeds=3, spread=1.0, **view):
    """Each setting is a mapping of formulas, under the axis `task.data`."""
    plans = [plan_for(formulas, decades, seeds, **view) for formulas in settings]
    methods, runs, axes = [], [], [{"task.data": f"set {at}"} for at in range(len(plans))]
    for at, (plan, formulas) in enumerate(zip(plans, settings, strict=True)):
        runs += [run._replace(method=run.method + len(methods)) for run in runs_of(plan, formulas, spread=spread)]
        methods += [method.model_copy(update={"setting": at, "axes": axes[at]}) for method in plan.methods]
    every = [plans[0].settings[0].model_copy(update={"axes": each}) for each in axes]
    plan = plans[0].model_copy(update={"methods": methods, "settings": every})
    return analyse("id", "finished", plan, runs, plan.view)


def noisy(formula, size, stream=0):
    """With noise of its own at every step size and seed."""

    def value(decade, seed):
        return formula(decade, seed) + size * random.Random(f"{stream} {decade:.2f} {seed}").gauss()

    return value


def valley(floor=0.0, slope=0.25, at=0.0):
    return lambda decade, seed: floor + slope * abs(decade - at)
