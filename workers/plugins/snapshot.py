"""A copy of plug-in source, so that it can travel to workers and no later edit changes a running sweep."""

import ast
import base64
import hashlib
import sys
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from pydantic import BaseModel

from ...sweeps.catalog import LIVE_MODULE, LIVE_SUFFIX
from ...sweeps.errors import InputError

MAX_SOURCE_BYTES = 20 << 20


class Module(BaseModel):
    path: str
    source: str
    is_package: bool


class Snapshot(BaseModel):
    modules: dict[str, Module] = {}
    folder: str | None = None
    """Where relative paths in the code start, on machines that have it."""
    archives: dict[str, str] = {}
    """Whole folders, for the nodes of a cluster."""
    pickles: dict[str, str] = {}
    """Modules that have no source: each is a pickled mapping of live objects, in base 64."""

    def __bool__(self) -> bool:
        return bool(self.modules or self.archives or self.pickles)

    def content(self) -> bytes:
        # A snapshot from before these fields keeps its hash.
        return self.model_dump_json(exclude={key for key in ("archives", "pickles") if not getattr(self, key)}).encode()

    def moved(self, folders: dict[str, str]) -> "Snapshot":
        """As it is where its archives were unpacked, so that files beside a module are found."""
        modules = {
            name: module.model_copy(update={"path": new + module.path.removeprefix(old)})
            for name, module in self.modules.items()
            for old, new in folders.items()
            if Path(module.path).is_relative_to(old)
        }
        return self.model_copy(update={"modules": self.modules | modules, "archives": {}})

    @property
    def hash(self) -> str:
        return hashlib.sha256(self.content()).hexdigest()

    def add(self, location: str, field: str) -> str:
        """Copy a file, or an installed package, with the neighbours that it imports. Returns its module's name."""
        if location.endswith(LIVE_SUFFIX):
            content = Path(location).read_bytes()
            name = f"{LIVE_MODULE}{hashlib.sha256(content).hexdigest()[:16]}"
            self.pickles[name], self.folder = base64.b64encode(content).decode(), self.folder or str(Path.cwd())
        elif location.endswith(".py"):
            path = Path(location).absolute()
            if not path.is_file():
                raise InputError(field, f"there is no file {location}")
            root = path.parent
            while (root / "__init__.py").is_file():
                root = root.parent
            name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
            if name.partition(".")[0] in sys.stdlib_module_names:
                raise InputError(field, f"{path.name} has the name of one of Python's own modules; rename it")
            if name in self.modules and self.modules[name].path != str(path):
                raise InputError(field, f"two plug-in files are called {path.name}; rename one")
            self.folder = self.folder or str(root)
            self._add_with_imports(name, root)
        else:
            name = location
            self._add_installed(name.partition(".")[0], field)
        if sum(len(module.source) for module in self.modules.values()) > MAX_SOURCE_BYTES:
            raise InputError(field, f"the plug-ins' source is larger than {MAX_SOURCE_BYTES >> 20} MB")
        return name

    def _add_with_imports(self, name: str, root: Path) -> None:
        top = name.partition(".")[0]
        found = PathFinder.find_spec(top, [str(root)])
        if found is None or top in sys.stdlib_module_names or top == "stepsweep":
            return
        if found.origin is None and getattr(PathFinder.find_spec(top), "origin", None):
            return  # A mere folder does not hide an installed package.
        parts = name.split(".")
        for depth in range(1, len(parts) + 1):
            prefix, stem = ".".join(parts[:depth]), root.joinpath(*parts[:depth])
            if prefix not in self.modules and self._copy(prefix, stem):
                for imported in _imports(prefix, self.modules[prefix]):
                    self._add_with_imports(imported, root)

    def _add_installed(self, top: str, field: str) -> None:
        """A package of pure Python travels whole. One with compiled parts must be installed on each node."""
        found = find_spec(top) if top.isidentifier() else None
        if found is None:
            raise InputError(field, f"no module called {top!r} is installed")
        if top in ("torch", "stepsweep", *sys.stdlib_module_names) or top in self.modules:
            return
        if not found.submodule_search_locations:
            self._copy(top, Path(str(found.origin)).with_suffix(""))
            return
        folder = Path(next(iter(found.submodule_search_locations)))
        sources = sorted(folder.rglob("*.py"))
        if not any(folder.rglob("*.so")) and sum(path.stat().st_size for path in sources) < MAX_SOURCE_BYTES // 2:
            for stem in sorted(
                {folder, *(path.parent for path in sources), *(path.with_suffix("") for path in sources)}
            ):
                if stem.name != "__init__":
                    self._copy(".".join(stem.relative_to(folder.parent).parts), stem)

    def _copy(self, name: str, stem: Path) -> bool:
        for path in (stem / "__init__.py", stem.with_name(stem.name + ".py")):
            if path.is_file():
                with tokenize.open(path) as file:
                    self.modules[name] = Module(path=str(path), source=file.read(), is_package=path.parent == stem)
                return True
        if stem.is_dir():
            self.modules[name] = Module(path=str(stem / "__init__.py"), source="", is_package=True)
        return stem.is_dir()


def _imports(name: str, module: Module) -> Iterator[str]:
    """Every name that an import statement might mean. A syntax error is left for the import to report."""
    package = name.split(".") if module.is_package else name.split(".")[:-1]
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(module.source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = package[: len(package) - node.level + 1] if node.level else []
                yield from (".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names)
