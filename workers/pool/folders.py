"""Ray's folder for sockets and logs. It goes when its process ends or, if that was killed, when the next starts."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = "stepsweep-"
# A socket's path has at most 103 bytes on macOS and 107 on Linux, and those in Ray's folder add up to 87.
LONGEST_PARENT = 16
_LOCK = "in-use"


@contextmanager
def ray_folder() -> Iterator[str]:
    parent = tempfile.gettempdir()
    parent = parent if len(os.fsencode(parent)) <= LONGEST_PARENT else "/tmp"
    remove_abandoned(Path(parent))
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    try:
        with (folder / "starting").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            Path(lock.name).rename(folder / _LOCK)  # Only now, so that it is never seen unlocked.
            (folder / "r").mkdir()  # Ray opens its folder to every user, so that lies inside a private one.
            yield str(folder / "r")
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def remove_ray_folder(folder: str) -> None:
    """For a process that was given the folder, and has outlived its maker."""
    shutil.rmtree(Path(folder).parent, ignore_errors=True)


def remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{PREFIX}*"):
        with suppress(OSError), (folder / _LOCK).open("r+") as lock:
            if folder.lstat().st_uid == os.getuid():
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)
