"""stepsweep's batch order, so that the peers' results can be checked against its own."""

import numpy as np


def batch_order(seed: int, rows: int, batch_size: int, steps: int) -> np.ndarray:
    rng, per_epoch = np.random.default_rng(seed), rows // batch_size
    epochs = [rng.permutation(rows)[: per_epoch * batch_size] for _ in range(-(-steps // per_epoch))]
    return np.concatenate(epochs).reshape(-1, batch_size)[:steps]
