"""Reads a spec on the user's machine, and settles the paths in it, which the service would never open."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...sweeps.errors import InputError
from ...sweeps.spec.document import parse_json, parse_yaml
from ...sweeps.spec.fields import key_of
from ...sweeps.spec.sweep import Spec
from ...workers.data.known import KNOWN
from ..storage.documents import DATA_KEYS
from .live import with_files

SpecSource = str | Path | Mapping[str, Any]


def read_spec(source: SpecSource, upload: Callable[[Path], str]) -> dict[str, Any]:
    """A file's paths start beside it, and a mapping's in the working folder. `upload` returns the data's new name."""
    if isinstance(source, Mapping):
        folder, document = Path.cwd(), with_files(source)
    else:
        try:
            parse = parse_json if Path(source).suffix.lower() == ".json" else parse_yaml
            folder, document = Path(source).absolute().parent, parse(Path(source).read_bytes())
        except OSError as error:
            raise InputError("", f"cannot read {source}: {error.strerror}") from None
    spec = Spec.read(document).given()

    def settled(key: str, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        path = folder / Path(value).expanduser()
        if key in ("model", "function"):
            return code_reference(value, folder)
        if key in ("pretrained", "tokenizer"):
            return str(path) if path.is_dir() and value.lower() not in ("characters", "bytes") else value
        if key not in DATA_KEYS or value.lower() in KNOWN:
            return value
        if path.is_file():
            return upload(path)
        if "/" in value or "\\" in value:
            raise InputError(f"task.{key}", f"there is no file {path}")
        return value

    tasks = spec.get("tasks") or [spec["task"]]
    for task in tasks:
        task |= {key: settled(key, value) for key, value in task.items()}
        if "{" in task.get("command", ""):  # Else it is the name of an installed one.
            task["directory"] = str((folder / Path(task.get("directory", ".")).expanduser()).resolve())
    for axis, values in spec.get("grid", {}).items():
        values[:] = [settled(key_of(axis).removeprefix("task."), value) for value in values]
    for method in spec.get("optimizers", ()) if "command" not in tasks[0] else ():
        method["name"] = code_reference(method["name"], folder)
    return spec


def code_reference(name: str, folder: Path) -> str:
    """`file.py:thing` or `module:thing` with the file's whole path, if the code is in `folder`."""
    location, _, attribute = name.rpartition(":")
    if location.endswith(".py"):
        return f"{(folder / Path(location).expanduser()).resolve()}:{attribute}"
    stem = folder.joinpath(*location.split("."))
    local = [path for path in (stem / "__init__.py", Path(f"{stem}.py")) if location and path.is_file()]
    return f"{local[0].resolve()}:{attribute}" if local else name
