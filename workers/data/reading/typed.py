"""Columns whose type the file states."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..table import Table, is_numeric
from .texts import as_days, read_texts

_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType


def add_typed(table: Table, name: str, values: Any) -> None:
    kind, types = values.type, pa.types
    if isinstance(kind, pa.FixedShapeTensorType) and not values.null_count:
        table.add_array(name, values.combine_chunks().to_numpy_ndarray())
    elif isinstance(kind, pa.BaseExtensionType):
        add_typed(table, name, values.cast(kind.storage_type))
    elif types.is_dictionary(kind):
        add_typed(table, name, values.cast(kind.value_type))
    elif types.is_struct(kind) and "bytes" in kind.names:  # An image, as Hugging Face stores it.
        add_typed(table, name, pc.struct_field(values, "bytes"))
    elif types.is_struct(kind):
        for position, part in enumerate(kind.names):
            add_typed(table, f"{name}.{part}", pc.struct_field(values, position))
    elif is_numeric(kind) or types.is_null(kind):
        table.add(name, values.cast(pa.float64()) if types.is_null(kind) or types.is_float16(kind) else values)
    elif (types.is_date(kind) or types.is_timestamp(kind)) and not table.as_written:
        as_days(values).add_to(table, name)
    elif types.is_duration(kind):
        microseconds = values.cast(pa.duration("us"), safe=False).cast(pa.int64())
        table.add(name, pc.divide(microseconds.cast(pa.float64(), safe=False), 1e6))
        table.remark("durations are read as seconds", name)
    elif types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind) or types.is_temporal(kind):
        read_texts(values.cast(pa.string()), table.as_written).add_to(table, name)
    elif types.is_binary(kind) or types.is_large_binary(kind):
        table.add(name, values.cast(pa.large_binary()))
    elif (array := _rectangular(values)) is not None:
        table.add_array(name, array)
    else:
        held = "lists that are not all numbers of one shape" if isinstance(kind, _LISTS) else f"{kind!s:.40}"
        table.add(name, pa.nulls(len(values)), doubt=f"holds {held}")


def _rectangular(values: Any) -> np.ndarray | None:
    """Nested lists of numbers as one array, if every row has the same shape."""
    shape = [len(values)]
    while isinstance(values.type, _LISTS):
        lengths = pc.unique(pc.list_value_length(values)).to_pylist()
        if len(lengths) != 1 or not lengths[0]:
            return None
        shape, values = [*shape, lengths[0]], pc.list_flatten(values)
    if not is_numeric(values.type):
        return None
    if values.type not in (pa.uint8(), pa.float32()):
        values = values.cast(pa.float32() if pa.types.is_boolean(values.type) else pa.float64(), safe=False)
    return values.to_numpy(zero_copy_only=False).reshape(shape)
