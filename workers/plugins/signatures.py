"""An optimizer's options, read from its signature."""

import inspect
import json
from typing import Any

from ...optimizers.definition import summary_of
from ...sweeps.catalog import OptimizerInfo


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
