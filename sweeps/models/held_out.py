"""Where a task's validation and test rows come from: data sets of their own, or shares of the training data."""

from typing import Any, NamedTuple

from ..catalog import Catalog
from ..datasets import Dataset
from ..errors import InputError
from .keys import SplitKeys


class Sources(NamedTuple):
    """`others` and `shares` are by `validation` and `test`, each of which is in one of the two."""

    train: Dataset
    others: dict[str, Dataset]
    shares: dict[str, float]

    @property
    def fields(self) -> dict[str, Any]:
        """Of a resolved task."""
        tables = {f"{part}_data": each.table for part, each in self.others.items()}
        return {"data": self.train.table} | tables | {f"{part}_share": share for part, share in self.shares.items()}


def sources_of(model: str, keys: SplitKeys, catalog: Catalog, default_share: float | None = None) -> Sources:
    """Unless given, the default share is the data's own."""
    if not keys.data:
        raise InputError("task.data", f"is required for {model}")
    source = catalog.data(keys.data, "task.data")
    default = source.validation or default_share or source.default_share
    held_out: dict[str, Dataset | float] = {
        part: catalog.data(given, f"task.{part}").train if isinstance(given, str) else given or 0.0
        for part, given in (
            ("validation", default if keys.validation is None else keys.validation),
            ("test", keys.test),
        )
    }
    others = {part: each for part, each in held_out.items() if isinstance(each, Dataset)}
    used = (source.train.hash, getattr(others.get("validation"), "hash", None))
    if "test" in others and others["test"].hash in used:
        raise InputError("task.test", "is the training or validation data; a test set must be one of its own")
    shares = {part: each for part, each in held_out.items() if not isinstance(each, Dataset)}
    return Sources(source.train, others, shares)
