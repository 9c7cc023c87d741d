"""What a command needs before the slow imports: a running server's address, or a head start for Ray."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from ..workers.pool.handle import Pool
from .config import Config


def start_pool(config: Config) -> Pool:
    return Pool(config.ray_address, config.cpus, config.folder("data"), config.silence_seconds)


@contextmanager
def announcing(config: Config, url: str, name: str) -> Iterator[None]:
    """Lets commands find this server. The lock dies with the process, so no token goes to a port's next owner."""
    file = config.folder("servers") / f"{name}.url"
    with FileLock(file.with_suffix(".lock")):
        file.write_text(url)
        try:
            yield
        finally:
            file.unlink(missing_ok=True)


def running_server(config: Config) -> str | None:
    for file in sorted((config.home / "servers").glob("*.url")):
        try:
            with FileLock(file.with_suffix(".lock"), timeout=0):
                file.unlink(missing_ok=True)
        except Timeout:
            return file.read_text()
    return None
