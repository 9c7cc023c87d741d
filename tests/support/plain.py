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


RECIPE = {
    "clip_norm": 0.4,
    "micro_batch_size": 6,
    "groups": [{"match": "*.bias", "weight_decay": 0, "lr_scale": 0.5}],
    "lr_schedule": {"kind": "wsd", "warmup": 4, "decay": 0.25},
}


def train_with_recipe(model, make_optimizer, take, loss, rows, batch_size, steps, seed):
    """`RECIPE`, written out. `take` makes a batch of rows, and `make_optimizer` gets parameter groups."""
    named = list(model.named_parameters())
    biases, others = ([each for name, each in named if name.endswith(".bias") == wanted] for wanted in (True, False))
    optimizer = make_optimizer([{"params": others}, {"params": biases, "weight_decay": 0}])
    lr, falling = optimizer.param_groups[0]["lr"], round(steps / 4)
    model.train()
    for step, batch in enumerate(batches(seed, rows, batch_size, steps)):
        for group, scale in zip(optimizer.param_groups, (1, 0.5), strict=True):
            group["lr"] = lr * scale * min((step + 1) / 4, 1, (steps - step) / falling)
        optimizer.zero_grad()
        inputs, targets = take(batch)
        for x, y in zip(inputs.split(6), targets.split(6), strict=True):
            (loss(model(x), y) * len(y) / batch_size).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.4)
        optimizer.step()
    model.eval()
