"""Looks up what a spec names. A request can name only what the operator installed."""

import re
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from fnmatch import fnmatchcase
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from ...optimizers import RULES
from ...sweeps.datasets import DataSource
from ...sweeps.errors import InputError, listing, unknown
from ...sweeps.plan import Options, Plan
from ...sweeps.planning.catalog import OptimizerInfo, PluginTaskInfo
from ...sweeps.spec.task import MODELS
from ...workers.plugins.inspector import Inspector
from ...workers.plugins.snapshot import Snapshot
from ..context import Context
from ..storage import datasets

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_listing_torch = threading.Lock()


def torch_optimizers() -> dict[str, OptimizerInfo]:
    """Each as `torch.optim.Adam`, and by its plain name unless a built-in rule has that."""
    with _listing_torch:
        return _torch_optimizers()


@cache
def _torch_optimizers() -> dict[str, OptimizerInfo]:
    # It waits for no turn, since its caller may hold one.
    with closing(Inspector(Snapshot(), takes_turns=False)) as inspector:
        infos = inspector.call("optimizers", "describe_torch_optimizers")
    named = {(f"torch.optim.{each.name}" if each.name.lower() in RULES else each.name.lower()): each for each in infos}
    return {name: info.model_copy(update={"name": name}) for name, info in named.items()}


@cache
def _entry_points() -> dict[str, str]:
    return {each.name: each.value for each in entry_points(group="stepsweep.plugins")}


class ServiceCatalog:
    """For one submission: each plug-in is copied when it is first named."""

    def __init__(self, context: Context, may_name_code: bool, earlier_code: str | None = None) -> None:
        self._context, self._may_name_code = context, may_name_code
        content = context.blobs.path(earlier_code).read_bytes() if earlier_code else "{}"
        self._snapshot = Snapshot.model_validate_json(content)
        self._inspector = Inspector(self._snapshot)
        self._installed = dict(_entry_points())
        for entry in context.config.plugins:
            name, _, target = entry.rpartition("=")
            self._installed[name or target.rpartition(":")[2]] = target
        self.data = cache(self.data)  # type: ignore[method-assign]

    def close(self) -> None:
        self._inspector.close()

    def data(self, name: str, field: str) -> DataSource:
        return datasets.find(self._context, name, field)

    def optimizer(self, name: str, field: str) -> OptimizerInfo:
        plain = name.lower().replace("-", "_")
        if plain in RULES:
            return OptimizerInfo.of_rule(RULES[plain], plain)
        if not plain.startswith("torch.optim") and (reference := self._plugin(name, field)):
            info = self._inspector.call(field, "describe", reference)
            if not isinstance(info, OptimizerInfo):
                raise InputError(field, f"{name} is neither a rule nor a torch.optim.Optimizer class")
            return info.model_copy(update={"name": name.rpartition(":")[2]})
        by_class = {info.reference.lower(): info for info in torch_optimizers().values()}
        if info := by_class.get(f"torch.optim:{re.sub('^torch.optim[.:]', '', plain)}"):
            return info
        raise InputError(field, unknown("optimizer", name, [*RULES, *self._installed, *torch_optimizers()]))

    def plugin_task(self, name: str, options: Options, field: str) -> PluginTaskInfo:
        if not (reference := self._plugin(name, field)):
            raise InputError(field, unknown("model", name, [*MODELS, *self._installed]))
        return self._inspector.call(field, "describe_task", reference, options)

    def encoder(self, name: str, field: str) -> str:
        if not find_spec("transformers"):
            raise InputError(
                "task.model", 'bert needs transformers: in the stepsweep folder, run pip install ".[bert]"'
            )
        allowed = self._context.config.encoders
        if self._may_name_code or (_HUB_NAME.fullmatch(name) and any(fnmatchcase(name, each) for each in allowed)):
            return name
        raise InputError(field, f"this service loads only {listing(allowed, 10)}; its operator sets STEPSWEEP_ENCODERS")

    def plugin_code(self) -> str | None:
        return self._snapshot.hash if self._snapshot.modules else None

    def plugins(self) -> Iterator[tuple[str, OptimizerInfo | str]]:
        """Each installed plug-in: an optimizer, or a task's summary. One that is broken says so when it is used."""
        for name in self._installed:
            try:
                found = self._inspector.call(name, "describe", self._plugin(name, name))
            except InputError:
                continue
            yield name, found.model_copy(update={"name": name}) if isinstance(found, OptimizerInfo) else found

    def try_out(self, plan: Plan) -> None:
        """Run a few steps of whatever is not built in, so that an error shows once, and now."""
        first_of_label = {method.label: method for method in reversed(plan.methods)}
        for method in reversed(first_of_label.values()):
            if method.optimizer not in RULES:
                self._inspector.call(f"optimizers ({method.label})", "try_method", method, plan.problem_of(method))

    def store_code(self) -> None:
        if code := self.plugin_code():
            self._context.blobs.store_bytes(code, self._snapshot.content())

    def _plugin(self, name: str, field: str) -> str | None:
        """`module:attribute`, with the module's source now in the snapshot."""
        target = next((target for known, target in self._installed.items() if known.lower() == name.lower()), None)
        if target is None and ":" in name:
            if not self._may_name_code:
                installed = f"it has {listing(self._installed)}" if self._installed else "it has none"
                advice = "Use `stepsweep run`, or add this one to STEPSWEEP_PLUGINS and give its name"
                raise InputError(
                    field, f"a server runs only plug-ins that its operator installed; {installed}. {advice}"
                )
            target = name
        if target is None:
            return None
        location, _, attribute = target.rpartition(":")
        try:
            return f"{self._snapshot.add(str(Path(location).expanduser()), field)}:{attribute}"
        except (OSError, SyntaxError, ValueError) as error:
            raise InputError(field, f"the source of {name} cannot be read: {error}") from None


@contextmanager
def catalog_for(context: Context, earlier_code: str | None = None, for_later: bool = False) -> Iterator[ServiceCatalog]:
    """`for_later` is for a schedule's spec, which a server will look up and not this process."""
    with closing(ServiceCatalog(context, context.is_private and not for_later, earlier_code)) as catalog:
        yield catalog
