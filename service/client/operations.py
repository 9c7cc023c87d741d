"""What those who run the service ask of it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import schemas
from .calls import Calls

if TYPE_CHECKING:
    pass


class OperationCalls(Calls):
    def workers(self) -> schemas.Workers:
        return schemas.Workers.model_validate_json(self._call("GET", "workers"))

    def create_token(self, name: str, read_only: bool = False) -> schemas.IssuedToken:
        return schemas.IssuedToken.model_validate_json(
            self._call("POST", "tokens", json={"name": name, "read_only": read_only})
        )

    def tokens(self) -> list[schemas.Token]:
        return self._list(schemas.Token, "tokens")

    def revoke_token(self, name: str) -> None:
        self._call("DELETE", "tokens", name)
