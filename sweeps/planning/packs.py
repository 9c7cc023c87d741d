"""Groups runs into packs, by the plan and the kind of device alone, and gives each run its content key."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from ..plan import Method, Options, Plan, Problem
from ..protocol import Run
from .widths import FEWEST_FOR_VMAP, linear_width, network_width

Device = Literal["cpu", "cuda"]


def options_of(plan: Plan, run: Run) -> Options:
    return plan.methods[run.method].options | (run.tuned or {})


def pack_width(problem: Problem, method: Method, device: Device) -> int:
    extent = problem.extent
    if not (method.packs and extent.packable):
        return 1
    if problem.task.kind.linear:
        return linear_width(extent.weights, extent.row_cost * problem.batch_size * problem.steps)
    return network_width(extent.weights, extent.row_cost, problem.batch_size, device)


def into_packs(plan: Plan, runs: Sequence[Run], device: Device) -> Iterator[list[Run]]:
    alike: defaultdict[tuple[Any, ...], list[Run]] = defaultdict(list)
    for run in runs:
        method = plan.methods[run.method]
        # Switches and zeros are compiled in, so only other numbers may differ within a pack.
        shape = [
            (name, (isinstance(value, float) and value != 0) or repr(value))
            for name, value in options_of(plan, run).items()
        ]
        alike[method.setting, run.seed, method.optimizer, *shape].append(run)
    # By problem, so that workers load its data once, then by seed, so that partial results soon show every method.
    for _, group in sorted(alike.items(), key=lambda item: item[0][:2]):
        method = plan.methods[group[0].method]
        problem = plan.problem_of(method)
        width = pack_width(problem, method, device)
        if not problem.task.kind.linear:
            count = -(-len(group) // width)
            width = -(-len(group) // count)
            if device == "cpu" and width < FEWEST_FOR_VMAP and not problem.is_perceptron:
                width = 1
        yield from (group[start : start + width] for start in range(0, len(group), width))


def content_keys(plan: Plan, runs: Sequence[Run], device: Device) -> list[str | None]:
    """Equal for runs that the same software would train alike. None for plug-ins, whose imports cannot be seen."""
    problems = [setting.problem.model_dump_json() for setting in plan.settings]
    stems = [
        None
        if _is_plugin(method.optimizer) or _is_plugin(plan.problem_of(method).task.model) or _is_local(plan, method)
        else _digest(problems[method.setting], device, method.optimizer, json.dumps(method.options, sort_keys=True))
        for method in plan.methods
    ]
    return [
        stem and _digest(stem, repr(run.lr), str(run.seed), json.dumps(run.tuned, sort_keys=True) if run.tuned else "")
        for run in runs
        for stem in [stems[run.method]]
    ]


def _is_plugin(reference: str) -> bool:
    return ":" in reference and not reference.startswith("torch.optim:")


def _is_local(plan: Plan, method: Method) -> bool:
    """An encoder in a folder can change without its name changing."""
    return plan.problem_of(method).task.pretrained.startswith("/")


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]
