"""What a command needs before the slow imports: a running server's address, or a head start for Ray."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from ..workers.pool.handle import Pool
from .settings import Settings


def start_pool(settings: Settings) -> Pool:
    return Pool(settings.ray_address, settings.cpus, settings.folder("data"), settings.silence_seconds)


@contextmanager
def announcing(settings: Settings, url: str, name: str) -> Iterator[None]:
    """Lets commands find this server. The lock dies with the process, so no token goes to a port's next owner."""
    file = settings.folder("servers") / f"{name}.url"
    with FileLock(file.with_suffix(".lock")):
        file.write_text(url)
        try:
            yield
        finally:
            file.unlink(missing_ok=True)


def running_server(settings: Settings) -> str | None:
    for file in sorted((settings.home / "servers").glob("*.url")):
        try:
            with FileLock(file.with_suffix(".lock"), timeout=0):
                file.unlink(missing_ok=True)
        except Timeout:
            return file.read_text()
    return None
