"""What the API says of data sets."""

from pydantic import BaseModel

from ...sweeps.datasets import Dataset


class DatasetVersion(Dataset):
    use_as: str
    """What to write under `task.data`."""
    target: str | None
    """The column that is predicted unless `task.target_column` says otherwise."""


class NamedDataset(BaseModel):
    name: str
    summary: str
    uploaded: bool
