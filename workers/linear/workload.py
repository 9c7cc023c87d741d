"""Trains packs of linear models with the compiled kernels."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from ...optimizers import Rule
from ...optimizers.jit.variant import variant_of
from ...sweeps.plan import Problem
from ...sweeps.planning.widths import LANES
from ...sweeps.protocol import PackedRun
from ..batches import sample_rows
from ..data.splits import Fetch
from ..workload import Trainer, Workload, shared
from .kernels import evaluation_program, training_program
from .objective import Objective

CURVE_ROWS = 1000


class LinearWorkload:
    def __init__(self, problem: Problem, fetch: Fetch) -> None:
        objective: Objective = shared(problem.task.model_dump_json(), lambda: Objective(problem.task, fetch))
        self.problem, self.objective = problem, objective
        self.rows, self.constant, self.scale_spread = objective.rows, objective.constant, objective.scale_spread
        self.arguments: dict[str, dict[str, Any]] = {}
        self.evaluated_rows: dict[tuple[str, bool], np.ndarray] = {}
        for name, (x, y) in objective.splits.items():
            arrays = {"x": x}
            if objective.shape.sparse:
                arrays = {"x": x.data, "starts": x.indptr.astype(np.int64), "indices": x.indices.astype(np.int32)}
            self.arguments[name] = arrays | {"y": y, "columns": objective.columns}
            self.evaluated_rows |= {(name, True): sample_rows(len(y), CURVE_ROWS), (name, False): np.arange(len(y))}

    def trainer(self, optimizer: Rule | type, runs: list[PackedRun], seed: int) -> Trainer:
        if isinstance(optimizer, Rule):
            return LinearTrainer(self, optimizer, runs)
        return self._in_torch.trainer(optimizer, runs, seed)

    @cached_property
    def _in_torch(self) -> Workload:
        from ..networks.linear import linear_network

        return linear_network(self.problem, self.objective)


def _aligned(*shape: int) -> np.ndarray:
    """Zeros whose vectors each lie within one cache line."""
    memory = np.zeros(math.prod(shape) + LANES)
    return memory[-memory.ctypes.data % 64 // 8 :][: math.prod(shape)].reshape(shape)


def _in_lanes(per_run: np.ndarray) -> np.ndarray:
    """Runs × items as blocks × items × lanes. Spare lanes repeat the last run."""
    blocks = -(-len(per_run) // LANES)
    padded = per_run[np.minimum(np.arange(blocks * LANES), len(per_run) - 1)]
    lanes = _aligned(blocks, per_run.shape[1], LANES)
    lanes[:] = padded.reshape(blocks, LANES, -1).swapaxes(1, 2)
    return lanes


class LinearTrainer:
    def __init__(self, workload: LinearWorkload, rule: Rule, runs: list[PackedRun]) -> None:
        self._workload, self._count = workload, len(runs)
        objective, first = workload.objective, runs[0].options
        variant = variant_of(rule, rule.constants([run.options for run in runs]))
        varying = [name for name in rule.defaults if name not in variant.constants]
        per_weight = tuple(name for name in varying if isinstance(first[name], str | list))
        per_run = {"lr": [run.lr for run in runs]} | {
            name: [run.options[name] for run in runs] for name in varying if name not in per_weight
        }
        self._compile = lambda: training_program(variant, objective.shape, tuple(per_run), per_weight)
        blocks, size = -(-len(runs) // LANES), objective.columns * objective.shape.outputs
        self._lanes = {f"stored {name}": _aligned(blocks, size, LANES) for name in ("w", *variant.state)}
        if objective.start:
            self._lanes["stored w"] += objective.start
        self._lanes["g_norm2_sum"] = _aligned(blocks, 1, LANES)
        self._lanes |= {f"option {name}": _in_lanes(np.array(each, float)[:, None]) for name, each in per_run.items()}
        self._shared = {f"option {name}": objective.per_weight(name, first[name]) for name in per_weight} | {
            "g": _aligned(size, LANES),
            "touched": np.zeros(objective.columns + 1, np.int64),
            "is_touched": np.zeros(objective.columns, np.int64),
        }

    def train(self, batches: np.ndarray, lr_factors: np.ndarray, steps_done: int) -> None:
        self._compile()(
            **self._workload.arguments["train"],
            **self._lanes,
            **self._shared,
            blocks=len(self._lanes["stored w"]),
            steps=len(batches),
            steps_done=steps_done,
            batches=batches,
            batch_size=batches.shape[1],
            batch_stride=batches.strides[0] // batches.itemsize,
            lr_factors=lr_factors,
        )

    def evaluate(self, for_curve: bool) -> dict[str, np.ndarray]:
        workload, w, metrics = self._workload, self._lanes["stored w"], {}
        program = evaluation_program(workload.objective.shape)
        for split, arguments in workload.arguments.items():
            rows, (loss, right) = workload.evaluated_rows[split, for_curve], np.empty((2, len(w) * LANES))
            program(**arguments, w=w, blocks=len(w), rows=rows, count=len(rows), loss=loss, right=right)
            metrics[f"{split}_loss"] = loss[: self._count] / len(rows)
            if workload.objective.classes:
                metrics[f"{split}_accuracy"] = right[: self._count] / len(rows)
        if workload.problem.task.gradient_norm:
            norms = [
                workload.objective.unscaled_gradient_norm(w[run // LANES, :, run % LANES]) for run in range(self._count)
            ]
            metrics["train_gradient_norm"] = np.array(norms)
        return metrics

    def keep(self, runs: np.ndarray) -> None:
        self._count = len(runs)
        for name, lanes in self._lanes.items():
            self._lanes[name] = _in_lanes(lanes[runs // LANES, :, runs % LANES])

    def state(self) -> Any:
        return self._lanes

    def restore(self, state: Any) -> None:
        for name, lanes in self._lanes.items():
            lanes[:] = state[name]
