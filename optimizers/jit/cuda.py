"""A rule as one CUDA kernel over many parameters. NVRTC compiles it in a fraction of a second, with no C compiler."""

import ctypes
import struct
from collections.abc import Mapping
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ..terms import FUNCTIONS
from ..variant import Variant

_THREADS, _ITEMS_PER_THREAD = 256, 4
# The table of addresses travels as the kernel's argument, which holds 4 KB, and which a CUDA graph records.
_ARGUMENT_WORDS = 512
_FORMS = {
    **{name: f"{{}} {sign} {{}}" for name, sign in {"add": "+", "sub": "-", "mul": "*", "div": "/"}.items()},
    **{name: f"{{}} {sign} {{}}" for name, sign in {"gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items()},
    **{name: f"{name}({{}})" for name in FUNCTIONS},
    "pow": "pow({}, {})",
    "abs": "fabs({})",
    "where": "{} != 0 ? {} : {}",
}
_KERNEL = """
typedef {item} item;
struct Argument {{ long long numbers[{numbers}], first_block[{rows}], size[{rows}]; item* array[{arrays}][{rows}]; }};
extern "C" __global__ void update(const Argument a) {{
  int row = 0;
  for (int jump = 256; jump; jump /= 2)
    if (row + jump < {rows} && a.first_block[row + jump] <= blockIdx.x) row += jump;
  const long long run = blockIdx.y, size = a.size[row];
  const long long first = (blockIdx.x - a.first_block[row]) * {threads} * {items} + threadIdx.x;
  item held[{arrays}][{items}];
  #pragma unroll
  for (int k = 0; k < {items}; k++) if (first + k * {threads} < size)
    for (int n = 0; n < {arrays}; n++) held[n][k] = a.array[n][row][run * size + first + k * {threads}];
  __shared__ double common[{commons}];
  if (threadIdx.x == 0) {{ {once} }}
  __syncthreads();
  #pragma unroll
  for (int k = 0; k < {items}; k++) if (first + k * {threads} < size) {{
    const long long at = run * size + first + k * {threads};
    {each}
  }}
}}
"""


Blocks = tuple[tuple[int, ...], ...]
"""For each parameter, its items per run and then an address for each array."""


class Signature(NamedTuple):
    variant: Variant
    item_bytes: int
    arrays: tuple[str, ...]
    numbers: tuple[tuple[str, bool], ...]
    """Each number's name, and whether it comes as the address of one float64 for each run."""

    @property
    def rows(self) -> int:
        return (_ARGUMENT_WORDS - len(self.numbers)) // (2 + len(self.arrays))


class _Variable(NamedTuple):
    text: str
    is_common: bool
    """Whether all coordinates share it. It is then computed once for a block, in float64."""


def source_of(signature: Signature) -> str:
    once: list[str] = []
    each: list[str] = []

    def common(expression: str) -> _Variable:
        once.append(f"common[{len(once)}] = {expression};")
        return _Variable(f"common[{len(once) - 1}]", True)

    def text_of(value: Any) -> str:
        return value.text if isinstance(value, _Variable) else f"__longlong_as_double({_bits(value)}LL)"

    def write(form: str, *operands: Any) -> _Variable:
        if all(not isinstance(operand, _Variable) or operand.is_common for operand in operands):
            return common(form.format(*map(text_of, operands)))
        each.append(f"const item x{len(each)} = {form.format(*(f'item({text_of(one)})' for one in operands))};")
        return _Variable(f"x{len(each) - 1}", False)

    values = {name: _Variable(f"held[{at}][k]", False) for at, name in enumerate(signature.arrays)}
    for at, (name, is_address) in enumerate(signature.numbers):
        word = f"a.numbers[{at}]"
        values[name] = common(f"((const double*){word})[run]" if is_address else f"__longlong_as_double({word})")
    results = signature.variant.step.compute(values, {name: partial(write, form) for name, form in _FORMS.items()})
    each += [f"a.array[{signature.arrays.index(name)}][row][at] = {text_of(new)};" for name, new in results.items()]
    return _KERNEL.format(
        item="double" if signature.item_bytes == 8 else "float",
        numbers=len(signature.numbers),
        rows=signature.rows,
        arrays=len(signature.arrays),
        threads=_THREADS,
        items=_ITEMS_PER_THREAD,
        commons=len(once),
        once="\n".join(once),
        each="\n".join(each),
    )


def _bits(number: float) -> int:
    return struct.unpack("q", struct.pack("d", number))[0]


def _checked(answer: tuple[Any, ...]) -> Any:
    if answer[0]:
        raise RuntimeError(f"CUDA answered {answer[0].name}")
    return answer[-1]


def machine_code(signature: Signature, capability: tuple[int, int]) -> bytes:
    from cuda.bindings import nvrtc  # It comes with torch's CUDA builds.

    program = _checked(nvrtc.nvrtcCreateProgram(source_of(signature).encode(), b"update.cu", 0, [], []))
    _checked(nvrtc.nvrtcCompileProgram(program, 1, [b"--gpu-architecture=sm_%d%d" % capability]))
    code = b" " * _checked(nvrtc.nvrtcGetCUBINSize(program))
    _checked(nvrtc.nvrtcGetCUBIN(program, code))
    nvrtc.nvrtcDestroyProgram(program)
    return code


class CudaUpdate:
    """For the current device."""

    def __init__(self, signature: Signature, capability: tuple[int, int]) -> None:
        from cuda.bindings import driver

        self._signature, self._launch = signature, driver.cuLaunchKernel
        module = _checked(driver.cuModuleLoadData(machine_code(signature, capability)))
        self._function = _checked(driver.cuModuleGetFunction(module, b"update"))

    def __call__(self, blocks: Blocks, numbers: Mapping[str, Any], runs: int, stream: int) -> None:
        """A number may be an address."""
        words = [numbers[name] if is_address else _bits(numbers[name]) for name, is_address in self._signature.numbers]
        for table, grid in _tables(blocks, self._signature.rows):
            argument = ctypes.c_char_p(struct.pack(f"{len(words)}q", *words) + table)
            _checked(
                self._launch(self._function, grid, runs, 1, _THREADS, 1, 1, 0, stream, ctypes.addressof(argument), 0)
            )


@lru_cache(maxsize=64)
def _tables(blocks: Blocks, rows: int) -> list[tuple[bytes, int]]:
    """For each launch, the arrays of its `Argument` and the size of its grid."""
    launches = []
    for start in range(0, len(blocks), rows):
        columns = list(zip(*blocks[start : start + rows], strict=True))
        *firsts, grid = accumulate((-(-size // (_THREADS * _ITEMS_PER_THREAD)) for size in columns[0]), initial=0)
        table = np.full((1 + len(columns), rows), grid, np.int64)  # No block reaches a row that is not filled.
        table[:, : len(firsts)] = [firsts, *columns]
        launches += [(table.tobytes(), grid)] * bool(grid)
    return launches
