"""A rule applied to arrays in main memory, in one pass."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial

import numpy as np

from ..variant import Variant
from .kernel import Kernel, Program
from .values import FLOAT, FLOAT32, INT, ON_VALUES

_VECTOR_BYTES = 64
_ITEMS_PER_THREAD = 1 << 18


@lru_cache(maxsize=256)
def _compile(variant: Variant, item_bytes: int, arrays: tuple[str, ...], numbers: tuple[str, ...]) -> Program:
    kernel, lanes = Kernel(), _VECTOR_BYTES // item_bytes
    for row in kernel.range(0, kernel.integer("rows")):
        entry = kernel.array("table", INT).offset(row * (3 + len(arrays)))
        start, stop, per_run = entry[0], entry[1], entry[2]
        for run in kernel.range(0, kernel.integer("runs")):
            scalars = {name: kernel.array(f"number {name}", FLOAT)[run] for name in numbers}
            memory = {
                name: kernel.array_at(entry[3 + column], FLOAT if item_bytes == 8 else FLOAT32).offset(run * per_run)
                for column, name in enumerate(arrays)
            }
            position = kernel.zeros(INT)
            position[0] = start
            for width in (lanes, 1):
                for index in kernel.range(position[0], stop - (width - 1), width):
                    here = {name: array.offset(index, width) for name, array in memory.items()}
                    values = scalars | {name: item[0] for name, item in here.items()}
                    for name, value in variant.step.compute(values, ON_VALUES).items():
                        here[name][0] = value
                    position[0] = index + width
    return kernel.compile()


@cache
def _threads(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor()


def fused_update(
    variant: Variant,
    item_bytes: int,
    arrays: tuple[str, ...],
    blocks: Sequence[Sequence[int]],
    numbers: Mapping[str, np.ndarray],
    threads: int,
) -> None:
    """Update in place. A block is its items per run, then an address for each of `arrays`; `numbers` are per run."""
    program = _compile(variant, item_bytes, arrays, tuple(numbers))
    runs = len(numbers["lr"])
    named = {f"number {name}": values for name, values in numbers.items()}
    sizes = [block[0] for block in blocks]
    parts = max(1, min(threads, runs * sum(sizes) // _ITEMS_PER_THREAD))
    tables = np.zeros((parts, len(blocks), 3 + len(arrays)), np.int64)
    tables[:, :, 1], tables[:, :, 2:] = sizes, blocks
    for part in range(1, parts):
        # On whole vectors, so that the number of threads changes no rounding.
        tables[part - 1, :, 1] = tables[part, :, 0] = tables[0, :, 2] * part // parts // _VECTOR_BYTES * _VECTOR_BYTES
    update_part = partial(program, rows=len(blocks), runs=runs, **named)
    others = [_threads(os.getpid()).submit(update_part, table=table) for table in tables[1:]]
    update_part(table=tables[0])
    for other in others:
        other.result()
