"""Readers for the files that users bring."""

from typing import Any

from ....sweeps.datasets import Dataset

READER = 1
"""Raise it with any change that reads some file differently. Uploads are then read anew when they are next used."""


def convert(*arguments: Any) -> Dataset:
    """`files.convert`, for a caller that hands it to a helper process and need not import PyArrow itself."""
    from .files import convert

    return convert(*arguments)
