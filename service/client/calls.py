"""What every part of the client builds on."""

from typing import Any
from urllib.parse import quote

from .connection import Connection


def _path(*parts: str) -> str:
    return "".join(f"/{quote(part, safe='')}" for part in parts)


class Calls:
    _connection: Connection

    def _call(self, method: str, *path: str, json: Any = None, **params: Any) -> bytes:
        return self._connection.request(method, _path(*path), params, json=json).content

    def _list(self, item: Any, *path: str, **params: Any) -> list[Any]:
        return [item.model_validate(each) for each in self._connection.request("GET", _path(*path), params).json()]
