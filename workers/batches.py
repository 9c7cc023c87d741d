"""The order in which a seed visits the rows."""

import numpy as np


class BatchOrder:
    """Each epoch is the next permutation from the seed's generator, and a short last batch is dropped."""

    def __init__(self, seed: int, rows: int, batch_size: int) -> None:
        self._rng, self._rows, self._batch_size = np.random.default_rng(seed), rows, batch_size
        self._left = np.empty((0, batch_size), np.int64)

    def take(self, steps: int) -> np.ndarray:
        """The rows of the next `steps` batches."""
        if self._batch_size == self._rows:
            return np.broadcast_to(np.arange(self._rows), (steps, self._rows))
        per_epoch = self._rows // self._batch_size
        if (epochs := -(-(steps - len(self._left)) // per_epoch)) > 0:
            # Shuffles row after row, and so draws exactly what repeated calls of `permutation` would.
            orders = np.tile(np.arange(self._rows), (epochs, 1))
            self._rng.permuted(orders, axis=1, out=orders)
            fresh = orders[:, : per_epoch * self._batch_size].reshape(-1, self._batch_size)
            self._left = np.concatenate([self._left, fresh])
        batches, self._left = self._left[:steps], self._left[steps:]
        return batches


def sample_rows(rows: int, most: int) -> np.ndarray:
    """The same rows for every run, so that curves can be compared."""
    return np.arange(rows) if rows <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
