"""Network sweeps through a running service, against plain loops on the same cores."""

from typing import Any, NamedTuple

import numpy as np
import torch

from stepsweep.sweeps.spec.sweep import LogRange
from stepsweep.workers.engines.eager import EagerEngine
from stepsweep.workers.engines.rows.windows import WindowRows
from stepsweep.workers.models import build_task

from .bench import Bench
from .timing import check_agreement, measure, row


class Work(NamedTuple):
    title: str
    task: dict[str, Any]
    lr: tuple[float, float, int]
    seeds: int
    steps: int
    batch_size: int
    targets: tuple[float, float | None]
    """Against the plain loop and the tuned one."""


DIGITS = {"model": "mlp", "data": "digits", "hidden": 64}
MNIST = {"model": "mlp", "data": "mnist/test.parquet", "hidden": 128}
CNN = {"model": "cnn", "data": "cifar10", "train_rows": 10_000}
# These two get few steps, and so few rows, to keep evaluation near the small share that it has in real runs.
RESNET = {"model": "resnet18", "data": "cifar10", "train_rows": 64}
BERT = {"model": "bert", "data": "emotion", "train_rows": 32, "pretrained": "google-bert/bert-base-cased"}

WORKS = {
    "digits": Work("MLP 64-64-10 on digits", DIGITS, (1e-5, 0.1, 17), 4, 2000, 32, (6, None)),
    "mnist": Work("MLP 784-128-10 on MNIST", MNIST, (1e-5, 1e-2, 8), 2, 1000, 64, (1.5, None)),
    "cnn": Work("CNN on CIFAR-10", CNN, (1e-4, 1e-3, 2), 1, 300, 64, (1.5, None)),
    "resnet18": Work("ResNet18 on CIFAR-10, batch 32", RESNET, (1e-6, 2e-6, 2), 1, 29, 32, (1.25, None)),
    "resnet18-128": Work(
        "ResNet18 on CIFAR-10, batch 128", RESNET | {"train_rows": 128}, (1e-6, 2e-6, 2), 1, 10, 128, (1.25, None)
    ),
    "bert": Work("BERT on emotion", BERT, (1e-6, 2e-6, 2), 1, 15, 16, (1.25, None)),
}


def job_for(bench: Bench, spec: dict[str, Any]) -> dict[str, Any]:
    """The same work for the peer, with the data decoded, normalised or tokenised."""
    problem = bench.direct.next_order(bench.direct.submit(**spec)).packs[0].problem
    engine = EagerEngine(build_task(problem.task, bench.direct.fetch, "cpu"), problem, "cpu", 1)
    train = engine.workload.splits["train"]
    if isinstance(train, WindowRows):
        arrays = {"tokens": train.columns.long()}
    else:
        *inputs, y = next(train.parts(np.arange(len(train)), len(train))).batch
        arrays = dict(zip(("x", "mask"), inputs, strict=False)) | {"y": y}
    arrays = {name: each.contiguous().numpy() for name, each in arrays.items()}
    np.savez(file := bench.folder / "network.npz", **arrays, evaluated=engine.scorer.samples[False]["train"])
    grid = {"lrs": LogRange(**spec["lr"]).values(), "seeds": list(range(spec["seeds"]))}
    return spec["task"] | grid | {"data": str(file), "steps": spec["steps"], "batch_size": spec["batch_size"]}


def compare(bench: Bench, name: str) -> None:
    work = WORKS[name]
    data = work.task["data"]
    spec = {
        "task": work.task | {"validation": 0, "data": str(bench.data_dir / data) if "/" in data else data},
        "optimizers": ["adam"],
        "lr": dict(zip(("min", "max", "points"), work.lr, strict=True)),
        **{key: getattr(work, key) for key in ("seeds", "steps", "batch_size")},
    }
    job = job_for(bench, spec)
    model = work.task["model"]
    has_bfloat16 = model == "resnet18" and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    with bench.service() as service:
        contenders = [
            service.contender(spec),
            *(bench.peer("network_loops", tuned=tuned, **job) for tuned in (False, True)),
        ]
        contenders += [service.contender(spec | {"precision": "bfloat16"})] if has_bfloat16 else []
        ours, plain, tuned, *low = measure(*contenders, repeats=bench.repeats)
    check_agreement(ours[1], plain[1], 0.05)
    row(work.title, "plain loops", ours[0], plain[0], work.targets[0])
    row(work.title, "loops with fused Adam" + " and channels-last" * (model in ("cnn", "resnet18")), ours[0], tuned[0])
    for times, losses in low:
        check_agreement(losses, plain[1], 0.15)
        row(f"{work.title}, in bfloat16", "plain loops in float32", times, plain[0], 2)
