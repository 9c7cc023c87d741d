"""What the service and its clients both know of data sets: the API's documents, and how names are written."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from ...sweeps.datasets import Dataset
from ...sweeps.spec.fields import key_of

NEW_SCHEDULE = "new"
DATA_KEYS = ("data", "validation", "test")


class DatasetVersion(Dataset):
    use_as: str
    """What to write under `task.data`."""
    target: str | None
    """The column that is predicted unless `task.target_column` says otherwise."""
    schedules: list[str] = []
    """The names of the schedules that train on the latest version of `use_as`."""


class NamedDataset(BaseModel):
    name: str
    summary: str
    uploaded: bool
    owner: str | None = None
    """None for known data, and for uploads to 0.1.0."""


class DeletedData(BaseModel):
    versions: int
    still_held_as: list[str]
    """Other uploads of the same files, which keep their bytes stored."""


def numbered(filename: str, number: int) -> str:
    """`train.csv`, `train-2.csv`, and so on."""
    stem, dot, ending = filename.partition(".")
    return f"{stem}-{number}{dot}{ending}" if number > 1 else filename


def references_in(part: Any, key: str = "") -> Iterator[str]:
    """The data that a spec names, in a task or on an axis of its grid."""
    if isinstance(part, dict):
        for inner_key, inner in part.items():
            yield from references_in(inner, key_of(inner_key).rpartition(".")[2])
    elif isinstance(part, list):
        for inner in part:
            yield from references_in(inner, key)
    elif isinstance(part, str) and key in DATA_KEYS:
        yield part.lower()
