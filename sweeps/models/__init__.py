"""One definition for each model. The schema, the form, `GET /tasks` and planning all follow from these."""

from importlib import import_module

from ..errors import InputError, unknown
from .command import MODEL as COMMAND
from .definition import Model
from .function import MODEL as FUNCTION
from .imported import MODEL as IMPORTED
from .plugin import MODEL as PLUGIN

# Each is defined in the file of its name here, and built in the one in `workers/models/`.
BUILT_IN = ["logistic", "linear", "quadratic", "mlp", "cnn", "resnet18", "bert", "gpt"]

MODELS: dict[str, Model] = {name: import_module(f".{name}", __name__).MODEL for name in BUILT_IN}
LOOPS: dict[str, Model] = {each.name: each for each in (FUNCTION, COMMAND)}
_NOT_OURS_TO_TRAIN = LOOPS | {IMPORTED.name: IMPORTED}


def definition_of(name: str) -> Model:
    """By a resolved task's `model`, which for a plug-in is `module:attribute`."""
    if ":" in name:
        return PLUGIN
    if found := MODELS.get(name) or _NOT_OURS_TO_TRAIN.get(name):
        return found
    raise InputError("task.model", unknown("model", name, MODELS))
