"""A run's own stream of random numbers."""

import random
from typing import Any

import numpy as np
import torch


def seed_generators(seed: int) -> None:
    """Those of the host."""
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)


def host_state() -> tuple[Any, ...]:
    return random.getstate(), np.random.get_state(), torch.get_rng_state()


def _set_host_state(state: tuple[Any, ...]) -> None:
    random.setstate(state[0])
    np.random.set_state(state[1])
    torch.set_rng_state(state[2])


class Randomness:
    """Inside `with`, the global generators continue this stream. Afterwards they are as they were."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self._seed = seed
        self.on_host: tuple[Any, ...] | None = None
        # A CUDA graph draws from the generator that it was captured with, so each run needs one of its own.
        self._on_gpu = torch.Generator(device).manual_seed(seed) if device.type == "cuda" else None

    def __enter__(self) -> None:
        self._outside = host_state()
        if self.on_host is None:
            seed_generators(self._seed)
        else:
            _set_host_state(self.on_host)
        if self._on_gpu:
            self._outside_on_gpu = _default_on_gpu().graphsafe_get_state()
            _default_on_gpu().graphsafe_set_state(self._on_gpu)

    def __exit__(self, *exception: object) -> None:
        self.on_host = host_state()
        _set_host_state(self._outside)
        if self._on_gpu:
            _default_on_gpu().graphsafe_set_state(self._outside_on_gpu)

    def state(self) -> Any:
        return self.on_host, self._on_gpu and self._on_gpu.get_state()

    def restore(self, state: Any) -> None:
        self.on_host, on_gpu = state
        if self._on_gpu:
            self._on_gpu.set_state(on_gpu)


def _default_on_gpu() -> torch.Generator:
    device = torch.cuda.current_device()
    return torch.cuda.default_generators[device]
