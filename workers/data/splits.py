"""A task's rows, split and encoded. Whatever is learned from data is learned from the training rows alone."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...sweeps.datasets import Categories, Header
from ...sweeps.models import definition_of
from ...sweeps.models.supervised import held_out_rows
from ...sweeps.problem import ResolvedTask
from ...sweeps.protocol import Metrics
from . import encoding, known
from .table import Table, label_text

# From a hash to the content, as anything with the buffer protocol.
Fetch = Callable[[str], Any]


class Split(NamedTuple):
    x: Any
    """A dense or CSR matrix, images as rows × height × width × channels, or a list of texts."""
    y: np.ndarray
    """Class numbers or amounts."""


@dataclass(frozen=True)
class Data:
    splits: dict[str, Split]
    """`train`, and `val` and `test` if there are such."""
    classes: int
    scales: np.ndarray | None = None
    """What `feature_scale` multiplied each column by."""
    scale_spread: float | None = None

    def constant_metrics(self) -> Metrics:
        """The scores of the best constant prediction."""
        metrics: Metrics = {}
        for name, split in self.splits.items():
            if self.classes:
                shares = np.unique(split.y, return_counts=True)[1] / len(split.y)
                metrics |= {f"{name}_loss": float(-shares @ np.log(shares)), f"{name}_accuracy": float(shares.max())}
            else:
                metrics[f"{name}_loss"] = float(split.y.var())
        return metrics


def load_data(task: ResolvedTask, fetch: Fetch) -> Data:
    tables = _split(task, fetch)
    targets = {name: _targets(table[task.target], task) for name, table in tables.items()}
    scales = spread = None
    kind = definition_of(task.model).inputs
    if kind == "numbers":
        inputs = encoding.matrices(tables, task)
        del tables
        pa.default_memory_pool().release_unused()
        if task.standardize:
            inputs = encoding.standardized(inputs)
        scales = _scales(task, inputs["train"].shape[1])
        inputs = {name: encoding.scaled(x, scales) if task.feature_scale else x for name, x in inputs.items()}
        spread = encoding.scale_spread(inputs["train"])
    elif kind == "images":
        inputs = encoding.images(tables, task.features[0])
    else:
        texts = {name: table[task.features[0]].cast(pa.string()) for name, table in tables.items()}
        inputs = {name: column.fill_null("").to_pylist() for name, column in texts.items()}
    return Data({name: Split(inputs[name], y) for name, y in targets.items()}, len(task.classes), scales, spread)


def _scales(task: ResolvedTask, width: int) -> np.ndarray:
    return np.exp(np.random.default_rng([task.data_seed, 1]).uniform(-1, 1, width) * task.feature_scale)


def _table(task: ResolvedTask, source: str, fetch: Fetch) -> pa.Table:
    if source in known.GENERATED:
        width = known.GENERATED[source].columns[0].shape[0]
        x, y = known.generate(source, task.data_seed, _scales(task, width) if task.label_after_scaling else 1.0)
        made = Table("generated")
        made.add_array("x", x)
        made.add_array("y", y)
        return made.arrow()
    file, wanted = pq.ParquetFile(pa.BufferReader(pa.py_buffer(fetch(source)))), [str(task.target), *task.features]
    # A validation file may spell its header in another case.
    names = file.schema_arrow.names
    columns = [names[position] for position in map(Header(names).find, wanted)]
    table = file.read(columns, use_threads=False).select(columns).rename_columns(wanted)
    return table.filter(pc.is_valid(table[task.target])) if table[task.target].null_count else table


def _split(task: ResolvedTask, fetch: Fetch) -> dict[str, pa.Table]:
    assert task.data
    rng = np.random.default_rng([task.data_seed, 2])

    def own_rows(count: int) -> dict[str, np.ndarray]:
        ends = np.cumsum([held_out_rows(count, share) for share in (task.validation_share, task.test_share)])
        validation, test, train = np.split(rng.permutation(count), ends)
        parts = {"train": train[: task.train_rows], "val": validation[: task.validation_rows], "test": test}
        return {name: rows for name, rows in parts.items() if len(rows)}

    def validation_rows(count: int) -> dict[str, np.ndarray]:
        return {"val": rng.permutation(count)[: task.validation_rows]}

    tables = _draw(_table(task, task.data, fetch), own_rows)
    tables |= _draw(_table(task, task.validation_data, fetch), validation_rows) if task.validation_data else {}
    return tables | ({"test": _table(task, task.test_data, fetch)} if task.test_data else {})


def _draw(table: pa.Table, choose: Callable[[int], dict[str, np.ndarray]]) -> dict[str, pa.Table]:
    """Column by column, each making room for the next, so that the table is never held twice."""
    chosen = {name: np.sort(rows) for name, rows in choose(len(table)).items()}
    schema, columns = table.schema, deque(table.columns)
    del table
    parts: dict[str, list[Any]] = {name: [] for name in chosen}
    while columns:
        column = columns.popleft()
        for name, rows in chosen.items():
            parts[name].append(column if len(rows) == len(column) else column.take(rows))
    return {name: pa.Table.from_arrays(each, schema=schema) for name, each in parts.items()}


def _targets(column: pa.ChunkedArray, task: ResolvedTask) -> np.ndarray:
    if not task.classes:
        return np.array(column.to_numpy())
    distinct, known = pc.unique(column), Categories(task.classes)
    classes = np.array([known.find(label_text(value)) for value in distinct.to_pylist()])
    return classes[pc.index_in(column, distinct).to_numpy()]
