"""Linear models as torch modules, for optimizers that exist only as `torch.optim` classes."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, logsigmoid

from ...sweeps.plan import Problem
from ..linear.objective import Objective
from .task import Metric
from .tasks import ACCURACY, matrix_rows, squared_error
from .workload import Network, NetworkWorkload


class _Linear(nn.Linear):
    def __init__(self, objective: Objective) -> None:
        super().__init__(objective.columns, objective.shape.outputs, bias=False, dtype=torch.float64)
        nn.init.constant_(self.weight, objective.start)
        self.is_quadratic = objective.shape.loss == "quadratic"

    def forward(self, x: Tensor) -> Tensor:
        # The quadratic's one row holds its eigenvalues.
        return x @ self.weight.square().T / 2 if self.is_quadratic else super().forward(x)


_LOSSES: dict[str, tuple[Any, dict[str, Metric]]] = {
    "quadratic": (lambda z, y: z.mean(), {}),
    "squared": (squared_error, {}),
    "softmax": (cross_entropy, {"accuracy": ACCURACY}),
    "logistic": (
        lambda z, y: -logsigmoid((2 * y - 1) * z[:, 0]).mean(),
        {"accuracy": Metric(lambda z, y: ((z[:, 0] > 0) == y).double().mean())},
    ),
}


def linear_network(problem: Problem, objective: Objective) -> NetworkWorkload:
    torch.set_num_threads(1)
    device, target_type = torch.device("cpu"), torch.int64 if objective.classes else torch.float64
    splits = {
        name: matrix_rows(x, torch.tensor(y, dtype=target_type), torch.float64, device)
        for name, (x, y) in objective.splits.items()
    }
    of_weights = {
        "train_gradient_norm": lambda model: objective.unscaled_gradient_norm(model.weight.detach().numpy().T)
    }
    loss, metrics = _LOSSES[objective.shape.loss]
    network = Network(
        lambda: _Linear(objective),
        splits,
        loss,
        metrics,
        device,
        of_weights=of_weights if problem.task.gradient_norm else {},
    )
    return NetworkWorkload(problem, network)
