"""Uploading and listing data."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from ...sweeps.errors import InputError
from ..storage.documents import DatasetVersion, NamedDataset
from .calls import Calls
from .connection import ServiceError

if TYPE_CHECKING:
    pass


class DataCalls(Calls):
    def add_data(self, path: str | Path, name: str | None = None) -> DatasetVersion:
        """Upload a file. `name`, if given, then means this version."""
        path = Path(path)
        try:
            with path.open("rb") as file:
                params = {"name": name, "filename": path.name[-150:]}
                response = self._connection.request(
                    "POST", "/datasets", params, content=iter(lambda: file.read(1 << 20), b"")
                )
        except OSError as error:
            raise InputError("", f"cannot read {path}: {error.strerror}") from None
        return DatasetVersion.model_validate_json(response.content)

    def dataset(self, reference: str) -> DatasetVersion:
        return DatasetVersion.model_validate_json(self._call("GET", "datasets", reference))

    def datasets(self) -> list[NamedDataset]:
        return self._list(NamedDataset, "datasets")

    def _upload_once(self, path: Path) -> str:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        try:
            return self.dataset(digest).model_copy(update={"name": path.name}).reference
        except ServiceError as error:
            if error.status != 404:
                raise
        return self.add_data(path).use_as
