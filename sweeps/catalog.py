"""What a spec can name. The service supplies the look-ups."""

from typing import Any, Protocol

from ..optimizers import Rule
from .datasets import DataSource
from .problem import Extent, Frozen, Options

# How the name of a module starts that holds objects from a notebook, and that no file defines.
LIVE_MODULE = "__live_"
LIVE_SUFFIX = ".pickle"


def shown_name(reference: str) -> str:
    """A live object goes by its own name, without the temporary file that carried it."""
    return reference.rpartition(f"{LIVE_SUFFIX}:")[2]


class OptimizerInfo(Frozen):
    name: str
    reference: str
    """A built-in rule's name, or `module:attribute`."""
    summary: str
    options: Options
    packs: bool
    open_ended: bool = False
    """Whether it takes options beyond those listed."""

    @classmethod
    def of_rule(cls, rule: Rule, reference: str) -> "OptimizerInfo":
        return cls(name=rule.name, reference=reference, summary=rule.summary, options=dict(rule.defaults), packs=True)


class PluginTaskInfo(Frozen):
    reference: str
    extent: Extent
    metrics: dict[str, bool]
    batch_size: int | None
    notes: list[str]
    digest: str


class FunctionInfo(Frozen):
    reference: str
    takes: list[str]
    needs: list[str]
    open_ended: bool
    directory: str | None = None


class Catalog(Protocol):
    """Each look-up raises `InputError` for `field` if the name cannot be used."""

    def optimizer(self, name: str, field: str) -> OptimizerInfo: ...

    def data(self, name: str, field: str) -> DataSource: ...

    def find_plugin_task(self, name: str, field: str) -> str: ...

    def plugin_task(self, name: str, options: Options, field: str) -> PluginTaskInfo: ...

    def function(self, name: str, shared_disk: bool) -> FunctionInfo: ...

    def command(self, keys: dict[str, Any]) -> dict[str, Any]:
        """The task's keys, with those of the installed command that they name, if they do."""

    def script_sources(self, words: list[str], directory: str, shared_disk: bool) -> dict[str, str]:
        """The hashes of the command's files, unless they travel with its folder."""

    def allow_encoder(self, name: str, field: str) -> None: ...

    def plugin_code(self) -> str | None:
        """The hash of the code of all plug-ins looked up so far."""
