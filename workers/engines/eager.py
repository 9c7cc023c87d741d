"""The engine for networks on a CPU, and for `torch.optim` classes on linear models."""

import gc
from contextlib import nullcontext
from functools import cached_property, partial
from typing import Any
from weakref import WeakValueDictionary

import torch

from ...sweeps.problem import Precision, Problem
from ...sweeps.protocol import PackedRun
from ..allocator import keep_freed_memory
from ..task import BuiltInTask, Task
from .interface import Engine, Optimizer, RunMetrics, Trainer
from .networks.constant import constant_metrics
from .networks.randomness import Randomness
from .networks.scoring import Scorer
from .networks.stacks import Autocast, Single
from .networks.trainer import NetworkTrainer
from .networks.workload import Workload

LARGE_MODEL = 5 * 10**6


class EagerEngine(Engine):
    def __init__(self, task: Task, problem: Problem, device: str, threads: int) -> None:
        torch.set_num_threads(threads)
        # Bad step sizes drive values to denormals, on which many processors are a hundred times slower.
        torch.set_flush_denormal(True)
        keep_freed_memory(of_any_size=True)
        self.workload = _workload_of(task, torch.device(device), problem.precision)
        self.scorer, self._problem = Scorer(self.workload, problem), problem
        self.notes = [*self.workload.notes, *self.scorer.notes()]
        self._autocast = autocast_for(problem.precision, self.workload.device)

    @cached_property
    def facts(self) -> dict[str, Any]:  # type: ignore[override]
        task = self.workload.task
        if isinstance(task, BuiltInTask):
            return task.facts
        baseline = {"baseline": {name: float(value) for name, value in task.baseline.items()}} if task.baseline else {}
        return {"constant": constant_metrics(self.workload, self.scorer), **baseline}

    def initial(self, seed: int) -> tuple[RunMetrics, RunMetrics]:
        with Randomness(seed, self.workload.device):
            model = Single(self.workload.learner().eval(), self._autocast)
        whole, sample = (
            dict(zip(self.scorer.names(for_curve), self.scorer.scores(model, for_curve).cpu().numpy().T, strict=True))
            for for_curve in (False, True)
        )
        return whole, sample

    def start(self, problem: Problem, optimizer: Optimizer, runs: list[PackedRun], seed: int) -> Trainer:
        if problem.extent.weights > LARGE_MODEL:
            gc.collect()  # The last run's model may be held by a cycle, and would double the memory in use.
        return NetworkTrainer(self.workload, self.scorer, self._autocast, problem, optimizer, runs, seed)


def autocast_for(precision: Precision, device: torch.device) -> Autocast:
    if precision != "bfloat16":
        return nullcontext
    # A graph must cast the weights anew in each replay.
    return partial(torch.autocast, device.type, torch.bfloat16, cache_enabled=device.type == "cpu")


# Problems that differ only in their budget, batch size or precision share a task, and so its data on the device.
_workloads: WeakValueDictionary[tuple[int, torch.device], Workload] = WeakValueDictionary()


def _workload_of(task: Task, device: torch.device, precision: Precision) -> Workload:
    key, dtype = (id(task), device), torch.float64 if precision == "float64" else torch.float32
    workload = _workloads[key] = _workloads.get(key) or Workload(task, device, dtype)
    return workload
