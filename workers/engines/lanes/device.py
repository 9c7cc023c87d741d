"""Whether this process can use its GPU, and how it is set up."""

import os
import subprocess
from contextlib import suppress
from functools import cache

import torch

from ....sweeps.errors import first_line


def driver_and_gpus() -> tuple[str, list[str]] | None:
    """What the driver says, whatever torch makes of it. None without one."""
    query = ["nvidia-smi", "--query-gpu=driver_version,name", "--format=csv,noheader"]
    with suppress(OSError, subprocess.SubprocessError):
        lines = subprocess.run(query, capture_output=True, text=True, check=True, timeout=30).stdout.splitlines()
        found = [line.split(", ", 1) for line in lines]
        return (found[0][0], [name for _, name in found]) if found else None
    return None


def torch_build() -> str:
    return f"torch {torch.__version__}, built for " + (
        f"CUDA {torch.version.cuda}" if torch.version.cuda else "CPUs only"
    )


@cache
def why_unusable() -> str | None:
    # Else the lanes' streams would share eight queues, and wait for each other.
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
    try:
        (torch.ones(1, device="cuda") + 1).item()
    except Exception as error:
        found = driver_and_gpus()
        machine = f"driver {found[0]} and a {found[1][0]}" if found else "no NVIDIA driver"
        cause = first_line(error)
        return (
            f"torch cannot use this worker's GPU ({cause}). The node has {machine}, and {torch_build()}. "
            "Install a build of torch for this driver and GPU, or train on CPUs with `resources: {gpu: 0}`. "
            "`stepsweep doctor` checks a node."
        )
    return None


def gpu_name() -> str | None:
    return None if why_unusable() else torch.cuda.get_device_name()


def configure(is_deterministic: bool) -> None:
    """`float32` means float32 in every product, where torch would round a convolution's inputs to TF32."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic = False, True
    if is_deterministic != torch.are_deterministic_algorithms_enabled():
        torch.use_deterministic_algorithms(is_deterministic)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
