"""What those who run the service ask of it."""

from .. import schemas
from .calls import Calls


class OperationCalls(Calls):
    def workers(self) -> schemas.Workers:
        return schemas.Workers.model_validate_json(self._call("GET", "workers"))

    def create_token(self, name: str, read_only: bool = False) -> schemas.IssuedToken:
        return schemas.IssuedToken.model_validate_json(
            self._call("POST", "tokens", json={"name": name, "read_only": read_only})
        )

    def tokens(self) -> list[schemas.Token]:
        return self._list(schemas.Token, "tokens")

    def revoke_token(self, name: str) -> list[str]:
        """Returns the ids of the token's schedules that this pauses."""
        answer = self._call("DELETE", "tokens", name)
        return schemas.PausedSchedules.model_validate_json(answer).paused if answer else []

    def deletions(self, limit: int = 50, offset: int = 0) -> list[schemas.Deletion]:
        return self._list(schemas.Deletion, "deletions", limit=limit, offset=offset)
