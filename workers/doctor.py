"""Checks of one machine: its driver and build, each rule, graphs, lanes, and the speed that they gain."""

import math
import platform
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import llvmlite.binding as llvm
import torch
from torch import nn

from ..optimizers import RULES, optimizer_class
from ..optimizers.jit.switch import torch_operators_only
from ..sweeps.errors import first_line
from ..sweeps.problem import Extent, Problem, ResolvedTask
from ..sweeps.protocol import Order, Pack, PackedRun, Report
from ..sweeps.spec.recipe import LrSchedule
from .engines.lanes import device as gpu
from .runner import Runner
from .software import software
from .task import Task

_ROWS, _BATCH_SIZE = 256, 32


class Check(NamedTuple):
    name: str
    passed: bool | None
    """None where there is nothing to pass."""
    said: str


def small_cnn() -> Task:
    def model() -> nn.Module:
        layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.1)]
        return nn.Sequential(*layers, nn.Linear(72, 10))

    return Task(model, (torch.randn(_ROWS, 3, 8, 8), torch.arange(_ROWS) % 10), nn.functional.cross_entropy)


def checks() -> Iterator[Check]:
    versions = ", ".join(f"{name} {version}" for name, version in software().items())
    yield Check("Software", None, f"{versions}; Python {platform.python_version()} on {platform.platform()}")
    yield Check("Processor", None, llvm.get_host_cpu_name())
    found, reason = gpu.driver_and_gpus(), gpu.why_unusable()
    if not reason:
        yield Check("GPU", True, f"{gpu.gpu_name()}; driver {found[0] if found else 'unknown'}; {gpu.torch_build()}")
    elif found:
        yield Check("GPU", False, reason)
    else:
        yield Check(
            "GPU", None, f"none found; {gpu.torch_build()}. The rest is checked on the CPU, with traces for graphs."
        )
    device = "cpu" if reason else "cuda"
    runner = Runner(device, as_on_gpu=True)
    yield _guarded("Rules", partial(_rules, device))
    yield _guarded("Graphs", partial(_graphs, runner))
    yield _guarded("Lanes", partial(_lanes, runner))
    if device == "cuda":
        yield _guarded("Speed", partial(_speed, runner))
        yield _guarded("torch.compile", _compiling)


def _guarded(name: str, check: Callable[[], tuple[bool, str]]) -> Check:
    try:
        return Check(name, *check())
    except Exception as error:
        return Check(name, False, f"{type(error).__name__}: {error}. Please report this.")


def _rules(device: str) -> tuple[bool, str]:
    def trained(name: str, device: str) -> torch.Tensor:
        weights = torch.linspace(-1, 1, 3000).to(device).requires_grad_()
        optimizer = optimizer_class(RULES[name])([weights], lr=0.01)
        for step in range(10):
            weights.grad = (weights.detach() + step).cos() + 2
            optimizer.step()
        return weights.detach().cpu()

    with torch_operators_only():
        expected = {name: trained(name, "cpu") for name in RULES}
    with warnings.catch_warnings(record=True, action="always") as caught:
        wrong = [name for name in RULES if not torch.allclose(trained(name, device), expected[name], atol=1e-5)]
    if wrong:
        return (
            False,
            f"the kernels of {', '.join(wrong)} differ from torch's arithmetic on the CPU. Please report this.",
        )
    if caught:
        return False, f"{caught[0].message} Install the cuda-bindings package of torch's CUDA version."
    return True, f"the kernels of all {len(RULES)} equal torch's arithmetic on the CPU"


def _train(runner: Runner, seeds: range, steps: int, may_capture: bool = True) -> tuple[list[float], Report]:
    problem = Problem(
        task=ResolvedTask(model=f"{__name__}:small_cnn"),
        batch_size=_BATCH_SIZE,
        steps=steps,
        precision="float32",
        extent=Extent(rows=_ROWS, validation_rows=0, weights=1000, row_cost=10_000),
        lr_schedule=LrSchedule(kind="cosine"),
        clip_norm=1.0,
    )
    packs = [Pack(seed, problem, "adam", seed, [PackedRun(0.01, dict(RULES["adam"].defaults))]) for seed in seeds]
    report = runner.carry_out(Order("train", packs, may_capture=may_capture, slice_seconds=math.inf), bytes.fromhex)
    if report.spoilage:
        raise RuntimeError(report.spoilage.cause)
    outcomes = [each.outcomes[0] for each in sorted(report.packs, key=lambda each: each.pack)]
    for outcome in outcomes:
        if outcome.error:
            raise RuntimeError(outcome.error.strip().splitlines()[-1])
    return [(outcome.measures and outcome.measures["final"]["train_loss"]) or math.nan for outcome in outcomes], report


def _eagerly(runner: Runner, steps: int) -> float:
    return _train(Runner(runner.device, as_on_gpu=True), range(1), steps, may_capture=False)[0][0]


def _graphs(runner: Runner) -> tuple[bool, str]:
    (replayed,), report = _train(runner, range(1), 40)
    if refusals := [note for note in report.notes if "not replayed" in note]:
        return False, f"{refusals[0]}. Sweeps will be right, but slower. Please report this."
    eager = _eagerly(runner, 40)
    return math.isclose(
        replayed, eager, rel_tol=1e-4
    ), f"40 replayed steps end at a loss of {replayed:.7g}, and eager ones at {eager:.7g}"


def _lanes(runner: Runner) -> tuple[bool, str]:
    together, alone = _train(runner, range(4), 40)[0][-1], _train(runner, range(3, 4), 40)[0][0]
    return together == alone, f"a run beside three others ends at a loss of {together:.9g}, and alone at {alone:.9g}"


def _speed(runner: Runner) -> tuple[bool, str]:
    began = time.perf_counter()
    _eagerly(runner, 1000)
    eager, in_lanes = time.perf_counter() - began, _train(runner, range(16), 1000)[1].seconds / 16
    advice = "" if in_lanes < eager else "; is something else using the GPU?"
    return (
        in_lanes < eager,
        f"16 runs of a small CNN in lanes train {eager / in_lanes:.1f} times as fast as eagerly{advice}",
    )


def _compiling() -> tuple[bool, str]:
    try:
        torch.compile(lambda x: x.sin() + 1)(torch.ones(8, device="cuda"))
    except Exception as error:
        cause = first_line(error)[:200]
        return (
            False,
            f"{cause}. Long sweeps will run uncompiled. Install a C compiler and Python's headers (python3-dev).",
        )
    return True, "it works"
