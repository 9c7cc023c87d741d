"""Imports plug-ins from a snapshot. A process only ever holds one."""

import base64
import inspect
import linecache
import os
import pickle
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from ... import optimizers
from ...optimizers import RULES, Rule
from .snapshot import Snapshot

_OUR_FOLDERS = (str(Path(__file__).parents[1]), str(Path(optimizers.__file__).parent))


class SnapshotImporter(MetaPathFinder, Loader):
    """Modules keep their original paths, so tracebacks name the user's files and data beside them is found."""

    def __init__(self) -> None:
        self.snapshot, self.hash = Snapshot(), ""

    def use(self, snapshot: Snapshot) -> None:
        self.snapshot, self.hash = snapshot, snapshot.hash
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        with suppress(OSError):
            os.chdir(snapshot.folder or ".")

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in self.snapshot.pickles:
            return ModuleSpec(name, self)
        if not (module := self.snapshot.modules.get(name)):
            return None
        folders = [str(Path(module.path).parent)] if module.is_package else None
        return spec_from_file_location(name, module.path, loader=self, submodule_search_locations=folders)

    def exec_module(self, module: ModuleType) -> None:
        if pickled := self.snapshot.pickles.get(module.__name__):
            vars(module).update(pickle.loads(base64.b64decode(pickled)))
            return
        copy = self.snapshot.modules[module.__name__]
        linecache.cache[copy.path] = (len(copy.source), None, copy.source.splitlines(keepends=True), copy.path)
        exec(compile(copy.source, copy.path, "exec"), module.__dict__)


importer = SnapshotImporter()


def import_plugins(snapshot_hash: str, fetch: Callable[[str], Any]) -> None:
    if importer.hash != snapshot_hash:
        importer.use(Snapshot.model_validate_json(bytes(fetch(snapshot_hash))))


def users_traceback(error: BaseException) -> str:
    """From the first frame of the user's own code, if there is one."""
    report = traceback.TracebackException.from_exception(error)
    paths = {module.path for module in importer.snapshot.modules.values()}
    unnamed = 0 if importer.snapshot.pickles else len(report.stack)
    first = next((at for at, frame in enumerate(report.stack) if frame.filename in paths), unnamed)
    report.stack[:] = [
        frame for frame in report.stack[first:] if not frame.filename.startswith((*_OUR_FOLDERS, "<frozen"))
    ]
    return "".join(report.format()).rstrip()


def load(reference: str) -> Any:
    """The object called `module:attribute`."""
    return resolve_name(reference)


def load_optimizer(reference: str) -> Any:
    """A rule, a class or an optimizer function."""
    if reference in RULES:
        return RULES[reference]
    found = load(reference)
    return found.rule if isinstance(getattr(found, "rule", None), Rule) and _adds_nothing(found) else found


def _adds_nothing(drop_in: type) -> bool:
    """Then its rule stands in for it, and gets packs and the compiled path."""
    from ...optimizers.dropin import RuleOptimizer

    own = {name for each in drop_in.__mro__ if each not in RuleOptimizer.__mro__ for name in vars(each)}
    # torch wraps `step` anew in each class that is used.
    methods = [
        (getattr(drop_in, name), getattr(RuleOptimizer, name, None))
        for name in own
        if callable(getattr(drop_in, name, None))
    ]
    return all(theirs and inspect.unwrap(mine) is inspect.unwrap(theirs) for mine, theirs in methods)
