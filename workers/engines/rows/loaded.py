"""Data that is read on the host, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy, deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from random import Random
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, default_collate

from ..networks.randomness import Randomness, seed_generators
from .base import Feed, Part, Rows, in_pieces
from .nests import tensors_in, to_device

# A stream is scored on its first rows, which are held in memory.
_MOST_BYTES_OF_STREAM = 1 << 30
# Starting a loader's processes costs about as much as loading a few parts.
_FEWEST_PARTS_FOR_PROCESSES = 8
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Loading:
    """What is taken from a `DataLoader`."""

    collate: Callable[[list[Any]], Any] = default_collate
    processes: int = 0
    prefetch: int | None = None
    start_process: Callable[[int], None] | None = None

    def loader(self, dataset: Any, seed: int = 0, **options: Any) -> DataLoader:
        # Forked, since a plug-in's modules can be imported only from this process's copy of them.
        in_parallel = {"prefetch_factor": self.prefetch, "multiprocessing_context": "fork"} if self.processes else {}
        options |= {"num_workers": self.processes, "worker_init_fn": self.start_process, **in_parallel}
        return DataLoader(dataset, generator=torch.Generator().manual_seed(seed), **options)

    def collated(self, items: list[Any], part_size: int) -> list[Part]:
        return [Part(self.collate(piece), len(piece)) for piece in in_pieces(items, part_size)]


class _Requests(Dataset):
    """Answers `(seed, rows, part_size)`. The seed makes an answer the same in whichever process."""

    def __init__(self, load: Callable[[np.ndarray, int], list[Part]]) -> None:
        self._load = load

    def __getitem__(self, request: tuple[int, np.ndarray, int]) -> list[Part]:
        seed_generators(request[0])
        return self._load(*request[1:])


class DatasetRows(Rows):
    def __init__(self, dataset: Any, loading: Loading, device: torch.device) -> None:
        self._dataset, self._loading, self._device = dataset, loading, device
        self.has_own_collate = loading.collate is not default_collate
        if not len(dataset):
            raise ValueError("the data has no rows")

    def __len__(self) -> int:
        return len(self._dataset)

    def feed(self, seed: int, batch_size: int, part_size: int, steps_done: int) -> Feed:
        order = self.order(seed, batch_size, steps_done)
        requests = ((_mixed(seed, step), order.take(1)[0], part_size) for step in count(steps_done))
        if self._loading.processes:
            loaded = self._in_processes(requests)
        else:  # Random augmentation draws from the run's own generators, as in a plain loop.
            loaded = (self._load(order.take(1)[0], part_size) for _ in count())
        for parts in loaded:
            yield to_device(parts, self._device)

    def parts(self, rows: np.ndarray, size: int) -> Iterator[Part]:
        requests = [(at, piece, size) for at, piece in enumerate(in_pieces(rows, size))]
        is_parallel = self._loading.processes and len(requests) >= _FEWEST_PARTS_FOR_PROCESSES
        for (part,) in self._in_processes(requests) if is_parallel else (self._load(*each[1:]) for each in requests):
            yield to_device(part, self._device)

    def _in_processes(self, requests: Iterable[Any]) -> Iterable[list[Part]]:
        return self._loading.loader(_Requests(self._load), sampler=requests, batch_size=None, collate_fn=list)

    def _load(self, rows: np.ndarray, part_size: int) -> list[Part]:
        at_once = getattr(self._dataset, "__getitems__", None)
        items = at_once(rows.tolist()) if at_once else [self._dataset[row] for row in rows.tolist()]
        return self._loading.collated(items, part_size)


class SparseRows(DatasetRows):
    """Only one batch at a time is made dense."""

    def __init__(self, matrix: Any, target: torch.Tensor, dtype: torch.dtype, device: torch.device) -> None:
        super().__init__(target, Loading(), device)
        self._matrix, self._dtype = matrix, dtype

    def _load(self, rows: np.ndarray, part_size: int) -> list[Part]:
        return [
            Part((torch.from_numpy(self._matrix[each].toarray()).to(self._dtype), self._dataset[each]), len(each))
            for each in in_pieces(np.array(rows), part_size)
        ]


class StreamRows(DatasetRows):
    """Trains on the stream in its own order, from its start again whenever it ends."""

    def __init__(self, stream: Any, loading: Loading, device: torch.device, most_scored: int) -> None:
        self._stream, self._stream_loading = stream, loading
        head, size, self._has_ended = list[Any](), 0, False
        with Randomness(0, _CPU):
            for item in _unused(stream):
                if len(head) == most_scored or size > _MOST_BYTES_OF_STREAM:
                    self.notes = (f"its metrics are from the stream's first {len(head):,} rows",)
                    break
                head.append(item)
                size += sum(each.nbytes for each in tensors_in(item))
            else:
                self._has_ended = True
        super().__init__(head, Loading(loading.collate), device)

    @property
    def epoch_rows(self) -> int | None:
        return None if self._has_ended else len(self._stream) if hasattr(self._stream, "__len__") else 0

    def feed(self, seed: int, batch_size: int, part_size: int, steps_done: int) -> Feed:
        # With generators of its own, the stream can be read again up to a checkpoint.
        own = Randomness(seed, _CPU)
        batches = islice(self._batches(seed, batch_size, part_size), steps_done, None)
        while True:
            with own:
                parts = next(batches)
            yield to_device(parts, self._device)

    def _batches(self, seed: int, batch_size: int, part_size: int) -> Iterator[list[Part]]:
        loading, stream = self._stream_loading, _unused(self._stream)
        options = {
            "batch_size": batch_size,
            "drop_last": True,
            "collate_fn": partial(loading.collated, part_size=part_size),
        }
        for epoch in count():
            batches = iter(loading.loader(stream, _mixed(seed, epoch), **options))
            if (first := next(batches, None)) is None:
                raise ValueError(
                    f"the stream gave fewer than {batch_size} rows; it must start again when it is iterated again"
                )
            yield first
            yield from batches


def _unused(stream: Any) -> Any:
    """A copy whose own random generators, if it has any, no other run has drawn from."""
    kinds = (Random, np.random.Generator, np.random.RandomState, torch.Generator)
    fresh = copy(stream)
    vars(fresh).update({name: deepcopy(each) for name, each in vars(stream).items() if isinstance(each, kinds)})
    return fresh


def _mixed(seed: int, number: int) -> int:
    return int(np.random.SeedSequence([seed, number]).generate_state(1)[0])
