"""JAX with `jit`, `vmap` over step sizes and seeds, and `scan` over steps, with the gradient in closed form."""

import json
import os
import sys
import time
from functools import partial
from typing import Any

import numpy as np

from .batches import batch_order

job = json.loads(sys.argv[1])
if job.get("one_core"):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402

jax.config.update("jax_enable_x64", True)
data = np.load(job["data"])
classes = int(data["y"].max()) + 1
x, y = (
    jnp.asarray(data["x"]),
    jnp.asarray(np.eye(classes)[data["y"].astype(int)] if classes > 2 else data["y"][:, None]),
)
delta = (data["x"] ** 2).sum(0)[:, None] / np.maximum(1, (data["x"] != 0).sum(0))[:, None] * (classes - 1) / classes**2
predict = jax.nn.softmax if classes > 2 else jax.nn.sigmoid


def update(method: str, g: Any, first: Any, second: Any, t: Any) -> tuple[Any, Any, Any]:
    """The direction and the new state."""
    if method == "kate":
        first += g * g
        ratio = g / jnp.where(first + delta > 0, first + delta, 1)
        second += g * ratio
        return jnp.sqrt(second) * ratio, first, second
    if method == "adagrad":
        first += g * g
        return g / (jnp.sqrt(first) + 1e-10), first, second
    if method == "rmsprop":
        first = 0.99 * first + 0.01 * g * g
        return g / (jnp.sqrt(first) + 1e-8), first, second
    if method == "adam":
        first, second = 0.9 * first + 0.1 * g, 0.999 * second + 0.001 * g * g
        return first / (1 - 0.9**t) / (jnp.sqrt(second / (1 - 0.999**t)) + 1e-8), first, second
    return g, first, second


def run(method: str, x: Any, y: Any, lr: Any, batches: Any) -> Any:
    def step(state: Any, rows: Any) -> tuple[Any, None]:
        w, first, second, t = state
        direction, first, second = update(
            method, x[rows].T @ (predict(x[rows] @ w) - y[rows]) / len(rows), first, second, t
        )
        return (w - lr * direction, first, second, t + 1), None

    zeros = jnp.zeros((x.shape[1], y.shape[1]))
    z = x @ jax.lax.scan(step, (zeros, zeros, zeros, 1.0), batches)[0][0]
    return jnp.mean((jax.nn.logsumexp(z, 1) if classes > 2 else jnp.logaddexp(0, z[:, 0])) - (z * y).sum(1))


programs = [
    jax.jit(jax.vmap(jax.vmap(partial(run, method), (None, None, None, 0)), (None, None, 0, None)))
    for method in job["methods"]
]
lrs, orders = (
    jnp.array(job["lrs"]),
    jnp.array(np.stack([batch_order(seed, len(x), job["batch_size"], job["steps"]) for seed in job["seeds"]])),
)
# With one core the first pass only compiles.
for _ in range(2 if job.get("one_core") else 1):
    began = time.perf_counter()
    losses = np.concatenate([each.ravel() for each in [program(x, y, lrs, orders) for program in programs]])
print(json.dumps({"seconds": time.perf_counter() - began, "losses": losses.tolist()}))
