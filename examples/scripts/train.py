"""An ordinary training script, which knows nothing of stepsweep."""

import argparse

import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--features", type=int, default=10)
parser.add_argument("--epochs", type=int, default=10)
args = parser.parse_args()

data = np.random.default_rng(0)
x = data.normal(size=(600, args.features))
y = x @ data.normal(size=args.features) + data.normal(scale=0.3, size=600)
w, order = np.zeros(args.features), np.random.default_rng(args.seed)

for epoch in range(args.epochs + 1):
    if epoch:
        for rows in order.permutation(500).reshape(-1, 20):
            w -= args.lr * 2 * x[rows].T @ (x[rows] @ w - y[rows]) / len(rows)
    print(f"epoch {epoch}: val loss {np.mean((x[500:] @ w - y[500:]) ** 2):.6g}")
