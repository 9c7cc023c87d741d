"""The part of inspection that needs torch: optimizer classes, tasks, and a few steps with either."""

import hashlib
from contextlib import closing, suppress
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from ...optimizers import RULES, Rule
from ...sweeps.catalog import OptimizerInfo, PluginTaskInfo
from ...sweeps.errors import InputError
from ...sweeps.models import PLUGIN, definition_of
from ...sweeps.problem import Extent, Options, Problem, ResolvedTask
from ...sweeps.protocol import PackedRun
from ..batches import sample_rows
from ..engines.eager import EagerEngine
from ..engines.interface import Optimizer
from ..engines.lanes.device import why_unusable
from ..engines.networks.randomness import Randomness
from ..engines.networks.scoring import Scorer
from ..engines.networks.workload import Workload
from ..engines.rows.nests import tensors_in
from ..engines.rows.resident import TensorRows
from ..models import build_task
from ..task import Task
from .importing import load
from .signatures import describe_callable

_TRIAL_ROWS = 8
_ROWS_IN_DIGEST = 1024
_LARGEST_STACKED = 10**7
_SGD = PackedRun(1e-3, dict(RULES["sgd"].defaults))
_ANY_EXTENT = Extent(rows=_TRIAL_ROWS, validation_rows=0, weights=1, row_cost=1)

_device = "cpu"


def use_gpu() -> None:
    """If this machine has one that works. Else the worker will say why not."""
    global _device
    _device = "cpu" if why_unusable() else "cuda"


def describe_class(found: Any, reference: str) -> OptimizerInfo:
    if not (isinstance(found, type) and issubclass(found, torch.optim.Optimizer)):
        raise InputError("", f"{reference} is not a rule, an optimizer's class or function, or a task's function")
    info = describe_callable(found, reference, leading=1)
    if found is not torch.optim.Muon:
        return info
    summary = "Muon on hidden matrices and kernels, and AdamW on embeddings, output layers and vectors."
    options = info.options | {"adjust_lr_fn": "match_rms_adamw", "adamw_lr": None}
    return info.model_copy(update={"summary": summary, "options": options})


def describe_torch_optimizers() -> list[Any]:
    classes = [name for name, each in vars(torch.optim).items() if isinstance(each, type) and name != "Optimizer"]
    return [describe_class(getattr(torch.optim, name), f"torch.optim:{name}") for name in sorted(classes)]


def describe_task(reference: str, options: Options) -> PluginTaskInfo:
    if isinstance(load(reference), Rule | type):
        raise InputError("", f"{reference} is not a function that returns a Task")
    resolved = ResolvedTask.model_validate({"model": reference, "options": options})
    engine = _engine(_trial(resolved, _ANY_EXTENT).model_dump_json(), ())
    workload = engine.workload
    if not workload.shared_weights:
        raise InputError("", f"the model of {reference} has no weights to train")
    if all(workload.shared_weights):
        raise InputError("", f"the model of {reference} shares weights between runs; make new ones on each call")
    extent = _extent_of(workload)
    trial = _trial(resolved, extent)
    alone, packable = _after_two_steps(engine, trial, RULES["sgd"], [_SGD]), False
    with suppress(Exception):  # Whatever stops a stack, single runs still work.
        packable = extent.weights < _LARGEST_STACKED and all(
            torch.allclose(stacked[1], single, rtol=1e-3, atol=1e-6)
            for stacked, single in zip(_after_two_steps(engine, trial, RULES["sgd"], [_SGD] * 2), alone, strict=True)
        )
    return PluginTaskInfo(
        reference=reference,
        extent=extent.model_copy(update={"packable": packable and not workload.traits.needs_grad}),
        metrics=workload.task.recorded,
        batch_size=workload.splits["train"].batch_size,
        notes=workload.notes,
        digest=_digest(workload),
    )


def scoring_notes(problem: Problem) -> list[str]:
    """What workers will say of a plug-in's problem, so that `check` can say it first."""
    return Scorer(_engine(_trial(problem.task, _ANY_EXTENT).model_dump_json(), ()).workload, problem).notes()


def take_steps(optimizer: Optimizer, options: Options, problem: Problem, tables: dict[str, str] | None) -> None:
    """On the problem's own model if `tables` are given, else on a tiny one."""
    if tables is None:
        rows = torch.randn(_TRIAL_ROWS, 3), torch.arange(_TRIAL_ROWS) % 2
        task = Task(
            lambda: nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)), rows, nn.functional.cross_entropy
        )
        trial = _trial(problem.task, _ANY_EXTENT)
        _after_two_steps(EagerEngine(task, trial, "cpu", 1), trial, optimizer, [PackedRun(1e-3, options)])
        return
    resolved = problem.task
    if definition_of(resolved.model) is not PLUGIN:
        resolved = resolved.model_copy(update={"train_rows": _TRIAL_ROWS, "validation_rows": 2, "test_data": None})
    precision = problem.precision
    engine = _engine(_trial(resolved, _ANY_EXTENT, precision=precision).model_dump_json(), tuple(tables.items()))
    recipe = {"groups": problem.groups, "clip_norm": problem.clip_norm, "precision": precision}
    _after_two_steps(engine, _trial(resolved, problem.extent, **recipe), optimizer, [PackedRun(1e-6, options)])


def _trial(task: ResolvedTask, extent: Extent, **more: Any) -> Problem:
    rows = min(_TRIAL_ROWS, extent.rows, extent.epoch_rows or extent.rows)
    return Problem(task=task, batch_size=rows, steps=2, extent=extent, precision="float32").model_copy(update=more)


@lru_cache(maxsize=1)
def _engine(problem_as_json: str, tables: tuple[tuple[str, str], ...]) -> EagerEngine:
    problem = Problem.model_validate_json(problem_as_json)
    device = "cpu" if definition_of(problem.task.model).is_linear else _device
    task = build_task(problem.task, lambda name: np.memmap(dict(tables)[name], mode="r"), device)
    return EagerEngine(task, problem, device, threads=1)


def _after_two_steps(engine: EagerEngine, trial: Problem, optimizer: Optimizer, runs: list[PackedRun]) -> list[Any]:
    trial = trial.model_copy(update={"batch_size": min(trial.batch_size, len(engine.workload.splits["train"]))})
    with closing(engine.start(trial, optimizer, runs, seed=0)) as trainer:
        trainer.train(2)
        trainer.evaluate(for_curve=True)()
        return trainer.model.tensors()  # type: ignore[attr-defined]


def _extent_of(workload: Workload) -> Extent:
    train = workload.splits["train"]
    with Randomness(0, workload.device):
        learner = workload.learner().eval()
        (part,) = train.parts(sample_rows(len(train), _TRIAL_ROWS), _TRIAL_ROWS)
        # The counter's hooks on modules do not let a model differentiate inside `forward`.
        with suppress(Exception), FlopCounterMode(display=False) as counter, torch.no_grad():
            learner.batch_loss(part.batch)
    weights = sum(each.numel() for each in learner.named_weights().values())
    return Extent(
        rows=len(train),
        epoch_rows=train.epoch_rows,
        validation_rows=len(workload.splits.get("val", ())),
        test_rows=len(workload.splits.get("test", ())),
        weights=weights,
        row_cost=max(weights, counter.get_total_flops() // (2 * part.rows)),
    )


def _digest(workload: Workload) -> str:
    """Of tensors whole, and of a sample of what has to be loaded."""
    digest = hashlib.sha256()
    with Randomness(0, workload.device):
        for rows in workload.splits.values():
            digest.update(b"%d" % len(rows))
            sample = sample_rows(len(rows), len(rows) if isinstance(rows, TensorRows) else _ROWS_IN_DIGEST)
            for part in rows.parts(sample, 256):
                for each in tensors_in(part.batch):
                    digest.update(each.detach().to_dense().cpu().flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()[:16]
