"""Tasks and optimizers as users write them, for tests to name as plug-ins."""

import random

import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, IterableDataset

from stepsweep.optimizers import KATE
from stepsweep.workers import Metric, Task


def data(rows=48, seed=1):
    x = torch.randn(rows, 4, generator=torch.Generator().manual_seed(seed))
    return x, x[:, :1] * 2 - x[:, 1:2] + x[:, 2:3].sin()


def network():
    return nn.Sequential(nn.Linear(4, 8, bias=False), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(0.25), nn.Linear(8, 1))


def linear():
    return nn.Linear(4, 1)


class Noisy(Dataset):
    """Augments each row at random."""

    def __init__(self):
        self.x, self.y = data()

    def __len__(self):
        return len(self.y)

    def __getitem__(self, row):
        return {"input": self.x[row] + 0.1 * random.random(), "target": self.y[row]}


class Shuffled(IterableDataset):
    def __iter__(self):
        x, y = data()
        return ((x[row], y[row]) for row in torch.randperm(len(y)))


class Endless(IterableDataset):
    def __iter__(self):
        while True:
            yield from zip(*data(512, seed=random.getrandbits(20)), strict=True)


def regression(source="tensors"):
    train = {
        "tensors": data,
        "dataset": Noisy,
        "processes": lambda: DataLoader(Noisy(), batch_size=12, num_workers=2),
        "stream": Shuffled,
        "endless": Endless,
    }
    return Task(network, train[source](), functional.mse_loss, data(seed=2))


class Tricky(nn.Module):
    """Each trick is one that a replay would miss."""

    def __init__(self, trick):
        super().__init__()
        self.layer, self.trick, self.calls = nn.Linear(4, 1), trick, 0

    def forward(self, x):
        y = self.layer(x)
        if not self.training:
            return y
        if self.trick == "reads":
            return y / (1 + y.abs().mean().item())
        if self.trick == "branches":
            return y if x.sum() > 0 else 2 * y
        if self.trick == "draws":
            return y * (1 + random.random())
        self.calls += 1
        return y * (2 if self.calls > 20 else 1)


def tricky(trick):
    return Task(lambda: Tricky(trick), data(), functional.mse_loss, data(seed=2))


def faults_above(lr):
    """An index out of bounds, once the weights are large. On a GPU that spoils the context."""

    def loss(outputs, target):
        index = (outputs.detach().abs().max() > lr).long() * 10**6 * outputs.requires_grad
        return functional.mse_loss(outputs, target) + 0 * target.flatten().index_select(0, index[None]).sum()

    return Task(linear, data(), loss)


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.amount, self.kind = nn.Linear(4, 1), nn.Linear(4, 2)

    def forward(self, x):
        return self.amount(x), self.kind(x)


def f1(outputs, target):
    said, truth = outputs[1].argmax(1), target[1]
    return 2 * (said * truth).sum() / (said.sum() + truth.sum()).clamp(min=1)


def two_heads():
    def sorted_by_class(rows, seed):
        x, y = data(rows, seed)
        order = y[:, 0].argsort()
        return [(row, (amount, (amount[0] > 0).long())) for row, amount in zip(x[order], y[order], strict=True)]

    def loss(outputs, target):
        weights = outputs[1].new_ones(2).cumsum(0) ** 3
        return functional.mse_loss(outputs[0], target[0]) + functional.cross_entropy(outputs[1], target[1], weights)

    return Task(TwoHeads, sorted_by_class(48, 1), loss, sorted_by_class(2100, 2), {"f1": Metric(f1)})


def shared_backbone():
    body = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8, momentum=0.02)).requires_grad_(False)
    return Task(lambda: nn.Sequential(body, nn.Linear(8, 1)), data(), functional.mse_loss, data(seed=2))


def frozen_part():
    def model():
        body = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.5)).requires_grad_(False).eval()
        return nn.Sequential(body, nn.Dropout(0.2), nn.Linear(8, 1))

    return Task(model, data(), functional.mse_loss, data(seed=2))


def as_from_pretrained():
    return Task(lambda: network().eval(), data(), functional.mse_loss, data(seed=2))


class Gaussian(nn.Module):
    def __init__(self):
        super().__init__()
        self.log_variance = nn.Parameter(torch.zeros(()))

    def forward(self, outputs, target):
        return functional.mse_loss(outputs, target) / self.log_variance.exp() + self.log_variance


def loss_with_weights():
    return Task(linear, data(), Gaussian(), data(seed=2))


class Force(nn.Module):
    def __init__(self):
        super().__init__()
        self.energy = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))

    def forward(self, x):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(self.energy(x).sum(), x, create_graph=True)[0][:, :1]


def input_gradient():
    return Task(Force, data(), functional.mse_loss, data(seed=2))


def lazy_layers():
    return Task(lambda: nn.Sequential(nn.LazyLinear(3), nn.LazyLinear(1)), data(), functional.mse_loss, data(seed=2))


def with_test_set():
    arrays = [tuple(each.double().numpy() for each in data(seed=seed)) for seed in (1, 2, 3)]
    return Task(linear, arrays[0], functional.mse_loss, arrays[1], test=arrays[2], baseline={"val_loss": 3.3})


def from_file(path):
    return Task(linear, tuple(torch.load(path)), functional.mse_loss)


class Polyak(torch.optim.Optimizer):
    """Needs the loss."""

    def __init__(self, params, lr=1.0):
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self, closure=None):
        loss = closure()
        for group in self.param_groups:
            size = min(group["lr"], float(loss / sum(each.grad.square().sum() for each in group["params"])))
            for each in group["params"]:
                each -= size * each.grad


class Sam(torch.optim.Optimizer):
    """Needs one gradient before its step, and another within it."""

    def __init__(self, params, lr=0.1, rho=0.05):
        super().__init__(params, {"lr": lr, "rho": rho})
        self.inner = torch.optim.SGD(self.param_groups, lr=lr, momentum=0.9)
        self.param_groups = self.inner.param_groups

    @torch.no_grad()
    def step(self, closure=None):
        weights = self.param_groups[0]["params"]
        moves = [each.grad * self.defaults["rho"] for each in weights]
        for each, move in zip(weights, moves, strict=True):
            each.data += move
        closure()
        for each, move in zip(weights, moves, strict=True):
            each.data -= move
        self.inner.step()


class ShrinkingKate(KATE):
    def step(self, closure=None):
        loss = super().step(closure)
        for each in self.param_groups[0]["params"]:
            each.data *= 0.9
        return loss


def slow_head(model, lr, head_share=0.1):
    *body, head = model.children()
    groups = [{"params": nn.ModuleList(body).parameters()}, {"params": head.parameters(), "lr": lr * head_share}]
    return torch.optim.SGD(groups, lr=lr, weight_decay=0.1)
