"""Looks up what a spec names. A request can name only what the operator installed."""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from fnmatch import fnmatchcase
from functools import cache, cached_property
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...optimizers import RULES
from ...sweeps.catalog import FunctionInfo, OptimizerInfo, PluginTaskInfo
from ...sweeps.datasets import DataSource
from ...sweeps.errors import InputError, listing, unknown
from ...sweeps.models import MODELS
from ...sweeps.models.plugin import PluginKeys
from ...sweeps.plan import Method, Plan
from ...sweeps.problem import Options
from ...sweeps.spec.sweep import Resources
from ...workers.plugins.folders import archive_of
from ...workers.plugins.inspector import Inspector
from ...workers.plugins.snapshot import Snapshot
from ..context import Context
from ..dispatch import lease
from ..storage import datasets
from .commands import INSTALLED_SUFFIXES, installed_command, source_hashes
from .trying import try_out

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

    def __init__(
        self, context: Context, may_name_code: bool, earlier_code: str | None = None, resources: Resources | None = None
    ) -> None:
        self._context, self._may_name_code, self._resources = context, may_name_code, resources
        content = context.blobs.path(earlier_code).read_bytes() if earlier_code else "{}"
        self._snapshot = Snapshot.model_validate_json(content)
        self._inspector = Inspector(self._snapshot)
        self._described: dict[str, PluginTaskInfo] = {}
        self._installed, self._commands = dict(_entry_points()), dict[str, Path]()
        for entry in context.config.plugins:
            name, _, target = entry.rpartition("=")
            if target.endswith(INSTALLED_SUFFIXES):
                self._commands[(name or Path(target).stem).lower()] = Path(target).expanduser()
            else:
                self._installed[name or target.rpartition(":")[2]] = target
        self.data = cache(self.data)  # type: ignore[method-assign]

    def close(self) -> None:
        self._inspector.close()
        if "_task_inspector" in vars(self):
            self._task_inspector.close()

    @cached_property
    def _task_inspector(self) -> Inspector:
        """A task may need the GPU that will train it, or files that only a GPU's node has."""
        if self._resources and not self._resources.gpu:
            return self._inspector
        if address := self._context.config.ray_address:
            with self._context.database.read() as session:
                nodes = [node for pool in lease.statuses(session).values() for node in pool.nodes if node.gpu]
            if not nodes:
                return self._inspector
            self._inspector.close()  # It holds a turn, which the other would wait for.
            self._inspector = Inspector(self._snapshot, takes_turns=False)
            inspector = Inspector(self._snapshot, on_node=(address, nodes[0].id))
        else:
            inspector = self._inspector
        inspector.call("task.model", "use_gpu")
        return inspector

    def data(self, name: str, field: str) -> DataSource:
        return datasets.find(self._context, name, field)

    def optimizer(self, name: str, field: str) -> OptimizerInfo:
        plain = name.lower().replace("-", "_")
        if plain in RULES and name.lower() not in map(str.lower, self._installed):
            return OptimizerInfo.of_rule(RULES[plain], plain)
        if not plain.startswith("torch.optim") and (reference := self._plugin(name, field)):
            info = self._inspector.call(field, "describe", reference)
            if not isinstance(info, OptimizerInfo):
                raise InputError(
                    field, f"{name} is not a rule, a torch.optim.Optimizer class or a function (model, lr, ...)"
                )
            return info.model_copy(update={"name": name.rpartition(":")[2]})
        by_class = {info.reference.lower(): info for info in torch_optimizers().values()}
        if info := by_class.get(f"torch.optim:{re.sub('^torch.optim[.:]', '', plain)}"):
            return info
        raise InputError(field, unknown("optimizer", name, [*RULES, *self._installed, *torch_optimizers()]))

    def find_plugin_task(self, name: str, field: str) -> str:
        if not (reference := self._plugin(name, field)):
            raise InputError(field, unknown("model", name, [*MODELS, *self._installed]))
        return reference

    def plugin_task(self, name: str, options: Options, field: str) -> PluginTaskInfo:
        reference = self.find_plugin_task(name, field)
        key = json.dumps([reference, options])
        if key not in self._described:
            self._described[key] = self._task_inspector.call(field, "describe_task", reference, options)
        return self._described[key]

    def function(self, name: str, shared_disk: bool) -> FunctionInfo:
        if not (reference := self._plugin(name, "task.function")):
            advice = "write it as train.py:main" if self._may_name_code else unknown("function", name, self._installed)
            raise InputError("task.function", advice)
        if directory := self._snapshot.folder:
            self._travels(directory, shared_disk)
        found = self._inspector.call("task.function", "describe_function", reference)
        return found.model_copy(update={"directory": directory})

    def command(self, keys: dict[str, Any]) -> dict[str, Any]:
        if file := self._commands.get(keys["command"].strip().lower()):
            return installed_command(file, keys)
        if not self._may_name_code:
            installed = f"it has {listing(self._commands) or 'none'}"
            advice = "Use `stepsweep run`, or add this one to STEPSWEEP_PLUGINS and give its name"
            raise InputError(
                "task.command", f"a server runs only commands that its operator installed; {installed}. {advice}"
            )
        return keys | {"directory": str(Path(keys.get("directory", ".")).absolute())}

    def script_sources(self, words: list[str], directory: str, shared_disk: bool) -> dict[str, str]:
        if not Path(directory).is_dir() and not (shared_disk and self._context.config.ray_address):
            raise InputError("task.directory", f"there is no folder {directory}")
        return {} if self._travels(directory, shared_disk) else source_hashes(words, Path(directory))

    def _travels(self, directory: str, shared_disk: bool) -> bool:
        """If so, it is now in the snapshot."""
        if shared_disk or not self._context.config.ray_address:
            return False
        if directory not in self._snapshot.archives:
            self._snapshot.archives[directory] = archive_of(Path(directory))
        return True

    def allow_encoder(self, name: str, field: str) -> None:
        if not find_spec("transformers"):
            raise InputError(field, f'{name} needs transformers: in the stepsweep folder, run pip install ".[bert]"')
        allowed = self._context.config.encoders
        if self._may_name_code or (_HUB_NAME.fullmatch(name) and any(fnmatchcase(name, each) for each in allowed)):
            return
        raise InputError(field, f"this service loads only {listing(allowed, 10)}; its operator sets STEPSWEEP_ENCODERS")

    def plugin_code(self) -> str | None:
        return self._snapshot.hash if self._snapshot else None

    def plugins(self) -> Iterator[tuple[str, OptimizerInfo | str]]:
        """Each installed plug-in: an optimizer, or a task's summary. One that is broken says so when it is used."""
        for name in self._installed:
            try:
                found = self._inspector.call(name, "describe", self._plugin(name, name))
            except InputError:
                continue
            yield name, found.model_copy(update={"name": name}) if isinstance(found, OptimizerInfo) else found

    def try_out(self, plan: Plan, methods: list[Method]) -> Plan:
        return try_out(plan, methods, self._inspector_for, self._context.blobs.path)

    def require_same_data(self, plan: Plan) -> None:
        """A plug-in reads its data anew in each worker, so runs that are added later might see other rows."""
        for setting in {each.problem.task.model_dump_json(): each for each in plan.settings if each.digest}.values():
            task = setting.problem.task
            now = self._task_inspector.call("task.model", "describe_task", task.model, PluginKeys.of(task).options)
            if now.digest != setting.digest:
                cause = "has changed since this sweep began, or is drawn at random with no seed"
                raise InputError(
                    "",
                    f"the data of {task.model} {cause}, so new runs would not be comparable; start a new sweep",
                )

    def _inspector_for(self, is_plugin_task: bool) -> Inspector:
        return self._task_inspector if is_plugin_task else self._inspector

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
def catalog_for(
    context: Context, earlier_code: str | None = None, for_later: bool = False, resources: Resources | None = None
) -> Iterator[ServiceCatalog]:
    """`for_later` is for a schedule's spec, which a server will look up and not this process."""
    with closing(ServiceCatalog(context, context.is_private and not for_later, earlier_code, resources)) as catalog:
        yield catalog
