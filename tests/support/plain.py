"""Plain PyTorch loops, written without the engine, for its results to be held against."""

import numpy as np
import torch

from stepsweep.optimizers import RULES, optimizer_class

TORCH = {
    "sgd": torch.optim.SGD,
    "adagrad": torch.optim.Adagrad,
    "rmsprop": torch.optim.RMSprop,
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
}


def optimizer_named(name):
    return TORCH.get(name) or optimizer_class(RULES[name])


def batches(seed, rows, batch_size, steps):
    rng, found = np.random.default_rng(seed), []
    while len(found) < steps:
        order = rng.permutation(rows)
        found += [order[start : start + batch_size] for start in range(0, rows - batch_size + 1, batch_size)]
    return found[:steps]


def train(model, optimizer, batch_loss, rows, batch_size, steps, seed, scheduler=None):
    """`batch_loss` takes the rows' numbers. Leaves the model in evaluation mode."""
    model.train()
    for batch in batches(seed, rows, batch_size, steps):
        optimizer.zero_grad()
        batch_loss(batch).backward()
        optimizer.step()
        if scheduler:
            scheduler.step()
    model.eval()
