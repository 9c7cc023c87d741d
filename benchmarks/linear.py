"""The reference sweep, and the linear engine on its own."""

import json
import os
from dataclasses import replace
from typing import Any

import numpy as np

from stepsweep.sweeps.spec.sweep import LogRange
from stepsweep.workers.data.encoding import dense
from stepsweep.workers.engines.simd.objective import Objective

from .bench import Bench, final_losses
from .timing import check_agreement, measure, row, timed

REFERENCE = {
    "task": {"model": "logistic", "data": "heart"},
    "optimizers": ["kate", "adagrad", "adam", "rmsprop", "sgd"],
    "lr": {"min": 1e-7, "max": 10, "points": 17},
    "seeds": 3,
    "steps": 5000,
    "batch_size": 10,
    "reuse": False,
}


def job_for(bench: Bench, spec: dict[str, Any]) -> dict[str, Any]:
    """The same work for a peer, with the data as a ready matrix."""
    task = bench.direct.next_order(bench.direct.submit(**spec)).packs[0].problem.task
    x, y = Objective(task, bench.direct.fetch).splits["train"]
    np.savez(file := bench.folder / "linear.npz", x=dense(x), y=y)
    grid = {"methods": spec["optimizers"], "lrs": LogRange(**spec["lr"]).values(), "seeds": list(range(spec["seeds"]))}
    return grid | {"data": str(file), "steps": spec["steps"], "batch_size": spec["batch_size"]}


def reference(bench: Bench) -> None:
    job, spec_file = job_for(bench, REFERENCE), bench.folder / "reference.json"
    spec_file.write_text(json.dumps(REFERENCE))
    whole_run, tune_alone = timed(lambda: bench.command("run", spec_file)), bench.peer("ray_tune", **job)
    whole_run()
    tune_process: list[float] = []

    def tune() -> tuple[float, Any]:
        whole, inner = timed(tune_alone)()
        tune_process.append(whole)
        return inner

    with bench.service() as service:
        peers = (tune, bench.peer("optuna_grid", **job), bench.peer("jax_scan", whole_process=True, **job))
        ours, *theirs, run = measure(service.contender(REFERENCE), *peers, whole_run, repeats=bench.repeats)
    names = ("stock Ray Tune, once Ray is up", "Optuna, a process for each core", "a whole JAX script")
    for name, (times, losses), target in zip(names, theirs, (100, 100, 2), strict=True):
        check_agreement(ours[1], losses, 1e-6)
        row("Reference sweep on a running service", name, ours[0], times, target)
    row("Reference sweep as a `stepsweep run` process", "a stock Ray Tune process", run[0], tune_process, 8)


def engine(bench: Bench) -> None:
    """Ours includes its curves and evaluations; JAX's has one evaluation. Neither includes compilation."""
    cores = os.sched_getaffinity(0)
    for data in ("heart", "splice", "a9a", "digits"):
        spec = REFERENCE | {"task": {"model": "logistic", "data": data, "validation": 0}}
        job, sweep_id = job_for(bench, spec), bench.direct.submit(**spec)
        order = replace(bench.direct.next_order(sweep_id), slice_seconds=600)
        losses = final_losses(bench.direct.runs_of(bench.direct.finish(sweep_id).id))
        os.sched_setaffinity(0, [min(cores)])
        ours, theirs = measure(
            timed(lambda order=order: bench.direct.train(order)),
            bench.peer("jax_scan", one_core=True, **job),
            repeats=bench.repeats,
        )
        os.sched_setaffinity(0, cores)
        check_agreement(losses, theirs[1], 1e-6)
        each_step = [[seconds / len(losses) / spec["steps"] for seconds in times] for times in (ours[0], theirs[0])]
        row(f"One step of one run, one core: {data}{' (softmax)' * (data == 'digits')}", "JAX, compiled", *each_step, 2)
