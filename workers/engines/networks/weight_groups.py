"""Which weights are stepped alike: the spec's groups, each divided further by the parametrization."""

from typing import Any, NamedTuple

from ....optimizers import Rule
from ....sweeps.models.parametrization import UNDER_MUP
from ....sweeps.spec.recipe import Group, grouped
from ...task import BuiltInTask, Task
from ..interface import Optimizer


class WeightGroup(NamedTuple):
    positions: list[int]
    options: dict[str, Any]
    lr_scale: float
    decay_scale: float = 1.0
    """Multiplies the weight decay."""

    @property
    def is_plain(self) -> bool:
        return not self.options and self.lr_scale == self.decay_scale == 1


def weight_groups(names: list[str], groups: list[Group], task: Task, optimizer: Optimizer) -> list[WeightGroup]:
    found = [WeightGroup(positions, group.options, group.lr_scale) for group, positions in grouped(names, groups)]
    if not (isinstance(task, BuiltInTask) and task.lr_scales):
        return found
    family, shrinks_weights = UNDER_MUP[
        optimizer.name if isinstance(optimizer, Rule) else f"torch.optim:{optimizer.__name__}"
    ]
    by_name = task.lr_scales(family)
    scales = [by_name.get(name, 1.0) for name in names]
    return [
        WeightGroup(
            [at for at in group.positions if scales[at] == scale],
            group.options,
            group.lr_scale * scale,
            1 / scale if shrinks_weights else 1.0,
        )
        for group in found
        for scale in dict.fromkeys(scales[at] for at in group.positions)
    ]
