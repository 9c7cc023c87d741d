import torch

from ...sweeps.models.plugin import PluginKeys
from ...sweeps.problem import ResolvedTask
from ..data.splits import Fetch
from ..engines.networks.randomness import Randomness
from ..plugins.importing import load
from ..task import Task


def build(task: ResolvedTask, fetch: Fetch, device: str) -> Task:
    # Every worker calls the function, and data that it draws at random must come out the same on each.
    with Randomness(0, torch.device(device)):
        built = load(task.model)(**PluginKeys.of(task).options)
    if not isinstance(built, Task):
        raise TypeError(f"{task.model} must return a stepsweep.workers.Task, not {type(built).__name__}")
    return built
