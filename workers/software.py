"""The code and libraries that decide a run's result."""

import hashlib
import json
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from .. import optimizers
from ..sweeps.spec import recipe

LIBRARIES = ("torch", "numpy", "scipy", "llvmlite", "pillow", "transformers")
# With the engines, models and rules, all that can change a result. A stored table has its reader's version in its name.
_FILES = (
    "training.py",
    "batches.py",
    "task.py",
    "data/splits.py",
    "data/corpus.py",
    "data/tokenizers.py",
    "data/encoding.py",
    "data/known.py",
    "data/table.py",
)


@cache
def software() -> dict[str, str]:
    workers, of_sweeps = Path(__file__).parent, Path(recipe.__file__).parents[1]
    folders = [Path(optimizers.__file__).parent, workers / "engines", workers / "models", of_sweeps / "models"]
    files = [workers / name for name in _FILES] + [Path(recipe.__file__)]
    sources = [*(path for folder in folders for path in sorted(folder.rglob("*.py"))), *files]
    versions = {"training code": hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]}
    for name in ("stepsweep", *LIBRARIES):
        with suppress(PackageNotFoundError):
            # `+cpu` or `+cu130` is the build, which may differ between a service and its workers.
            versions[name] = version(name).partition("+")[0]
    return versions


def fingerprint(versions: dict[str, str] | None = None) -> str:
    return hashlib.sha256(json.dumps(versions or software(), sort_keys=True).encode()).hexdigest()[:16]
