"""The weights that a sweep kept."""

import io
from typing import TYPE_CHECKING

import numpy as np

from .calls import Calls, _path

if TYPE_CHECKING:
    from torch import Tensor


class Weights(dict[str, "Tensor"]):
    """A `state_dict`, with the step size and seed of its run."""

    lr: float
    seed: int


class WeightCalls(Calls):
    def weights(self, sweep_id: str, label: str) -> Weights:
        """Those of the method's best run, if the spec had `keep_weights: best`."""
        import torch

        response = self._connection.request("GET", _path("sweeps", sweep_id, "weights"), {"label": label})
        with np.load(io.BytesIO(response.content)) as arrays:
            weights = Weights({name: torch.from_numpy(each) for name, each in arrays.items()})
        weights.lr, weights.seed = float(response.headers["Stepsweep-Lr"]), int(response.headers["Stepsweep-Seed"])
        return weights
