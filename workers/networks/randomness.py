"""A run's own stream of random numbers."""

import random
from typing import Any

import numpy as np
import torch


class Randomness:
    """Inside `with`, the global generators continue this stream, whatever has used them since."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self._seed, self._on_gpu = seed, device.type == "cuda"
        self._state: Any = None

    def __enter__(self) -> None:
        if self._state is None:
            random.seed(self._seed)
            np.random.seed(self._seed)
            torch.manual_seed(self._seed)
            return
        random.setstate(self._state[0])
        np.random.set_state(self._state[1])
        torch.set_rng_state(self._state[2])
        if self._on_gpu:
            torch.cuda.set_rng_state(self._state[3])

    def __exit__(self, *exception: object) -> None:
        on_gpu = torch.cuda.get_rng_state() if self._on_gpu else None
        self._state = random.getstate(), np.random.get_state(), torch.get_rng_state(), on_gpu
