"""An optimizer's options or a loop's parameters, read from its signature."""

import inspect
import json
from typing import Any

from ...optimizers.definition import summary_of
from ...sweeps.catalog import FunctionInfo, OptimizerInfo
from ...sweeps.errors import InputError
from ...sweeps.models.loop import GIVEN


def describe_callable(found: Any, reference: str, leading: int) -> OptimizerInfo:
    """Its options are its parameters after the `leading` ones."""
    parameters = list(inspect.signature(found).parameters.values())[leading:]
    named = [each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    defaults = {each.name: None if each.default is each.empty else each.default for each in named if each.name != "lr"}
    return OptimizerInfo(
        name=getattr(found, "__name__", reference.rpartition(":")[2]),
        reference=reference,
        summary=summary_of(found),
        options=json.loads(json.dumps(defaults, default=repr), parse_constant=str),
        packs=False,
        open_ended=len(named) < len(parameters),
    )


def is_loop(function: Any) -> bool:
    """Whether it trains a run. An optimizer function also takes `lr`, but after the model."""
    names = list(inspect.signature(function).parameters)
    is_optimizer = names[1:2] == ["lr"] and names[0] not in GIVEN
    return not is_optimizer and ("lr" in names or "optimizer" in names)


def describe_loop(function: Any, reference: str) -> FunctionInfo:
    if not callable(function) or inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise InputError("", "must be a plain function")
    parameters = inspect.signature(function).parameters.values()
    named = [each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    return FunctionInfo(
        reference=reference,
        takes=[each.name for each in named],
        needs=[each.name for each in named if each.default is each.empty],
        open_ended=any(each.kind is each.VAR_KEYWORD for each in parameters),
    )
