"""Whether a loop's first scores were taken before training. Its step numbers cannot tell: epoch 0 is often after."""

import math
from collections import defaultdict

from ..plan import Plan
from ..protocol import Run

# Two evaluations of the same weights may differ by this share, since a GPU sums in any order.
SAME_WITHIN = 1e-5


def with_first_points(plan: Plan, runs: list[Run]) -> list[Run]:
    """A metric's first value becomes the initial score where, at each seed, no step size or method changes it."""
    firsts = {at: run.measures["first"] for at, run in enumerate(runs) if run.measures and "first" in run.measures}
    seen: defaultdict[tuple[int, str], defaultdict[int, list[tuple[float, float]]]]
    seen = defaultdict(lambda: defaultdict(list))
    for at, first in firsts.items():
        for metric, value in first.items():
            point = runs[at].lr, math.nan if value is None else value
            seen[plan.methods[runs[at].method].setting, metric][runs[at].seed].append(point)
    untrained = {key for key, by_seed in seen.items() if _is_before_training(list(by_seed.values()))}
    settled = list(runs)
    for at, first in firsts.items():
        run, setting = runs[at], plan.methods[runs[at].method].setting
        assert run.measures
        initial = {metric: value for metric, value in first.items() if (setting, metric) in untrained}
        settled[at] = run._replace(measures=run.measures | {"initial": initial})
    return settled


def _is_before_training(by_seed: list[list[tuple[float, float]]]) -> bool:
    is_tested = any(max(points)[0] >= 10 * min(points)[0] for points in by_seed)
    return is_tested and all(
        math.isclose(value, points[0][1], rel_tol=SAME_WITHIN) for points in by_seed for _, value in points
    )
