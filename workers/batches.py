"""The order in which a seed visits the rows."""

import numpy as np

MOST_ROWS_AT_ONCE = 1 << 20


class BatchOrder:
    """Each epoch is the next permutation from the seed's generator, and a short last batch is dropped."""

    def __init__(self, seed: int, rows: int, batch_size: int) -> None:
        self._rng, self._rows, self._batch_size = np.random.default_rng(seed), rows, batch_size
        self._left = np.empty((0, batch_size), np.int64)

    def take(self, steps: int) -> np.ndarray:
        """The rows of the next `steps` batches."""
        if self._has_one_batch:
            return np.broadcast_to(np.arange(self._rows), (steps, self._rows))
        per_epoch = self._rows // self._batch_size
        if (epochs := -(-(steps - len(self._left)) // per_epoch)) > 0:
            fresh = self._epochs(epochs)[:, : per_epoch * self._batch_size].reshape(-1, self._batch_size)
            self._left = np.concatenate([self._left, fresh])
        batches, self._left = self._left[:steps], self._left[steps:]
        return batches

    def skip(self, steps: int) -> "BatchOrder":
        at_once = longest_chunk(self._batch_size)
        for done in range(0, steps, at_once):
            self.take(min(at_once, steps - done))
        return self

    @property
    def _has_one_batch(self) -> bool:
        return self._batch_size == self._rows

    def _epochs(self, count: int) -> np.ndarray:
        # Shuffles row after row, and so draws exactly what repeated calls of `permutation` would.
        orders = np.tile(np.arange(self._rows), (count, 1))
        return self._rng.permuted(orders, axis=1, out=orders)


class WeightedOrder(BatchOrder):
    """Each epoch is `draws` rows, each as likely as its weight says."""

    _has_one_batch = False

    def __init__(self, seed: int, weights: np.ndarray, draws: int, replace: bool, batch_size: int) -> None:
        super().__init__(seed, draws, batch_size)
        self._chances, self._replace = weights / weights.sum(), replace

    def _epochs(self, count: int) -> np.ndarray:
        rows = len(self._chances)
        return np.stack([self._rng.choice(rows, self._rows, self._replace, self._chances) for _ in range(count)])


def longest_chunk(batch_size: int) -> int:
    return max(1, MOST_ROWS_AT_ONCE // batch_size)


def sample_rows(rows: int, most: int) -> np.ndarray:
    """The same rows for every run, so that curves can be compared."""
    return np.arange(rows) if rows <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
