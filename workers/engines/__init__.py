"""The engines, behind `interface.py`: compiled kernels for linear models, eager torch, and lanes of CUDA graphs.

`networks/` and `rows/` hold what the two engines on torch share, and `cpu_tricks/` what makes a CPU faster.
"""

from ...sweeps.planning.widths import EngineName
from ...sweeps.problem import Problem
from ..task import Task
from .interface import Engine


def load_engine(name: EngineName, task: Task, problem: Problem, device: str, threads: int) -> Engine:
    # Each is imported when it is needed: torch takes seconds, and linear models do without it.
    if name == "simd":
        from .simd.engine import SimdEngine

        return SimdEngine(task, problem)
    if name == "eager":
        from .eager import EagerEngine

        return EagerEngine(task, problem, device, threads)
    from .lanes.engine import LaneEngine

    return LaneEngine(task, problem, device, threads)
