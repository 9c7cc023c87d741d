"""The client's line to a service: one that is named, one running on this machine, or else one in this process."""

import atexit
from typing import Any
from urllib.parse import urlsplit

import httpx

from ...sweeps.errors import InputError, Mistake
from ..config import Config
from ..startup import running_server, start_pool


class ServiceError(Exception):
    """The service refused a request, or could not be reached, in which case `status` is None."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Connection:
    def __init__(self, url: str | None, token: str | None, local: bool) -> None:
        config, self.private = Config.from_environment(), None
        url, token = None if local else url or config.url, token or config.token
        # The home's token goes only to the home's own server.
        own_server = None if local else running_server(config)
        if own_server and (url or own_server).rstrip("/").replace("//localhost:", "//127.0.0.1:") == own_server:
            url, token = own_server, token or config.token_file.read_text().strip()
        if url is None:
            pool = start_pool(config) if local else None  # First, so that Ray starts during the imports below.
            try:
                from ..server import PrivateService

                self.private = PrivateService(config, pool)
            except BaseException:
                if pool:
                    pool.close()
                raise
            atexit.register(self.private.close)
            url, token = self.private.url, self.private.token
        self.url, parts = url.rstrip("/"), urlsplit(url)
        if parts.scheme not in ("http", "https"):
            raise InputError("STEPSWEEP_URL", f"must start with http:// or https://, not {url!r}")
        self._http = httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {token.strip()}"} if token else {},
            # A first submission may download its data.
            timeout=httpx.Timeout(None, connect=10),
            trust_env=parts.hostname not in ("127.0.0.1", "localhost", "::1"),
            verify=parts.scheme == "https",  # Loading certificates is slow, and plain HTTP has none to check.
        )

    def request(self, method: str, path: str, params: dict[str, Any] | None = None, **options: Any) -> httpx.Response:
        given = {name: value for name, value in (params or {}).items() if value is not None}
        try:
            response = self._http.request(method, path, params=given, **options)
        except httpx.TransportError as error:
            raise ServiceError(f"cannot reach the service at {self.url}: {error}") from None
        if response.is_success:
            return response
        try:
            first, *more = (Mistake(**each) for each in response.json()["detail"])
        except (ValueError, KeyError, TypeError):
            raise ServiceError(
                f"{self.url} answered {response.status_code} {response.reason_phrase}", response.status_code
            ) from None
        if response.status_code in (413, 422):
            raise InputError(first.field, first.message, *more)
        advice = "; for this client, set STEPSWEEP_TOKEN" if response.status_code == 401 else ""
        raise ServiceError(first.message + advice, response.status_code)

    def close(self) -> None:
        self._http.close()
        if self.private:
            self.private.close()
