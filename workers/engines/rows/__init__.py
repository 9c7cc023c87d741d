"""From whatever a `Task` gives as data to batches on the device."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch.utils import data as torch_data

from .base import Rows, Sampling
from .loaded import DatasetRows, Loading, SparseRows, StreamRows
from .nests import leaves, map_leaves
from .resident import TensorRows

MOST_SCORED_OF_STREAM = {"train": 8192, "val": 200_000, "test": 200_000}
_MOST_COLUMNS_IN_LIST = 8
_PLAIN_SAMPLERS = (torch_data.SequentialSampler, torch_data.RandomSampler, torch_data.DistributedSampler)


def rows_of(
    examples: Any, split: str, collate: Callable[..., Any] | None, dtype: torch.dtype, device: torch.device
) -> Rows:
    """Arrays of fractions take `dtype`, the model's. Tensors stay as they are."""
    if isinstance(examples, Rows):
        return examples
    loading = Loading(collate or torch_data.default_collate)
    if isinstance(examples, torch_data.DataLoader):
        return _rows_of_loader(examples, split, loading, dtype, device)
    return _rows(examples, split, loading, dtype, device)


def _rows(examples: Any, split: str, loading: Loading, dtype: torch.dtype, device: torch.device) -> Rows:
    is_collated_as_usual = loading.collate is torch_data.default_collate
    if type(examples) is torch_data.TensorDataset and is_collated_as_usual:
        return TensorRows(examples.tensors, device)
    if isinstance(examples, torch_data.IterableDataset):
        return StreamRows(examples, loading, device, MOST_SCORED_OF_STREAM[split])
    if not _is_columns(examples):
        if not hasattr(examples, "__getitem__"):
            raise TypeError(f"data must be tensors, arrays, a Dataset or a DataLoader, not {type(examples).__name__}")
        return DatasetRows(examples, loading, device)
    if isinstance(examples, tuple) and sparse.issparse(examples[0]):
        return SparseRows(examples[0].tocsr(), _as_tensor(examples[1], dtype), dtype, device)
    columns = map_leaves(lambda column: _as_tensor(column, dtype), examples)
    if is_collated_as_usual:
        return TensorRows(columns, device)
    items = [map_leaves(lambda column, row=row: column[row], columns) for row in range(len(next(leaves(columns))))]  # type: ignore[misc]
    return DatasetRows(items, loading, device)


def _is_columns(examples: Any) -> bool:
    """Else it is a collection of examples."""
    if isinstance(examples, list):
        return len(examples) <= _MOST_COLUMNS_IN_LIST and all(hasattr(each, "shape") for each in examples)
    return isinstance(examples, tuple | Mapping) or hasattr(examples, "__array__")


def _as_tensor(column: Any, dtype: torch.dtype) -> torch.Tensor:
    if isinstance(column, torch.Tensor):
        return column
    if not hasattr(column, "__array__"):
        raise TypeError("a tuple or mapping as data must hold tensors or arrays; give examples as a list or a Dataset")
    tensor = torch.from_numpy(np.require(column, requirements=["C", "W", "E"]))
    return tensor.to(dtype) if tensor.is_floating_point() else tensor.long() if tensor.dtype == torch.int32 else tensor


def _rows_of_loader(loader: Any, split: str, given: Loading, dtype: torch.dtype, device: torch.device) -> Rows:
    if loader.batch_sampler is None:
        raise ValueError(
            "a DataLoader with batch_size=None hides its rows; give one whose data set has a row for each item"
        )
    collate = given.collate if loader.collate_fn is torch_data.default_collate else loader.collate_fn
    loading = Loading(collate, loader.num_workers, loader.prefetch_factor, loader.worker_init_fn)
    dataset, batches, notes = loader.dataset, loader.batch_sampler, []
    is_usual = type(batches) is torch_data.BatchSampler
    sampler, sampling = batches.sampler if is_usual else batches, None
    if isinstance(dataset, torch_data.IterableDataset) or type(sampler) in _PLAIN_SAMPLERS:
        if type(sampler) is torch_data.RandomSampler and (sampler.replacement or len(sampler) != len(dataset)):
            sampling = Sampling(np.ones(len(dataset)), len(sampler), sampler.replacement or len(sampler) > len(dataset))
    elif isinstance(sampler, torch_data.WeightedRandomSampler):
        sampling = Sampling(sampler.weights.numpy(), sampler.num_samples, sampler.replacement)
        notes += ["each row counts once in its metrics, whatever its sampling weight"]
    else:
        visited = sorted(map(int, sampler if is_usual else (row for batch in batches for row in batch)))
        dataset = torch_data.Subset(dataset, visited)
        if not isinstance(sampler, torch_data.SubsetRandomSampler | list | range):
            notes += [f"its {type(sampler).__name__} chose the {len(visited):,} rows, and the seed orders them"]
    rows = _rows(dataset, split, loading, dtype, device)
    rows.batch_size = batches.batch_size if is_usual else len(next(iter(batches)))
    rows.sampling, rows.notes = sampling, (*rows.notes, *notes)
    return rows
