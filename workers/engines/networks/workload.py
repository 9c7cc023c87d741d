"""A task on a device, with what is learned of it once for all its runs."""

from collections.abc import Mapping
from copy import deepcopy
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn

from ....optimizers.jit.switch import torch_operators_only
from ....sweeps.problem import SPLIT_NAMES
from ...task import BuiltInTask, Task
from ..rows import rows_of
from ..rows.base import Rows
from .learner import CALLS, Learner
from .muon import hidden_matrices
from .randomness import Randomness
from .traits import Traits, choose_call, probe


class Workload:
    def __init__(self, task: Task, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        """`dtype` is that of a built-in model. A user's shows its own."""
        self.task, self.device, self.traits = task, device, Traits()
        self.is_built_in = isinstance(task, BuiltInTask)
        self.shared_weights: list[bool] = []
        """For each weight that is trained, whether the task's function hands the same one to every run."""
        self._must_copy = False
        with Randomness(0, device):
            if not self.is_built_in:
                dtype = self._compare_two_models()
            self.splits: dict[str, Rows] = {
                name: rows_of(examples, name, task.collate, dtype, device) for name, examples in task.splits.items()
            }
            for metric in task.metrics.values():
                if isinstance(metric.function, nn.Module):
                    metric.function.to(device)
            if not self.is_built_in:
                self.traits = probe(self.learner(chooses_call=True).eval(), task, self.splits["train"])

    @property
    def notes(self) -> list[str]:
        of_data = [f"{SPLIT_NAMES[name]} data: {note}" for name, rows in self.splits.items() for note in rows.notes]
        return [*getattr(self.task, "notes", ()), *of_data]

    def learner(self, chooses_call: bool = False) -> Learner:
        """A new one, drawn from the global generators."""
        model = self.task.model()
        learner = Learner(deepcopy(model) if self._must_copy else model, self.task, self.traits.call).to(self.device)
        is_lazy = any(map(nn.parameter.is_lazy, chain(learner.parameters(), learner.buffers())))
        if chooses_call or is_lazy:
            batch = self.few_rows()
            learner.eval()
            if chooses_call and isinstance(batch, Mapping):
                learner.call = choose_call(learner, batch) if self.task.metrics or self.task.loss else CALLS[0]
            if is_lazy:
                learner.batch_loss(batch)
        return learner

    def few_rows(self) -> Any:
        with Randomness(0, self.device):
            train = self.splits["train"]
            return next(train.parts(np.arange(min(2, len(train))), 2)).batch

    @cached_property
    def hidden_matrices(self) -> set[str]:
        with Randomness(0, self.device), torch.enable_grad(), torch_operators_only():
            learner = self.learner().eval()
            return hidden_matrices(learner, learner.batch_loss(self.few_rows())[0])

    def _compare_two_models(self) -> torch.dtype:
        """A part that is built once, such as a pretrained backbone, is copied for each run and never itself changed."""
        one, other = (Learner(self.task.model(), self.task).model for _ in range(2))
        parts = set(map(id, chain(one.modules(), one.parameters(), one.buffers())))
        memory = {each.data_ptr() for each in one.parameters() if not nn.parameter.is_lazy(each) and each.numel()}

        def is_shared(each: Any) -> bool:
            return id(each) in parts or (type(each) is nn.Parameter and each.data_ptr() in memory)

        self._must_copy = any(map(is_shared, chain(other.modules(), other.parameters(), other.buffers())))
        self.shared_weights = [is_shared(each) for each in other.parameters() if each.requires_grad]
        is_double = any(each.dtype == torch.float64 for each in one.parameters())
        return torch.float64 if is_double else torch.float32
