"""The network engine against plain loops on one GPU, on random data. From the repository's root:

    python -m benchmarks.gpu [--device cpu --quick]

It needs only torch, NumPy and llvmlite (which comes with Numba), and not stepsweep installed.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from .peers.batches import batch_order
from .peers.models import PlainResNet18, plain_cnn, plain_mlp
from .timing import HEADER, check_agreement, measure, row, timed

sys.modules["stepsweep"] = package = ModuleType("stepsweep")
package.__path__ = [str(Path(__file__).parents[1])]

from stepsweep.optimizers import RULES  # noqa: E402
from stepsweep.sweeps.planning.widths import network_width  # noqa: E402
from stepsweep.workers.engines.rows.resident import TensorRows  # noqa: E402
from stepsweep.workers.networks import models  # noqa: E402
from stepsweep.workers.networks.workload import Network, NetworkWorkload  # noqa: E402

ROWS = 256
# The title, our model, the peer's, a row's shape, multiplications for a row, the batch size, steps, and the target.
WORKS = [
    (
        "MLP 64-64-10",
        partial(models.mlp, 64, [64], 10, False, 0),
        partial(plain_mlp, 64, 64, 10),
        (64,),
        4736,
        32,
        500,
        20,
    ),
    ("CNN", partial(models.cnn, (32, 32, 3), [32, 64], 10, False, 0), plain_cnn, (3, 32, 32), 6 * 10**6, 64, 200, 20),
    ("ResNet18", partial(models.resnet18, 3, 10), partial(PlainResNet18, 3, 10), (3, 32, 32), 6 * 10**8, 128, 100, 2),
]


def plain_loops(make: Callable, x: torch.Tensor, y: torch.Tensor, batches: np.ndarray, lrs: list[float]) -> list[float]:
    losses = []
    for lr in lrs:
        torch.manual_seed(0)
        model = make().to(x.device)
        optimizer = torch.optim.Adam(model.parameters(), lr=lr)
        for rows in torch.from_numpy(batches).to(x.device):
            optimizer.zero_grad()
            cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
        with torch.no_grad():
            losses.append(cross_entropy(model.eval()(x), y).item())
    return losses


def packed(workload: NetworkWorkload, batches: np.ndarray, lrs: list[float]) -> list[float]:
    runs = [SimpleNamespace(lr=lr, options=RULES["adam"].defaults) for lr in lrs]
    trainer = workload.trainer(RULES["adam"], runs, seed=0)
    trainer.train(batches, np.ones(len(batches)), 0)
    return trainer.evaluate(for_curve=False)["train_loss"].tolist()


def main(device: torch.device, quick: bool) -> None:
    print(HEADER)
    for title, ours, theirs, shape, row_cost, batch_size, steps, target in WORKS:
        batch_size, steps = (4, 2) if quick else (batch_size, steps)
        rows, weights = 8 if quick else ROWS, sum(each.numel() for each in ours().parameters())
        x, y = torch.randn(rows, *shape, device=device), torch.arange(rows, device=device) % 10
        width = 1 if title == "ResNet18" else network_width(weights, row_cost, batch_size, device.type)
        extent, task = (
            SimpleNamespace(row_cost=row_cost, weights=weights),
            SimpleNamespace(kind=SimpleNamespace(linear=False)),
        )
        problem = SimpleNamespace(
            task=task,
            extent=extent,
            steps=steps,
            batch_size=batch_size,
            precision="float32",
            is_perceptron=len(shape) == 1,
        )
        workload = NetworkWorkload(
            problem, Network(ours, {"train": TensorRows([x, y], device)}, cross_entropy, {}, device, len(shape) == 3)
        )
        work = batch_order(0, rows, batch_size, steps), np.geomspace(1e-6, 1e-5, width).tolist()
        contenders = timed(partial(packed, workload, *work)), timed(partial(plain_loops, theirs, x, y, *work))
        measure(*contenders, repeats=1)  # Compiles and warms up.
        fast, slow = measure(*contenders, repeats=1 if quick else 3)
        check_agreement(fast[1], slow[1], 0.05)
        row(f"{title}, {width} at a time, on {device}", "plain loops", fast[0], slow[0], target)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    main(**vars(parser.parse_args()))
