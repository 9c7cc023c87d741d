"""A PyTorch loop on a GPU, plain or tuned, on data that is already there. It warms up, then trains once for each line
that it reads, and prints the seconds for one run."""

import json
import sys
import time
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from . import models
from .batches import batch_order

job = json.loads(sys.argv[1])
device, is_tuned, kind = torch.device(job["device"]), job["tuned"], job["model"]
data = {name: torch.from_numpy(array) for name, array in np.load(job["data"]).items()}
lengths = data["mask"].sum(1).numpy() if "mask" in data else None
data = {name: each.to(device) for name, each in data.items()}
if "tokens" in data:
    windows = data["tokens"].unfold(0, job["context"] + 1, 1)
    data |= {"x": windows[:, :-1], "y": windows[:, 1:]}
layout = torch.channels_last if is_tuned else torch.contiguous_format
torch.backends.cudnn.benchmark = is_tuned
if data["x"].dim() == 4:
    data["x"] = data["x"].contiguous(memory_format=layout)


def make_model() -> Any:
    torch.manual_seed(0)
    if kind == "bert":
        from transformers import AutoModelForSequenceClassification

        return AutoModelForSequenceClassification.from_pretrained(job["pretrained"], num_labels=6)
    if kind == "gpt":
        from .gpt import PlainGpt

        return PlainGpt(int(data["tokens"].max()) + 1, *(job[key] for key in ("layers", "heads", "width", "context")))
    if kind == "mlp":
        return models.plain_mlp(data["x"].shape[1], job["hidden"], 10)
    return models.plain_cnn() if kind == "cnn" else models.PlainResNet18(3, 10)


def loss_of(model: nn.Module, x: Tensor, y: Tensor, mask: Tensor | None) -> Tensor:
    with torch.autocast(device.type, torch.bfloat16, enabled=is_tuned and device.type == "cuda"):
        outputs = model(x) if mask is None else model(input_ids=x, attention_mask=mask).logits
        return cross_entropy(outputs.flatten(0, -2), y.flatten())


def batch_of(rows: Tensor, on_host: np.ndarray) -> tuple[Tensor, Tensor, Tensor | None]:
    if lengths is None:
        return data["x"][rows], data["y"][rows], None
    # A compiled loop pads to few lengths, since each needs a graph.
    length = -(-lengths[on_host].max() // 16) * 16 if is_tuned else lengths[on_host].max()
    return data["x"][rows, :length], data["y"][rows], data["mask"][rows, :length]


model = make_model().to(device, memory_format=layout)
start = {name: each.clone() for name, each in model.state_dict().items()}
# Compiled once for all runs.
step_loss = (
    torch.compile(loss_of, mode="reduce-overhead", dynamic=lengths is not None or None)
    if is_tuned and device.type == "cuda"
    else loss_of
)


def train(steps: int) -> float:
    model.load_state_dict(start)
    optimizer = torch.optim.Adam(model.train().parameters(), lr=job["lr"], fused=is_tuned or None)
    order = batch_order(0, len(data["y"]), job["batch_size"], steps)
    for rows, on_host in zip(torch.from_numpy(order).to(device), order, strict=True):
        optimizer.zero_grad()
        step_loss(model, *batch_of(rows, on_host)).backward()
        optimizer.step()
    # One evaluation, on the rows that stepsweep ends with. It also records curves, and a start for each seed.
    with torch.no_grad():
        parts = [(rows, rows.cpu().numpy()) for rows in data["evaluated"].split(512)]
        return float(sum(loss_of(model.eval(), *batch_of(*part)) * len(part[0]) for part in parts)) / len(
            data["evaluated"]
        )


started = time.perf_counter()
train(job["steps"] if lengths is not None and is_tuned else min(20, job["steps"]))
print(f"{'tuned' if is_tuned else 'plain'} loop in {time.perf_counter() - started:.0f} s", flush=True)
for _ in sys.stdin:
    began = time.perf_counter()
    loss = train(job["steps"])
    print(json.dumps([time.perf_counter() - began, loss]), flush=True)
