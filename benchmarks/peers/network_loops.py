"""Plain PyTorch loops, one for each core, on data that is already in tensors. Starting them is not timed."""

import json
import multiprocessing
import sys
import time
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from . import models
from .batches import batch_order

job = json.loads(sys.argv[1])
torch.set_num_threads(1)
data = {name: torch.from_numpy(array) for name, array in np.load(job["data"]).items()}


def make_model() -> nn.Module:
    if job["model"] == "bert":
        from transformers import AutoModelForSequenceClassification

        return AutoModelForSequenceClassification.from_pretrained(job["pretrained"], num_labels=6)
    if job["model"] == "mlp":
        return models.plain_mlp(data["x"].shape[1], job["hidden"], 10)
    model = models.plain_cnn() if job["model"] == "cnn" else models.PlainResNet18(3, 10)
    return model.to(memory_format=torch.channels_last) if job["tuned"] else model


def batch_loss(model: nn.Module, rows: Any) -> torch.Tensor:
    x = data["x"][rows]
    if job["model"] == "bert":  # Padded to the batch's longest text.
        mask = data["mask"][rows][:, : int(data["mask"][rows].sum(1).max())]
        return cross_entropy(model(input_ids=x[:, : mask.shape[1]], attention_mask=mask).logits, data["y"][rows])
    return cross_entropy(model(x), data["y"][rows])


def train(lr: float, seed: int, steps: int = job["steps"]) -> float:
    torch.manual_seed(seed)
    model = make_model().train()
    optimizer = torch.optim.Adam(model.parameters(), lr=lr, fused=job["tuned"] or None)
    for rows in torch.from_numpy(batch_order(seed, len(data["y"]), job["batch_size"], steps)):
        optimizer.zero_grad()
        batch_loss(model, rows).backward()
        optimizer.step()
    # One evaluation, on the rows that stepsweep ends with. It also records curves, and a start for each seed.
    evaluated = data["evaluated"] if steps > 1 else data["evaluated"][:2]
    with torch.no_grad():
        parts = evaluated.split(1024 if job["model"] == "mlp" else job["batch_size"])
        return sum(batch_loss(model.eval(), rows).item() * len(rows) for rows in parts) / len(evaluated)


train(1e-3, 0, steps=1)
with multiprocessing.get_context("fork").Pool(job["cores"]) as pool:
    began = time.perf_counter()
    losses = pool.starmap(train, product(job["lrs"], job["seeds"]), chunksize=1)
    print(json.dumps({"seconds": time.perf_counter() - began, "losses": losses}))
