from typing import Annotated

from pydantic import StringConstraints

from ..catalog import Catalog, shown_name
from ..errors import InputError, unknown
from ..problem import ResolvedTask
from ..spec.fields import ONE_LINE
from .definition import Description
from .loop import GIVEN, Call, Loop, LoopKeys, metric_name

RETURNED_METRIC = "val_loss"


class FunctionKeys(LoopKeys):
    function: Annotated[str, StringConstraints(strip_whitespace=True, max_length=4096, pattern=ONE_LINE)] | None = None
    """In place of `model`: a training loop of your own, as `train.py:main`."""


class Function(Loop):
    """A function that trains one run."""

    name, keys = "function", FunctionKeys

    def describe(self, name: str, keys: FunctionKeys, catalog: Catalog) -> Description:
        if not keys.function:
            raise InputError("task.function", "is required")
        found = catalog.function(keys.function, keys.shared_disk)
        title = shown_name(keys.function).rpartition("/")[2]
        if not {"lr", "optimizer"} & {*found.takes}:
            raise InputError("task.function", f"{title} must have a parameter called `lr` or `optimizer`")
        for option in () if found.open_ended else keys.options.keys() - {*found.takes, *GIVEN}:
            options = [each for each in found.takes if each not in GIVEN]
            raise InputError("task.options", f"{title}: {unknown('parameter', option, options)}")
        call = Call(takes=found.takes, needs=found.needs, directory=found.directory)
        return self.described(keys.model_copy(update={"function": found.reference}), call, f"the function {title}", [])

    def metric_names(self, task: ResolvedTask, wanted: str | None) -> list[str]:
        """The others become known as runs report them."""
        return [metric_name(wanted or RETURNED_METRIC)]

    def makes_optimizers(self, call: Call) -> bool:
        return "optimizer" in call.takes


MODEL = Function()
