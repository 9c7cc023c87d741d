"""Builds the workload of a built-in network or of a plug-in task."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.utils.data import Dataset, TensorDataset

from ...sweeps.plan import Options, Problem
from ..allocator import keep_freed_memory
from ..data.splits import Data, Fetch, load_data
from ..plugins.importing import load
from ..workload import shared
from . import encoders, models
from .constant import constant_metrics
from .randomness import Randomness
from .rows import DatasetRows, ImageRows, Rows, SparseRows, TensorRows, TokenRows
from .task import Metric, Task
from .workload import Network, NetworkWorkload

ACCURACY = Metric(lambda outputs, target: (outputs.argmax(-1) == target).double().mean())


def load_network(problem: Problem, fetch: Fetch, device: str, threads: int) -> NetworkWorkload:
    _configure_process(threads)
    task = problem.task
    if task.data is None:
        workload = NetworkWorkload(problem, plugin_network(task.model, task.options, torch.device(device)))
        workload.constant = constant_metrics(workload)
        return workload

    def load_built_in() -> Network:
        data = load_data(task, fetch)
        model, splits = _built_in(problem, data, torch.device(device))
        loss, metrics = (cross_entropy, {"accuracy": ACCURACY}) if data.classes else (squared_error, {})
        facts: dict[str, Any] = {"constant": data.constant_metrics(), "scale_spread": data.scale_spread}
        return Network(model, splits, loss, metrics, torch.device(device), task.kind.inputs == "images", **facts)

    return NetworkWorkload(problem, shared(f"{task.model_dump_json()} on {device}", load_built_in))


def _configure_process(threads: int) -> None:
    torch.set_num_threads(threads)
    # Bad step sizes drive values to denormals, on which many processors are a hundred times slower.
    torch.set_flush_denormal(True)
    keep_freed_memory(of_any_size=True)


def squared_error(outputs: Tensor, target: Tensor) -> Tensor:
    return mse_loss(outputs.squeeze(-1), target)


def matrix_rows(x: Any, target: Tensor, dtype: torch.dtype, device: torch.device) -> Rows:
    if sparse.issparse(x):
        return SparseRows(x, target, dtype, device)
    return TensorRows([torch.from_numpy(x).to(dtype), target], device)


def _built_in(problem: Problem, data: Data, device: torch.device) -> tuple[Callable[[], nn.Module], dict[str, Rows]]:
    task, outputs, train = problem.task, max(1, data.classes), data.splits["train"].x
    inputs = {name: split.x for name, split in data.splits.items()}
    targets = {
        name: torch.tensor(y, dtype=None if data.classes else torch.float32) for name, (_, y) in data.splits.items()
    }
    if task.model == "mlp":
        model = partial(models.mlp, train.shape[1], task.hidden, outputs, task.batch_norm, task.dropout)
        return model, {name: matrix_rows(x, targets[name], torch.float32, device) for name, x in inputs.items()}
    if task.model == "bert":
        tokens, padding = encoders.tokenise(task.pretrained, inputs, task.max_length)
        texts: dict[str, Rows] = {name: TokenRows(x, padding, targets[name], device) for name, x in tokens.items()}
        return partial(encoders.Encoder, task.pretrained, outputs), texts
    moments = _channel_moments(train)
    images: dict[str, Rows] = {
        name: ImageRows(x, targets[name], moments, task.augment, device) for name, x in inputs.items()
    }
    if task.model == "cnn":
        return partial(models.cnn, train.shape[1:], task.channels, outputs, task.batch_norm, task.dropout), images
    return partial(models.resnet18, train.shape[-1], outputs), images


def _channel_moments(pixels: np.ndarray) -> Tensor:
    """Each channel's mean and standard deviation, without a float64 copy of the whole set."""
    sums = np.zeros((2, pixels.shape[-1]))
    for start in range(0, len(pixels), 512):
        values = pixels[start : start + 512].reshape(-1, pixels.shape[-1]).T.astype(np.float64, order="C")
        sums += values.sum(axis=1), np.square(values).sum(axis=1)
    mean, square = sums / (pixels.size // pixels.shape[-1])
    deviation = np.sqrt(np.maximum(square - mean**2, 0))
    return torch.tensor(np.array([mean, np.where(deviation > 0, deviation, 1)]), dtype=torch.float32)


def plugin_network(reference: str, options: Options, device: torch.device) -> Network:
    # Every worker calls the function, and data that it draws at random must come out the same on each.
    with Randomness(0, device):
        task = load(reference)(**options)
    if not isinstance(task, Task):
        raise TypeError(f"{reference} must return a stepsweep.workers.Task, not {type(task).__name__}")

    def rows(examples: Any) -> Rows:
        examples = examples.tensors if type(examples) is TensorDataset else examples
        return DatasetRows(examples, device) if isinstance(examples, Dataset) else TensorRows(examples, device)

    splits = {"train": rows(task.train)} | ({} if task.validation is None else {"val": rows(task.validation)})
    return Network(task.model, splits, task.loss, task.metrics, device)
