"""Commands that an operator installed, and the files that a command runs."""

import hashlib
import os
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from ...sweeps.errors import InputError
from ...sweeps.models.command import CommandKeys
from ...sweeps.spec.document import parse_yaml
from ...workers.plugins.snapshot import Snapshot

INSTALLED_SUFFIXES = (".yaml", ".yml")
# Other files that a command names may be its outputs.
_SOURCE_SUFFIXES = (".py", ".sh", ".toml", ".yaml", ".yml")
_OPERATORS_OWN = ("parse", "directory", "shared_disk")


def installed_command(file: Path, asked: dict[str, Any]) -> dict[str, Any]:
    """`file` holds the keys of a task. A request may change its options, and nothing that is code or a path."""
    for key in asked.keys() & _OPERATORS_OWN:
        raise InputError(f"task.{key}", f"is set by the operator who installed {asked['command']}")
    try:
        own = CommandKeys.read(parse_yaml(file.read_bytes())).given()
    except (OSError, InputError) as error:
        raise InputError("task.command", f"the installed file of {asked['command']} cannot be used: {error}") from None
    limits = [each["time_limit"] for each in (own, asked) if "time_limit" in each]
    return (own | asked) | {
        "command": own.get("command"),
        "directory": str(file.absolute().parent / own.get("directory", ".")),
        "options": own.get("options", {}) | asked.get("options", {}),
        "time_limit": min(limits, default=None),
    }


def source_hashes(words: list[str], directory: Path) -> dict[str, str]:
    """Of the scripts and settings that the command names, and of the neighbours that its Python files import."""
    modules = [name.replace(".", "/") + ".py" for flag, name in pairwise(words) if flag == "-m"]
    named = [directory / name for word in (*words, *modules) if (name := word.rpartition("=")[2])]
    paths = {path for path in named if path.suffix in _SOURCE_SUFFIXES and os.path.isfile(path)}  # noqa: PTH113
    for script in [path for path in paths if path.suffix == ".py"]:
        with suppress(InputError, SyntaxError, ValueError):
            (snapshot := Snapshot()).add(str(script), "task.command")
            paths |= {path for module in snapshot.modules.values() if (path := Path(module.path)).is_file()}
    return {os.path.relpath(path, directory): hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(paths)}
