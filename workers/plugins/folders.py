"""A script's folder on its way to the nodes of a cluster."""

import base64
import hashlib
import io
import os
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from ...sweeps.errors import InputError

MAX_BYTES, MAX_FILES = 50 << 20, 10_000


def archive_of(folder: Path) -> str:
    files, size = [], 0
    for path in _files(folder):
        files.append(path)
        if (size := size + path.stat().st_size) > MAX_BYTES or len(files) > MAX_FILES:
            limit = f"{MAX_BYTES >> 20} MB or {MAX_FILES:,} files"
            advice = "move the data out of it or, if every node has the folder, set `shared_disk: true`"
            raise InputError("task", f"{folder} holds over {limit}, too much to send to the nodes; {advice}")
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", dereference=True) as archive:
        for path in files:
            archive.add(path, str(path.relative_to(folder)))
    return base64.b64encode(content.getvalue()).decode()


def _files(folder: Path) -> Iterator[Path]:
    """Hidden ones stay behind, since `.git` is large and `.env` is secret. So do virtual environments."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith((".", "__pycache__")) and not Path(parent, name, "pyvenv.cfg").exists()
        )
        yield from (path for name in sorted(names) if name[0] != "." and (path := Path(parent, name)).is_file())


def unpacked(archive: str) -> Path:
    """Once on each node, whichever of its workers comes first."""
    target = user_cache_path("stepsweep") / "scripts" / hashlib.sha256(archive.encode()).hexdigest()[:32]
    if not target.exists():
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            (draft := Path(scratch, "draft")).mkdir()
            with tarfile.open(fileobj=io.BytesIO(base64.b64decode(archive))) as opened:
                opened.extractall(draft, filter="data")
            with suppress(OSError):
                draft.rename(target)
    return target
