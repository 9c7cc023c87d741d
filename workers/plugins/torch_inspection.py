"""The part of inspection that needs torch: optimizer classes, tasks, and a few steps with either."""

import inspect
import json
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from ...optimizers import RULES, Rule
from ...optimizers.definition import summary_of
from ...sweeps.errors import InputError
from ...sweeps.plan import Extent, Options, Problem, ResolvedTask
from ...sweeps.planning.catalog import OptimizerInfo, PluginTaskInfo
from ...sweeps.protocol import PackedRun
from ...sweeps.spec.sweep import LrSchedule
from ..batches import BatchOrder
from ..networks.models import mlp
from ..networks.rows import TensorRows
from ..networks.tasks import plugin_network
from ..networks.workload import Network, NetworkTrainer, NetworkWorkload
from .importing import load

_CPU = torch.device("cpu")
_TRIAL_ROWS = 8
_networks: dict[str, Network] = {}

torch.set_num_threads(1)


def describe_class(found: Any, reference: str) -> OptimizerInfo:
    if not (isinstance(found, type) and issubclass(found, torch.optim.Optimizer)):
        raise InputError("", f"{reference} is not a rule, a torch.optim.Optimizer class or a task's function")
    parameters = list(inspect.signature(found).parameters.values())[1:]
    named = [each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    defaults = {each.name: None if each.default is each.empty else each.default for each in named if each.name != "lr"}
    return OptimizerInfo(
        name=found.__name__,
        reference=reference,
        summary=summary_of(found),
        options=json.loads(json.dumps(defaults, default=repr), parse_constant=str),
        packs=False,
        open_ended=len(named) < len(parameters),
    )


def describe_torch_optimizers() -> list[Any]:
    classes = [name for name, each in vars(torch.optim).items() if isinstance(each, type) and name != "Optimizer"]
    return [describe_class(getattr(torch.optim, name), f"torch.optim:{name}") for name in sorted(classes)]


def describe_task(reference: str, options: Options) -> PluginTaskInfo:
    if isinstance(load(reference), Rule | type):
        raise InputError("", f"{reference} is not a function that returns a Task")
    network = _network(reference, options)
    module, train = network.model(), network.splits["train"]
    addresses = {each.data_ptr() for each in module.parameters() if each.requires_grad and each.numel()}
    if any(each.data_ptr() in addresses for each in network.model().parameters()):
        raise InputError("", f"the model of {reference} shares weights between runs; make new ones on each call")
    inputs, target = next(train.batches(np.arange(min(_TRIAL_ROWS, len(train)))[None], False))
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        module.eval()(*inputs)
    weights = sum(each.numel() for each in module.parameters() if each.requires_grad)
    if not weights:
        raise InputError("", f"the model of {reference} has no weights to train")
    extent = Extent(
        rows=len(train),
        validation_rows=len(network.splits.get("val", ())),
        weights=weights,
        row_cost=max(weights, counter.get_total_flops() // (2 * len(target))),
    )
    sgd = PackedRun(1e-3, dict(RULES["sgd"].defaults))
    alone = _short_run(network, extent, RULES["sgd"], [sgd])
    packable = False
    with suppress(Exception):  # Whatever stops a stack, single runs still work.
        packable = weights < 10**7 and all(
            torch.allclose(stacked[1], single, rtol=1e-3, atol=1e-6)
            for stacked, single in zip(
                _short_run(network, extent, RULES["sgd"], [sgd, sgd]).model.tensors(),
                alone.model.tensors(),
                strict=True,
            )
        )
    names = {"loss": False} | {name: metric.higher_is_better for name, metric in network.metrics.items()}
    metrics = {f"{split}_{name}": higher for split in network.splits for name, higher in names.items()}
    return PluginTaskInfo(reference=reference, extent=extent.model_copy(update={"packable": packable}), metrics=metrics)


def take_steps(optimizer: Rule | type, options: Options, problem: Problem) -> None:
    """On the user's model if there is one, else on a tiny one of ours."""
    if ":" in problem.task.model:
        network = _network(problem.task.model, problem.task.options)
    else:
        rows = TensorRows([torch.randn(_TRIAL_ROWS, 3), torch.arange(_TRIAL_ROWS) % 2], _CPU)
        network = Network(
            lambda: mlp(3, [4], 2, False, 0), {"train": rows}, torch.nn.functional.cross_entropy, {}, _CPU
        )
    _short_run(network, problem.extent, optimizer, [PackedRun(1e-3, options)])


def _network(reference: str, options: Options) -> Network:
    key = json.dumps([reference, options])
    if key not in _networks:
        _networks.clear()
        _networks[key] = plugin_network(reference, options, _CPU)
    return _networks[key]


def _short_run(network: Network, extent: Extent, optimizer: Rule | type, runs: list[PackedRun]) -> NetworkTrainer:
    rows = len(network.splits["train"])
    size = min(_TRIAL_ROWS, rows)
    problem = Problem(
        task=ResolvedTask(model="trial"),
        batch_size=size,
        steps=2,
        lr_schedule=LrSchedule(),
        precision="float32",
        extent=extent,
    )
    trainer = NetworkWorkload(problem, network).trainer(optimizer, runs, seed=0)
    trainer.train(BatchOrder(0, rows, size).take(2), np.ones(2), 0)
    trainer.evaluate(for_curve=True)
    return trainer
