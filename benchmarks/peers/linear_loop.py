"""One logistic regression as a plain PyTorch loop, for the peers that schedule one trial for each run."""

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as logistic_loss

from .batches import batch_order

OPTIMIZERS = {
    "adagrad": torch.optim.Adagrad,
    "adam": torch.optim.Adam,
    "rmsprop": torch.optim.RMSprop,
    "sgd": torch.optim.SGD,
}


class Kate:
    def __init__(self, w: torch.Tensor, lr: float, delta: torch.Tensor) -> None:
        self.w, self.lr, self.b2, self.m2 = w, lr, delta.clone(), torch.zeros_like(w)

    @torch.no_grad()
    def step(self) -> None:
        g = self.w.grad
        ratio = g / self.b2.addcmul_(g, g)
        self.w.addcmul_(self.m2.addcmul_(g, ratio).sqrt(), ratio, value=-self.lr)


def train(job: dict, method: str, lr: float, seed: int) -> float:
    torch.set_num_threads(1)
    data = np.load(job["data"])
    x, y, w = (
        torch.tensor(data["x"]),
        torch.tensor(data["y"]),
        torch.zeros(data["x"].shape[1], dtype=torch.float64, requires_grad=True),
    )
    optimizer = (
        Kate(w, lr, x.square().sum(0) / (x != 0).sum(0) / 4) if method == "kate" else OPTIMIZERS[method]([w], lr=lr)
    )
    for rows in torch.from_numpy(batch_order(seed, len(x), job["batch_size"], job["steps"])):
        w.grad = None
        logistic_loss(x[rows] @ w, y[rows]).backward()
        optimizer.step()
    return logistic_loss(x @ w, y).item()
