"""Columns to numbers. Each function takes every split, and learns from `train`."""

import io
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ...sweeps.datasets import Categories
from ...sweeps.problem import ResolvedTask
from .description import DEEP_GREY_MODES, describe_column
from .table import fact, in_label_order, label_text

# Below this share of non-zeros a matrix is kept sparse.
SPARSE_BELOW = 0.3
# Centring fills a matrix, so a sparse one with more cells than this is only scaled.
MOST_CELLS_TO_CENTRE = 50_000_000

Tables = dict[str, pa.Table]
Matrices = dict[str, Any]


def matrices(tables: Tables, task: ResolvedTask) -> Matrices:
    categorical = set(task.categorical)
    blocks = [_block(tables, name, name in categorical) for name in task.features]
    train = [block["train"] for block in blocks]
    filled = sum(block.nnz if sparse.issparse(block) else block.size for block in train)
    if filled < SPARSE_BELOW * len(tables["train"]) * sum(block.shape[1] for block in train):
        return {name: sparse.hstack([sparse.csr_array(block[name]) for block in blocks], "csr") for name in tables}
    return {name: _side_by_side([dense(block[name]) for block in blocks]) for name in tables}


def _side_by_side(blocks: list[np.ndarray]) -> np.ndarray:
    """`np.hstack` in bands of rows that fit in cache, which for many single columns is several times faster."""
    joined = np.empty((len(blocks[0]), sum(block.shape[1] for block in blocks)))
    for start in range(0, len(joined), 2048):
        np.concatenate([block[start : start + 2048] for block in blocks], axis=1, out=joined[start : start + 2048])
    return joined


def dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _block(tables: Tables, name: str, categorical: bool) -> Matrices:
    kind = tables["train"][name].type
    if categorical:
        return _one_hot({split: table[name] for split, table in tables.items()})
    if pa.types.is_map(kind):
        return _sparse_features(tables, name)
    if pa.types.is_large_binary(kind):
        return {
            split: _from_0_to_1(each, np.float64).reshape(len(each), -1) for split, each in images(tables, name).items()
        }
    values = {split: _numbers(table[name]).reshape(len(table), -1) for split, table in tables.items()}
    if fact(tables["train"].field(name), "dates"):
        # Counted from 1970, they would be a huge and nearly constant input.
        earliest = pc.min(tables["train"][name]).as_py() or 0
        values = {split: days - earliest for split, days in values.items()}
    if not any(np.isnan(each).any() for each in values.values()):
        return values
    means = np.ma.masked_invalid(values["train"]).mean(axis=0).filled(0)
    return {split: np.where(np.isnan(each), means, each) for split, each in values.items()}


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    return (pc.list_flatten(column) if pa.types.is_fixed_size_list(column.type) else column).to_numpy()


def _one_hot(columns: dict[str, pa.ChunkedArray]) -> Matrices:
    """A missing cell is a category of its own. A category that training never saw sets no column."""
    seen = [label_text(value) for value in in_label_order(pc.unique(columns["train"]).drop_null().to_pylist())]
    known, has_missing = Categories(seen), bool(columns["train"].null_count)

    def position(value: Any) -> int:
        if value is None:
            return len(seen) if has_missing else -1
        return -1 if (found := known.find(label_text(value))) is None else found

    encoded = {}
    for split, column in columns.items():
        distinct = pc.unique(column)
        positions = np.array([position(value) for value in distinct.to_pylist()])
        hot = positions[pc.index_in(column, distinct).to_numpy()]
        rows = np.flatnonzero(hot >= 0)
        shape = (len(hot), len(seen) + has_missing)
        encoded[split] = sparse.csr_array((np.ones(len(rows)), (rows, hot[rows])), shape=shape)
    return encoded


def _sparse_features(tables: Tables, name: str) -> Matrices:
    """The training file sets the width: no weight could be learned for a feature that only validation has."""
    field = tables["train"].field(name)
    first, width = fact(field, "first"), fact(field, "shape")[0]
    encoded = {}
    for split, table in tables.items():
        column = table[name].combine_chunks()
        indices = column.keys.to_numpy()
        shape = (len(column), max(first + width, int(indices.max(initial=0)) + 1))
        matrix = sparse.csr_array((column.items.to_numpy(), indices, column.offsets.to_numpy()), shape)
        encoded[split] = matrix[:, first : first + width]
        encoded[split].eliminate_zeros()
    return encoded


def images(tables: Tables, name: str) -> Matrices:
    """Rows × height × width × channels. Only bytes still need dividing by 255."""
    field = tables["train"].field(name)
    if pa.types.is_fixed_size_list(field.type):
        height, width = fact(field, "shape")[:2]
        return {split: _numbers(table[name]).reshape(len(table), height, width, -1) for split, table in tables.items()}
    shape = describe_column(field, tables["train"][name]).shape
    decoded = {split: _decoded(table[name], shape, split) for split, table in tables.items()}
    if all(pixels.dtype == np.uint8 for pixels in decoded.values()):
        return decoded
    return {split: _from_0_to_1(pixels, np.float32) for split, pixels in decoded.items()}


def _decoded(column: pa.ChunkedArray, shape: list[int], split: str) -> np.ndarray:
    """Bytes or, once an image has more than 8 bits, fractions of white."""
    from PIL import Image

    height, width, channels = shape
    pixels: np.ndarray = np.zeros((len(column), *shape), np.uint8)
    for row, content in enumerate(column.to_pylist()):
        try:
            image = Image.open(io.BytesIO(content or b""))
            is_deep = image.mode in DEEP_GREY_MODES
            converted = image.convert("F" if is_deep else "L" if channels == 1 else "RGB")
        except OSError as error:
            raise ValueError(f"image {row + 1} of the {split} rows is missing or damaged") from error
        values = np.asarray(converted.resize((width, height))).reshape(height, width, -1)
        if is_deep:
            pixels, values = _from_0_to_1(pixels, np.float32), values / (1 if image.mode == "F" else 65535)
        pixels[row] = values if pixels.dtype == np.uint8 else _from_0_to_1(values, np.float32)
    return pixels


def _from_0_to_1(pixels: np.ndarray, dtype: type) -> np.ndarray:
    return np.divide(pixels, 255, dtype=dtype) if pixels.dtype == np.uint8 else pixels.astype(dtype, copy=False)


def scaled(matrix: Any, factors: np.ndarray) -> Any:
    return sparse.csr_array(matrix * factors) if sparse.issparse(matrix) else matrix * factors


def standardized(splits: Matrices) -> Matrices:
    train = splits["train"]
    if sparse.issparse(train) and train.shape[0] * train.shape[1] > MOST_CELLS_TO_CENTRE:
        deviation = np.sqrt(np.maximum(train.power(2).mean(axis=0) - train.mean(axis=0) ** 2, 0))
        return {name: scaled(x, 1 / np.where(deviation > 0, deviation, 1)) for name, x in splits.items()}
    train = dense(train)
    # A constant column becomes exactly zero, and not rounding error scaled up.
    varies = np.ptp(train, axis=0) > 0
    mean, deviation = np.where(varies, train.mean(axis=0), train[0]), np.where(varies, train.std(axis=0), 1)
    return {name: (dense(x) - mean) / deviation for name, x in splits.items()}


def mean_square_of_nonzeros(matrix: Any) -> np.ndarray:
    """For each column; 0 for a column of zeros."""
    squares = matrix.power(2).sum(axis=0) if sparse.issparse(matrix) else np.einsum("ij,ij->j", matrix, matrix)
    return squares / np.maximum((matrix != 0).sum(axis=0), 1)


def scale_spread(matrix: Any) -> float | None:
    scales = np.sqrt(mean_square_of_nonzeros(matrix))
    return float(scales.max() / scales[scales > 0].min()) if scales.any() else None
