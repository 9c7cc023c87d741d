"""A training loop in which `optimizer(model)` stands where `torch.optim.Adam(...)` stood."""

from functools import cache

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import cross_entropy


@cache  # Each worker loads the data once.
def digits():
    x, y = load_digits(return_X_y=True)
    return torch.tensor(x / 16, dtype=torch.float32), torch.tensor(y)


def main(optimizer, seed, report, width=64, epochs=5):
    torch.manual_seed(seed)
    x, y = digits()
    model = nn.Sequential(nn.Linear(64, width), nn.ReLU(), nn.Linear(width, 10))
    opt = optimizer(model)
    for epoch in range(epochs + 1):
        for rows in torch.randperm(1500).split(100) if epoch else ():
            opt.zero_grad()
            cross_entropy(model(x[rows]), y[rows]).backward()
            opt.step()
        with torch.no_grad():
            logits = model(x[1500:])
        accuracy = (logits.argmax(1) == y[1500:]).float().mean()
        report(epoch, val_loss=cross_entropy(logits, y[1500:]), val_accuracy=accuracy)
