"""The code and libraries that decide a run's result."""

import hashlib
import json
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from .. import optimizers
from ..sweeps.spec import sweep

LIBRARIES = ("torch", "numpy", "scipy", "llvmlite", "pillow", "transformers")


@cache
def software() -> dict[str, str]:
    folders = [Path(__file__).parent, Path(optimizers.__file__).parent]
    sources = [*(path for folder in folders for path in sorted(folder.rglob("*.py"))), Path(sweep.__file__)]
    versions = {"training code": hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]}
    for name in ("stepsweep", *LIBRARIES):
        with suppress(PackageNotFoundError):
            # `+cpu` or `+cu130` is the build, which may differ between a service and its workers.
            versions[name] = version(name).partition("+")[0]
    return versions


def fingerprint(versions: dict[str, str] | None = None) -> str:
    return hashlib.sha256(json.dumps(versions or software(), sort_keys=True).encode()).hexdigest()[:16]
