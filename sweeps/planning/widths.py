"""Which engine trains a method, and how many of its runs go into one pack. Costs count multiplications, forwards."""

from typing import Literal

from ..models import definition_of
from ..models.loop import Loop
from ..problem import Problem

Device = Literal["cpu", "cuda"]
EngineName = Literal["simd", "eager", "lanes"]

SIMD_WIDTH = 8
"""Linear models train this many runs in each SIMD vector."""
FEWEST_FOR_VMAP = 5
"""On a CPU, `vmap` costs about as much as four single runs of a small model."""


def is_own_loop(problem: Problem) -> bool:
    """Then the user's code trains it, one run to a pack, and none of our engines does."""
    return isinstance(definition_of(problem.task.model), Loop)


def engine_for(problem: Problem, is_rule: bool, device: Device) -> EngineName:
    if definition_of(problem.task.model).is_linear:
        return "simd" if is_rule else "eager"
    return "lanes" if device == "cuda" else "eager"


def pack_width(problem: Problem, is_rule: bool, device: Device, runs: int) -> int:
    """For `runs` that could share a pack."""
    extent, engine = problem.extent, engine_for(problem, is_rule, device)
    if engine == "simd":
        # Wider packs only save overhead, which long runs do not notice; narrow ones spread over more workers.
        is_long = problem.step_cost * problem.steps > 10**8 or extent.weights > 20_000
        return SIMD_WIDTH if is_long else 8 * SIMD_WIDTH
    # Convolutions and attention use each weight many times, and gain nothing from a stack.
    if is_own_loop(problem) or not (is_rule and extent.packable) or extent.row_cost > 8 * extent.weights:
        return 1
    if engine == "lanes":
        return _evenly(runs, min(64, 8 * 10**9 // problem.step_cost, 5 * 10**7 // extent.weights))
    # On a CPU a stack wins only while calls into torch cost more than arithmetic, and its weights stay in cache.
    width = _evenly(runs, min(32, 4 * 10**7 // problem.step_cost, 600_000 // extent.weights))
    needs_vmap = not extent.is_perceptron or problem.precision != "float32"
    return 1 if needs_vmap and width < FEWEST_FOR_VMAP else width


def _evenly(runs: int, widest: int) -> int:
    packs = -(-runs // max(1, widest))
    return -(-runs // packs)
