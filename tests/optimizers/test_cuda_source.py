"""The CUDA kernel's source and its table of addresses, run on a CPU one thread after another."""

import ctypes
import shutil
import subprocess

import pytest
import torch

from stepsweep.optimizers import RULES
from stepsweep.optimizers.jit import cuda
from stepsweep.optimizers.update import update
from stepsweep.optimizers.variant import variant_of

BEFORE = """
#include <math.h>
#include <string.h>
#define __global__
#define __shared__ static
#define __syncthreads()
struct { unsigned x, y; } blockIdx, threadIdx;
double __longlong_as_double(long long bits) { double value; memcpy(&value, &bits, 8); return value; }
"""
AFTER = """
extern "C" void launch(unsigned blocks, unsigned runs, unsigned threads, Argument** argument) {
  for (blockIdx.y = 0; blockIdx.y < runs; blockIdx.y++) for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
    for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) update(**argument);
}
"""


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
@pytest.mark.parametrize("name", ["kate", "adamw", "lion"])
def test_it_equals_the_kernel_for_a_cpu(name, tmp_path):
    variant = variant_of(RULES[name], RULES[name].constants([RULES[name].defaults]))
    arrays, lr = ("w", "g", *variant.state), torch.tensor([0.1, 1, 2], dtype=torch.float64)
    signature = cuda.Signature(variant, 4, arrays, (("lr", True), ("t", False)))
    source = (BEFORE + cuda.source_of(signature) + AFTER).encode()
    subprocess.run(["g++", "-shared", "-fPIC", "-o", tmp_path / "k.so", "-xc++", "-"], input=source, check=True)

    def launch(function, blocks, runs, depth, threads, *rest):
        ctypes.CDLL(tmp_path / "k.so").launch(blocks, runs, threads, ctypes.c_void_p(rest[-2]))
        return (0,)

    def parameters():
        generator = torch.Generator().manual_seed(0)
        return [
            {key: torch.rand(3, size, generator=generator) for key in arrays} for size in [2500, 0, 1024, *[5] * 120]
        ]

    kernel, expected, actual = object.__new__(cuda.CudaUpdate), parameters(), parameters()
    vars(kernel).update(_signature=signature, _launch=launch, _function=None)
    blocks = tuple((each["w"].shape[1], *(each[key].data_ptr() for key in arrays)) for each in actual)
    kernel(blocks, {"lr": lr.data_ptr(), "t": 3.0}, runs=3, stream=0)
    update(variant, expected, {"lr": lr, "t": 3.0}, runs=3)
    torch.testing.assert_close(actual, expected)
