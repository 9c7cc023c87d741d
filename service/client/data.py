"""Uploading, listing and deleting data."""

import hashlib
from pathlib import Path
from typing import Any

from ...sweeps.errors import InputError
from ..storage.documents import DatasetVersion, DeletedData, NamedDataset
from .calls import Calls
from .connection import ServiceError


class DataCalls(Calls):
    def add_data(self, path: str | Path, name: str | None = None, replace: bool = False) -> DatasetVersion:
        """Upload a file. `name`, if given, then means this version; one that is not yours needs `replace`."""
        return self._upload(Path(path), name=name, replace=replace or None)

    def delete_data(self, reference: str) -> DeletedData:
        """Every version of a name, or the version `NAME@HASH`."""
        return DeletedData.model_validate_json(self._call("DELETE", "datasets", reference))

    def dataset(self, reference: str) -> DatasetVersion:
        return DatasetVersion.model_validate_json(self._call("GET", "datasets", reference))

    def datasets(self) -> list[NamedDataset]:
        return self._list(NamedDataset, "datasets")

    def _upload(self, path: Path, **params: Any) -> DatasetVersion:
        try:
            with path.open("rb") as file:
                params["filename"] = path.name[-150:]
                response = self._connection.request(
                    "POST", "/datasets", params, content=iter(lambda: file.read(1 << 20), b"")
                )
        except OSError as error:
            raise InputError("", f"cannot read {path}: {error.strerror}") from None
        return DatasetVersion.model_validate_json(response.content)

    def _upload_once(self, path: Path) -> str:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        try:
            if (known := self.dataset(digest)).reader:  # Else 0.1.0 read it, and the service does not have the file.
                return known.model_copy(update={"name": path.name}).reference
        except ServiceError as error:
            if error.status != 404:
                raise
        return self.add_data(path).use_as
