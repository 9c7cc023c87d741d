"""What a constant prediction scores on a user's task, since learning the mean is no achievement."""

from contextlib import suppress

import torch
from torch import Tensor

from ...sweeps.protocol import Metrics
from .randomness import Randomness
from .workload import NetworkWorkload


@torch.no_grad()
def constant_metrics(workload: NetworkWorkload) -> Metrics:
    """Exact for squared error and cross-entropy. For other losses it is one constant, if not the best."""
    network, metrics = workload.network, Metrics()
    with Randomness(0, network.device):
        for split, data in network.splits.items():
            rows = workload.evaluated_rows[split, False]
            # Where outputs or targets have some other form, the initial score alone stands for a trivial model.
            with suppress(Exception):
                sample = network.model().to(network.device).eval()(*next(data.batches(rows[None, :1], False))[0])
                target = torch.cat([target for _, target in workload.chunks(data, rows, runs=1)])
                outputs = _constant(sample, target).to(sample.dtype).expand(len(target), *sample.shape[1:])
                metrics |= {f"{split}_{name}": float(each(outputs, target)) for name, each in network.functions.items()}
    return metrics


def _constant(sample: Tensor, target: Tensor) -> Tensor:
    if target.is_floating_point():
        return target.mean(0).reshape(sample.shape)
    return (torch.bincount(target, minlength=sample.shape[1]) / len(target)).clamp(min=1e-12).log()
