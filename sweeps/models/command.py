import json
import re
import shlex
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from ..catalog import Catalog
from ..errors import InputError
from ..problem import ResolvedTask
from ..spec.fields import Name
from .definition import Description
from .loop import GIVEN, MOST_METRICS, Call, Loop, LoopKeys, metric_name

# The pattern of this name gives the step of the points that follow it.
STEP = "step"

_PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_]\w*\}|[A-Za-z_]\w*)\}")
_FOR_A_SHELL = re.compile(r"\|&?|\|\||&&?|;|<|[12&]?>.*")
_Text = Annotated[str, StringConstraints(min_length=1, max_length=10_000, pattern=r"^[^\x00]+$")]


class CommandKeys(LoopKeys):
    command: _Text | None = None
    """In place of `model`: a script of your own, as `python train.py --lr {lr} --seed {seed}`."""
    parse: Annotated[dict[Name, _Text], Field(max_length=MOST_METRICS)] = {}
    """For each metric, a regular expression whose group is its value in a line of the command's output."""
    directory: _Text | None = None
    """Where the command runs; by default beside the spec."""


class Command(Loop):
    """A program that trains one run."""

    name, keys = "command", CommandKeys

    def describe(self, name: str, keys: CommandKeys, catalog: Catalog) -> Description:
        if not keys.command:
            raise InputError("task.command", "is required")
        own = keys.model_dump(mode="json", exclude_unset=True)
        keys = CommandKeys.read(catalog.command(own))
        words = words_of(keys.command or "")
        takes = [*dict.fromkeys(name for word in words for name in _PLACEHOLDER.findall(word) if name[0] != "{")]
        if "lr" not in takes:
            raise InputError("task.command", "must say where the step size goes, as in `python train.py --lr {lr}`")
        if "report" in takes:
            raise InputError("task.command", "has no {report}: a command prints its scores, and `parse` finds them")
        for option in keys.options.keys() - {*takes, *GIVEN}:
            raise InputError(f"task.options.{option}", f"the command has no {{{option}}}, so it would change nothing")
        _check_patterns(keys.parse)
        sources = catalog.script_sources(words, keys.directory or ".", keys.shared_disk)
        call = Call(takes=takes, needs=takes, directory=keys.directory, sources=sources)
        notes = ["the command has no {seed}, so its seeds are plain repeats"] * ("seed" not in takes)
        return self.described(keys, call, f"the command `{' '.join(words)}`", notes)

    def metric_names(self, task: ResolvedTask, wanted: str | None) -> list[str]:
        return [metric_name(name) for name in CommandKeys.of(task).parse if name != STEP]

    def makes_optimizers(self, call: Call) -> bool:
        return False


def words_of(command: str) -> list[str]:
    try:
        words = shlex.split(command.replace("\\\n", " "))
    except ValueError as error:
        raise InputError("task.command", f"cannot be split into arguments: {str(error).lower()}") from None
    if not words or _PLACEHOLDER.search(words[0]):
        raise InputError("task.command", "must start with a program")
    if re.match(r"\w+=", words[0]):
        raise InputError("task.command", f"no shell runs it; to set a variable, write `env {words[0]} ...`")
    for word in filter(_FOR_A_SHELL.fullmatch, words):
        raise InputError("task.command", f"no shell runs it, so {word} has no meaning; put such steps in a script")
    return words


def arguments_of(command: str, values: Mapping[str, Any]) -> list[str]:
    """Split first, so that a value stays within its argument whatever it holds. `{{name}}` is the text `{name}`."""

    def filled(match: re.Match[str]) -> str:
        value = match[1] if match[1][0] == "{" else values[match[1]]
        return value if isinstance(value, str) else json.dumps(value)

    return [_PLACEHOLDER.sub(filled, word) for word in words_of(command)]


def _check_patterns(parse: dict[str, str]) -> None:
    if not parse.keys() - {STEP}:
        raise InputError("task.parse", r"must find a score in the output, as in {val_loss: 'val loss (\S+)'}")
    for name, pattern in parse.items():
        try:
            groups = re.compile(pattern).groups
        except (re.error, OverflowError, RecursionError) as error:
            raise InputError(f"task.parse.{name}", f"is not a regular expression: {error}") from None
        if groups != 1:
            raise InputError(f"task.parse.{name}", rf"needs one group for the number, like (\S+); it has {groups}")


MODEL = Command()
