"""The engine for rules on linear models: compiled kernels that train a run in each SIMD lane."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ....optimizers import RULES, Rule
from ....optimizers.variant import variant_of
from ....sweeps.planning.widths import SIMD_WIDTH
from ....sweeps.problem import Problem
from ....sweeps.protocol import PackedRun
from ....sweeps.spec.recipe import grouped
from ...batches import BatchOrder, longest_chunk, sample_rows
from ..interface import Engine, Optimizer, RunMetrics, Trainer
from .kernels import Segment, evaluation_program, stored_names, training_program
from .objective import Objective

CURVE_ROWS = 1000


class SimdEngine(Engine):
    """Rows are summed one by one, so `micro_batch_size` changes nothing here."""

    def __init__(self, task: Any, problem: Problem) -> None:
        """`task` is a `LinearTask`."""
        self.objective: Objective = task.objective
        self.facts, self.notes, self._problem = task.facts, [], problem
        self.has_gradient_norm = bool(task.of_weights)
        self.arguments: dict[str, dict[str, Any]] = {}
        self.samples: dict[bool, dict[str, np.ndarray]] = {False: {}, True: {}}
        for name, (x, y) in self.objective.splits.items():
            arrays = {"x": x}
            if self.objective.shape.sparse:
                arrays = {"x": x.data, "starts": x.indptr.astype(np.int64), "indices": x.indices.astype(np.int32)}
            self.arguments[name] = arrays | {"y": y, "columns": self.objective.columns}
            self.samples[False][name] = np.arange(len(y))
            if name != "test":
                self.samples[True][name] = sample_rows(len(y), CURVE_ROWS)

    def initial(self, seed: int) -> tuple[RunMetrics, RunMetrics]:
        problem = self._problem.model_copy(update={"groups": []})
        trainer = self.start(problem, RULES["sgd"], [PackedRun(1.0, dict(RULES["sgd"].defaults))], seed)
        return trainer.evaluate(for_curve=False)(), trainer.evaluate(for_curve=True)()

    def start(self, problem: Problem, optimizer: Optimizer, runs: list[PackedRun], seed: int) -> Trainer:
        assert isinstance(optimizer, Rule)
        return SimdTrainer(self, problem, optimizer, runs, seed)


def _segments(rule: Rule, constants: dict[str, Any], problem: Problem, objective: Objective) -> tuple[Segment, ...]:
    if not problem.groups and not (variant := variant_of(rule, constants)).norms:
        return (Segment(variant),)
    spans = list(objective.parameters.values())
    return tuple(
        Segment(variant_of(rule, constants | rule.checked(group.options)), group.lr_scale, spans[at])
        for group, positions in grouped(list(objective.parameters), problem.groups)
        for at in positions
    )


def _aligned(*shape: int) -> np.ndarray:
    """Zeros whose vectors each lie within one cache line."""
    memory = np.zeros(math.prod(shape) + SIMD_WIDTH)
    return memory[-memory.ctypes.data % 64 // 8 :][: math.prod(shape)].reshape(shape)


def _in_vectors(per_run: np.ndarray) -> np.ndarray:
    """Runs × items as blocks × items × lanes. Spare lanes repeat the last run."""
    blocks = -(-len(per_run) // SIMD_WIDTH)
    padded = per_run[np.minimum(np.arange(blocks * SIMD_WIDTH), len(per_run) - 1)]
    vectors = _aligned(blocks, per_run.shape[1], SIMD_WIDTH)
    vectors[:] = padded.reshape(blocks, SIMD_WIDTH, -1).swapaxes(1, 2)
    return vectors


class SimdTrainer(Trainer):
    def __init__(self, engine: SimdEngine, problem: Problem, rule: Rule, runs: list[PackedRun], seed: int) -> None:
        self._engine, self._problem, self._count = engine, problem, len(runs)
        objective, first = engine.objective, runs[0].options
        self._order, self._steps_done = BatchOrder(seed, objective.rows, problem.batch_size), 0
        self.longest_chunk = longest_chunk(problem.batch_size)
        self.first_chunk = max(1, 10**7 // (len(runs) * (problem.step_cost + problem.extent.weights)))
        constants = rule.constants([run.options for run in runs])
        segments = _segments(rule, constants, problem, objective)
        varying = [name for name in rule.defaults if name not in constants]
        per_weight = tuple(name for name in varying if isinstance(first[name], str | list))
        per_run = {"lr": [run.lr for run in runs]} | {
            name: [run.options[name] for run in runs] for name in varying if name not in per_weight
        }
        self._compile = lambda: training_program(
            segments, objective.shape, tuple(per_run), per_weight, bool(problem.clip_norm)
        )
        blocks, size = -(-len(runs) // SIMD_WIDTH), objective.columns * objective.shape.outputs
        self._vectors = {f"stored {name}": _aligned(blocks, size, SIMD_WIDTH) for name in stored_names(segments)}
        if objective.start:
            self._vectors["stored w"] += objective.start
        self._vectors["g_norm2_sum"] = _aligned(blocks, 1, SIMD_WIDTH)
        self._vectors |= {
            f"option {name}": _in_vectors(np.array(each, float)[:, None]) for name, each in per_run.items()
        }
        self._shared = {f"option {name}": objective.per_weight(name, first[name]) for name in per_weight} | {
            "clip_norm": np.array([problem.clip_norm or 0.0]),
            "g": _aligned(size, SIMD_WIDTH),
            "touched": np.zeros(objective.columns + 1, np.int64),
            "is_touched": np.zeros(objective.columns, np.int64),
        }

    def train(self, steps: int) -> None:
        batches, done = self._order.take(steps), self._steps_done
        self._steps_done += steps
        self._compile()(
            **self._engine.arguments["train"],
            **self._vectors,
            **self._shared,
            blocks=len(self._vectors["stored w"]),
            steps=steps,
            steps_done=done,
            batches=batches,
            batch_size=batches.shape[1],
            batch_stride=batches.strides[0] // batches.itemsize,
            lr_factors=self._problem.lr_schedule.factors(done, done + steps, self._problem.steps),
        )

    def evaluate(self, for_curve: bool) -> Callable[[], RunMetrics]:
        engine, w, metrics = self._engine, self._vectors["stored w"], {}
        program = evaluation_program(engine.objective.shape)
        for split, rows in engine.samples[for_curve].items():
            arguments, (loss, right) = engine.arguments[split], np.empty((2, len(w) * SIMD_WIDTH))
            program(**arguments, w=w, blocks=len(w), rows=rows, count=len(rows), loss=loss, right=right)
            metrics[f"{split}_loss"] = loss[: self._count] / len(rows)
            if engine.objective.classes:
                metrics[f"{split}_accuracy"] = right[: self._count] / len(rows)
        if engine.has_gradient_norm:
            norms = [
                engine.objective.unscaled_gradient_norm(w[run // SIMD_WIDTH, :, run % SIMD_WIDTH])
                for run in range(self._count)
            ]
            metrics["train_gradient_norm"] = np.array(norms)
        return lambda: metrics

    def keep(self, runs: np.ndarray) -> None:
        self._count = len(runs)
        for name, vectors in self._vectors.items():
            self._vectors[name] = _in_vectors(vectors[runs // SIMD_WIDTH, :, runs % SIMD_WIDTH])

    def weights(self, run: int) -> dict[str, np.ndarray]:
        objective = self._engine.objective
        w = self._vectors["stored w"][run // SIMD_WIDTH, :, run % SIMD_WIDTH].reshape(objective.columns, -1)
        parts = [w[:-1].T, w[-1]] if objective.has_intercept else [w.T]
        return {f"linear.{name}": part.copy() for name, part in zip(("weight", "bias"), parts, strict=False)}

    def state(self) -> Any:
        return self._vectors, self._order, self._steps_done

    def restore(self, state: Any) -> None:
        saved, self._order, self._steps_done = state
        for name, vectors in self._vectors.items():
            vectors[:] = saved[name]
