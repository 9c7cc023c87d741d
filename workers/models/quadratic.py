import numpy as np

from ...sweeps.models.quadratic import QuadraticKeys
from ...sweeps.problem import ResolvedTask
from ..data.splits import Data, Fetch, Split
from ..engines.simd.objective import Objective
from .linear import LinearTask, linear_task


def build(task: ResolvedTask, fetch: Fetch, device: str) -> LinearTask:
    """Its one row of data holds the eigenvalues."""
    keys = QuadraticKeys.of(task)
    eigenvalues = np.geomspace(keys.L, keys.mu, keys.dimension)[::-1].copy()
    data = Data({"train": Split(eigenvalues[None], np.zeros(1))}, classes=0)
    return linear_task(Objective(data, "quadratic", has_intercept=False))
