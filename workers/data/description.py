"""What is said of a stored column: its kind, and what planning needs to know of its values."""

import io
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...sweeps.datasets import MAX_CLASSES, TARGET_NAMES, Column
from ...sweeps.errors import InputError
from .table import fact, in_label_order, label_text

DEEP_GREY_MODES = ("I;16", "I;16B", "I;16L", "I", "F")
_ID_NAME = re.compile(r"(?i:(.*[_ .-])?(id|index|idx|uuid)|unnamed.*)|.*[a-z]I[dD]")
_FEWEST_ROWS_TO_JUDGE = 20
_FEW_VALUES, _MOST_LONG_LISTS = 20, 100


def with_fewer_values(columns: list[Column]) -> list[Column]:
    """Only a target's values are needed, and in a wide table it stands near an end or is called so."""
    long = [each for each in columns if len(each.values) > _FEW_VALUES and each.name.lower() not in TARGET_NAMES]
    inner = {each.name for each in long[_MOST_LONG_LISTS:-_MOST_LONG_LISTS]}
    return [each.model_copy(update={"values": []}) if each.name in inner else each for each in columns]


def are_categories(distinct: int, cells: int) -> bool:
    return distinct <= min(MAX_CLASSES, max(_FEWEST_ROWS_TO_JUDGE / 2, cells / 2))


def describe_column(column: pa.Field, values: pa.ChunkedArray) -> Column:
    common = {"name": column.name, "missing": values.null_count, "doubt": fact(column, "doubt")}
    if fact(column, "dates"):
        distinct = pc.count_distinct(values).as_py()
        return Column(kind="date", distinct=distinct if distinct <= MAX_CLASSES else None, **common)
    if pa.types.is_floating(column.type):
        return Column(kind="number", **common, **_describe_numbers(column.name, values.drop_null()))
    if pa.types.is_string(column.type):
        common["characters"] = pc.sum(pc.utf8_length(values), min_count=0).as_py()
        common["bytes"] = pc.sum(pc.binary_length(values), min_count=0).as_py()
        return Column(
            **common, **({"kind": "text"} if fact(column, "corpus") else _describe_strings(values.drop_null()))
        )
    if pa.types.is_map(column.type):
        nonzeros = sum(len(chunk.keys) for chunk in values.chunks)
        return Column(kind="sparse", shape=fact(column, "shape"), nonzeros=nonzeros, **common)
    if pa.types.is_fixed_size_list(column.type):
        _refuse_infinity(column.name, pc.list_flatten(values))
        return Column(kind="array", shape=fact(column, "shape"), **common)
    if pa.types.is_large_binary(column.type) and (shape := _image_shape(values)):
        return Column(kind="image", shape=shape, **common)
    return Column(kind="other", **common)


def _refuse_infinity(name: str, numbers: pa.ChunkedArray) -> None:
    if pc.any(pc.is_inf(numbers)).as_py():
        raise InputError("", f"column {name!r} holds an infinite number; replace it, or leave the cell empty")


def _describe_numbers(name: str, values: pa.ChunkedArray) -> dict[str, Any]:
    _refuse_infinity(name, values)
    numbers = values.to_numpy()
    whole = bool((numbers == np.rint(numbers)).all())
    distinct = np.unique(numbers[: 5 * MAX_CLASSES])
    mostly_distinct = len(distinct) > 0.5 * min(len(numbers), 5 * MAX_CLASSES)
    if len(distinct) <= MAX_CLASSES:
        distinct = np.unique(pc.unique(values).to_numpy())
    few = len(distinct) <= MAX_CLASSES
    counts_rows = len(numbers) >= _FEWEST_ROWS_TO_JUDGE and whole and bool((np.diff(numbers) == 1).all())
    return {
        "whole": whole,
        "distinct": len(distinct) if few else None,
        "values": [label_text(each) for each in distinct.tolist()] if few and (whole or len(distinct) <= 2) else [],
        "identifier": counts_rows or (whole and mostly_distinct and bool(_ID_NAME.fullmatch(name))),
    }


def _describe_strings(values: pa.ChunkedArray) -> dict[str, Any]:
    distinct = pc.unique(values)
    if not are_categories(len(distinct), len(values)):
        has_words = pc.any(pc.match_substring(distinct, " ")).as_py()
        return {"kind": "text", "distinct": len(distinct), "identifier": len(distinct) == len(values) and not has_words}
    return {"kind": "category", "distinct": len(distinct), "values": in_label_order(distinct.to_pylist())}


def _image_shape(values: pa.ChunkedArray) -> list[int] | None:
    """From the first image, to whose size the rest are brought. One coloured image among the first makes all so."""
    from PIL import Image

    try:
        images = [Image.open(io.BytesIO(each or b"")) for each in values[:100].to_pylist()]
    except (OSError, Image.DecompressionBombError):
        return None
    is_grey = all(image.mode in ("1", "L", "LA", *DEEP_GREY_MODES) for image in images)
    return [images[0].height, images[0].width, 1 if is_grey else 3]
